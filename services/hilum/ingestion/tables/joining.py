"""Makes one table of several: parts of one are stacked, and further columns are joined."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from hilum.domain.errors import InputError
from hilum.domain.identifiers import identifies_no_one
from hilum.domain.wording import quoted
from hilum.ingestion.files import IMAGE_SUFFIX
from hilum.ingestion.tables import columns
from hilum.ingestion.tables.grid import Sheet
from hilum.ingestion.tables.keys import align
from hilum.ingestion.tables.limits import check_shape
from hilum.ingestion.tables.linking import Link, Linker
from hilum.ingestion.tables.split_names import split_of_table
from hilum.ingestion.vocabulary import is_placeholder

_LISTED_PARTS = 3


@dataclass
class Table:
    sheet: Sheet
    link: Link
    absent: Sequence[str | None]
    """For each row that names something the dataset lacks, what to call that."""
    parts: list[str] = field(default_factory=list)
    """The names of the files that it was read from."""
    first_columns: list[str] = field(default_factory=list)
    """Those of the first table, whose labels outrank those of the tables joined to it."""

    @property
    def is_linked(self) -> bool:
        """Whether a column of its own names images. Otherwise it can only be joined to a table that is."""
        return bool(self.link.column)


def _absent(sheet: Sheet, link: Link) -> list[str | None]:
    if all(link.places):
        return [None] * sheet.height
    # Any other key may be a name or a record number.
    names_images = link.by == "path" and bool(re.match("image|img|file|path", columns.squash(link.column)))
    cells = sheet.values(link.column)
    placed = {cell for cell, place in zip(cells, link.places, strict=True) if place}
    others = [values for column, values in sheet.cells.items() if column != link.column]
    first_lines: dict[str, int] = {}
    names: list[str | None] = []
    for row, (cell, place, line) in enumerate(zip(cells, link.places, sheet.lines, strict=True)):
        is_file_name = not place and bool(IMAGE_SUFFIX.search(cell))
        is_footer = not place and not is_file_name and sum(bool(values[row]) for values in others) + bool(cell) == 1
        if place or is_footer:
            names.append(None)
        elif not cell or cell in placed:
            names.append(f"{sheet.name}, line {line}")
        elif names_images or is_file_name:
            is_relative = not cell.startswith((link.folder, "/"))
            names.append(link.folder + cell if is_relative else cell)
        else:
            names.append(f"{sheet.name}, line {first_lines.setdefault(cell, line)}")
    return names


def _table(sheet: Sheet, link: Link | None) -> Table:
    if link is None:
        nothing = [None] * sheet.height
        return Table(sheet, Link("", nothing, {}), nothing, [sheet.name])
    return Table(sheet, link, _absent(sheet, link), [sheet.name])


def _kind(sheet: Sheet) -> frozenset[str]:
    paths, labels = (columns.named(pattern, sheet.columns) for pattern in (columns.PATH, columns.LABEL))
    return frozenset(map(columns.squash, paths + labels if paths and labels else sheet.columns))


def parts_of_one(sheets: Sequence[Sheet]) -> list[list[Sheet]]:
    """Those with the same file and label columns, such as train.csv and test.csv, or one name in several folders."""
    by_kind: defaultdict[frozenset[str], list[Sheet]] = defaultdict(list)
    kind_of_name: dict[tuple[str, str], frozenset[str]] = {}
    for sheet in sheets:
        kind = _kind(sheet)
        if sheet.folder and (paths := columns.named(columns.PATH, sheet.columns)):
            kind = kind_of_name.setdefault((sheet.name.rpartition("/")[2], paths[0]), kind)
        by_kind[kind].append(sheet)
    return list(by_kind.values())


def link_parts(parts: Sequence[Sheet], linker: Linker) -> list[Table]:
    links = [linker.link(part, is_alone=len(parts) == 1) for part in parts]
    example = next(filter(None, links), None)
    tables = []
    for part, link in zip(parts, links, strict=True):
        if example and not link:  # all of its files are absent
            column = columns.look_up(example.column, part.columns) or part.columns[0]
            tables.append(_table(part, Link(column, [None] * part.height, {}, example.by, linker.home_of(part))))
        else:
            tables.append(_table(part, link))
    return tables


def stack(parts: Sequence[Table]) -> Table:
    if len(parts) == 1:
        return parts[0]
    sheets = [part.sheet for part in parts]
    names = [sheet.name for sheet in sheets]
    more = [f"{len(names) - _LISTED_PARTS:,} more"] if len(names) > _LISTED_PARTS else []
    name = " + ".join(names[:_LISTED_PARTS] + more)
    spelling: dict[str, str] = {}
    own_names = [{spelling.setdefault(columns.squash(c), c): c for c in sheet.columns} for sheet in sheets]
    check_shape(name, sum(sheet.height for sheet in sheets), len(spelling))
    cells: dict[str, Sequence[str]] = {
        column: [
            cell for sheet, own in zip(sheets, own_names, strict=True) for cell in sheet.values(own.get(column, ""))
        ]
        for column in spelling.values()
    }
    splits = [split_of_table(sheet.name) or "" for sheet in sheets]
    if any(splits):
        column = next(iter(columns.named(columns.SPLIT, list(cells))), "split")
        by_name = [split for sheet, split in zip(sheets, splits, strict=True) for _ in sheet.lines]
        cells[column] = [cell or split for cell, split in zip(cells.get(column, by_name), by_name, strict=True)]
    lines = [line for sheet in sheets for line in sheet.lines]
    notes = list(dict.fromkeys(note for sheet in sheets for note in sheet.notes))
    places = [place for part in parts for place in part.link.places]
    files = {place: held for part in parts for place, held in part.link.files.items()}
    first = parts[0].link
    link = Link(spelling[columns.squash(first.column)] if first.column else "", places, files, first.by)
    absent = [missing for part in parts for missing in part.absent]
    return Table(Sheet(name, cells, lines, sheets[0].headed, notes=notes), link, absent, names)


def _shared_keys(main: Sheet, other: Sheet) -> dict[str, str]:
    """The columns of `other` that may identify a row of `main`, each with its name there."""
    known = {columns.squash(column): column for column in main.columns}
    keys = [c for c in other.columns if columns.is_identifying(c) or c == other.columns[0]]
    return {column: known[columns.squash(column)] for column in keys if columns.squash(column) in known}


def shares_a_key(main: Sheet, other: Sheet) -> bool:
    return any(map(columns.is_identifying, _shared_keys(main, other)))


def _says_whose(column: str) -> bool:
    """A patient's, study's or image's identifier, where a bare `id` may only number the rows."""
    if columns.named(columns.ROW_NUMBER, [column]) or columns.named(columns.READER, [column]):
        return False
    is_key = columns.is_numbering(column) or bool(columns.named(columns.RECORD_KEY, [column]))
    return is_key or columns.is_about_patients(column)


def _comparable(own: Sequence[str], others: Sequence[str]) -> tuple[list[str], list[str]]:
    """Both columns, in the spelling of the second. A value that identifies no one is empty."""
    keys, names = ({v for v in set(side) if not (identifies_no_one(v) or is_placeholder(v))} for side in (own, others))
    paired = align(keys, names)
    # A key without a partner must differ from every name, and from an empty cell.
    own_values = [paired.get(value, "\0") if value in keys else "" for value in own]
    return own_values, [value if value in names else "" for value in others]


def _rows_by_keys(keys: list[tuple[Sequence[str], Sequence[str]]]) -> list[list[int]]:
    """For each row of the main table, the other's rows that agree with it in every key. The first must be stated."""
    by_all: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
    for row, values in enumerate(zip(*(others for _, others in keys), strict=True)):
        if values[0]:
            by_all[values].append(row)
    variants: defaultdict[str, list[tuple[str, ...]]] = defaultdict(list)
    for values in by_all:
        variants[values[0]].append(values)
    matches = []
    for values in zip(*(own for own, _ in keys), strict=True):
        only = variants.get(values[0], [])
        # A gap contradicts nothing, as long as the first key leaves no choice.
        if len(only) == 1 and all(a == b or not a or not b for a, b in zip(values, only[0], strict=True)):
            matches.append(by_all[only[0]])
        else:
            matches.append(by_all.get(values, []))
    return matches


def _rows_by_file(link: Link, other: Link, more: list[tuple[Sequence[str], Sequence[str]]]) -> list[list[int]]:
    place_of = {file: place for place, files in other.files.items() for file in files}
    partners = {place: {place_of.get(file, "") for file in files} for place, files in link.files.items()}
    partner = {place: found.pop() for place, found in partners.items() if len(found) == 1}
    own = [partner.get(place or "", "") for place in link.places]
    return _rows_by_keys([(own, [place or "" for place in other.places]), *more])


def _matching_rows(main: Table, other: Table) -> tuple[list[str], list[list[int]]]:
    """The columns that the tables are joined on, and each row's partners."""
    shared = _shared_keys(main.sheet, other.sheet)

    def compared(names: list[str]) -> list[tuple[Sequence[str], Sequence[str]]]:
        return [_comparable(main.sheet.values(shared[name]), other.sheet.values(name)) for name in names]

    # Study 1 of one patient is not study 1 of the next, so every shared identifier must agree.
    owners = sorted(filter(_says_whose, shared), key=lambda column: -len(set(other.sheet.values(column))))
    if other.is_linked:
        more = [] if other.link.by == "path" else [column for column in owners if column != other.link.column]
        return [other.link.column, *more], _rows_by_file(main.link, other.link, compared(more))
    if not shared:
        raise InputError(
            f"{other.sheet.name} names no image and shares no key with {main.sheet.name}; it has "
            f"{columns.describe(other.sheet.columns)}",
            anonymous="a table names no image, and shares no key with the table that does",
        )
    finest = max(shared, key=lambda column: len(set(other.sheet.values(column))))
    keys = list(dict.fromkeys([finest, *owners]))
    matches = _rows_by_keys(compared(keys))
    if owners and finest not in owners:  # it may only number each table's rows
        by_owner = _rows_by_keys(compared(owners))
        if sum(map(bool, by_owner)) > 2 * sum(map(bool, matches)):
            return owners, by_owner
    return keys, matches


def _join(main: Table, other: Table) -> Table:
    """`main` with the columns that only `other` has."""
    keys, matches = _matching_rows(main, other)
    if not any(matches):
        raise InputError(
            f"no row of {other.sheet.name} matches a row of {main.sheet.name} by {quoted(keys)}",
            anonymous="two tables share a key, but none of its values",
        )
    known = set(map(columns.squash, main.sheet.columns))
    added = [column for column in other.sheet.columns if columns.squash(column) not in known and column != keys[0]]
    name = f"{main.sheet.name}, joined with {other.sheet.name},"
    check_shape(name, sum(len(rows) or 1 for rows in matches), len(known) + len(added))
    own_rows = [row for row, rows in enumerate(matches) for _ in range(len(rows) or 1)]
    other_rows = [row for rows in matches for row in rows or [-1]]
    sheet = main.sheet.take(own_rows)
    sheet.notes = [*main.sheet.notes, *other.sheet.notes, f"{other.sheet.name} is joined on {quoted(keys)}."]
    for column in added:
        values = [*other.sheet.values(column), ""]  # the last is for rows without a partner
        sheet.cells[column] = [values[row] for row in other_rows]
    places = [main.link.places[row] for row in own_rows]
    absent = [main.absent[row] for row in own_rows]
    return Table(sheet, replace(main.link, places=places), absent, main.parts + other.parts)


def _fineness(table: Table) -> tuple[bool, bool]:
    return table.link.by == "path", all(len(files) == 1 for files in table.link.files.values())


def combine(tables: Sequence[Table]) -> Table:
    """One table, with the rows of the first that names single files and the columns of all."""
    first = tables[0].sheet
    linked_tables = [table for table in tables if table.is_linked]
    if not linked_tables:
        advice = "Check that the table belongs to these images, or choose the column with --path-column"
        raise InputError(
            f"no column of {first.name} names a file of the dataset; it has {columns.describe(first.columns)}. "
            + advice,
            anonymous=f"no column of the table names a file of the dataset. {advice}",
        )
    # A table with a row for each patient must not decide the rows of one with a row for each file.
    main = max(linked_tables, key=_fineness)
    joined = main
    for table in tables:
        if table is not main:
            joined = _join(joined, table)
    return replace(joined, first_columns=first.columns)


def link_and_combine(sheets: Sequence[Sheet], linker: Linker, path_column: str | None) -> Table:
    if path_column:
        every_column = list(dict.fromkeys(column for sheet in sheets for column in sheet.columns))
        columns.require(path_column, every_column, "--path-column", sheets[0].name)
    return combine([stack(link_parts(parts, linker)) for parts in parts_of_one(sheets)])
