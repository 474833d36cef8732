"""Gives each row its file or folder. Where a name recurs, the row's other columns say which is meant."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from hilum.domain.errors import InputError
from hilum.ingestion.tables import columns
from hilum.ingestion.tables.grid import Sheet
from hilum.ingestion.tables.keys import align, is_short_number
from hilum.ingestion.tables.matching import FileIndex
from hilum.ingestion.tables.split_names import without_other_splits
from hilum.ingestion.vocabulary import is_placeholder, split_name

_MAX_HINT_COLUMNS = 30
_PART = re.compile(r"[^\\/]+")
_NOWHERE: list[str] = []

Level = tuple[int, str]
"""A folder's depth and name."""


def _levels(place: str) -> list[Level]:
    """Of the folders above a file, or above a folder."""
    return list(enumerate(place.rstrip("/").split("/")[:-1]))


def _shape(name: str) -> str:
    return re.sub(r"\d+", "#", name.casefold())


class FolderNames:
    """Finds the folders that are named after a column's values."""

    def __init__(self, folders: Iterable[str]) -> None:
        self.folders: defaultdict[Level, list[str]] = defaultdict(list)
        self._names: defaultdict[int, list[str]] = defaultdict(list)
        for folder in folders:
            level = folder.count("/"), folder.rpartition("/")[2]
            if level not in self.folders:
                self._names[level[0]].append(level[1])
            self.folders[level].append(folder)

    @classmethod
    def above(cls, paths: Iterable[str]) -> "FolderNames":
        folders: set[str] = set()
        for path in paths:
            while (path := path.rstrip("/").rpartition("/")[0]) and path not in folders:
                folders.add(path)
        return cls(sorted(folders))

    def match(self, values: Collection[str], heading: str) -> dict[str, list[Level]]:
        by_depth = {}
        for depth, names in sorted(self._names.items()):
            splits = {split_name(name): name for name in names if len(names) < 10}
            paired = align(values, names, heading) or {}
            if splits.keys() - {None} and len(values) < 10:
                paired |= {value: splits[split] for value in values if (split := split_name(value)) and split in splits}
            by_depth[depth] = paired
        # Patient 3 is not study 3 of another patient, so small numbers all mean folders of one depth.
        numbered = max(by_depth, key=lambda depth: self._merit(depth, by_depth[depth]), default=0)
        found: defaultdict[str, list[Level]] = defaultdict(list)
        for depth, paired in by_depth.items():
            for value, name in paired.items():
                if depth == numbered or not (is_short_number(value) or is_short_number(name)):
                    found[value].append((depth, name))
        return dict(found)

    def _merit(self, depth: int, paired: dict[str, str]) -> tuple[bool, int, int]:
        """Names that recur under several parents number something within each."""
        names = self._names[depth]
        recurring = sum(len(self.folders[depth, name]) > 1 for name in names)
        return bool(paired) and recurring <= len(names) / 5, len(paired), -depth


class FolderIndex:
    def __init__(self, paths: Sequence[str], root_name: str) -> None:
        self._paths, self._root_name = paths, root_name

    @cached_property
    def _names(self) -> FolderNames:
        return FolderNames.above(self._paths)

    def candidates(self, cells: Collection[str], heading: str, table: str) -> dict[str, list[str]]:
        """The folders that each cell may name, by its name or by a path."""
        folders = self._names.folders
        if not folders:
            return {}
        paths = [cell for cell in cells if re.search(r"[^\\/][\\/]", cell)]
        if len(paths) > len(cells) / 2:
            return FileIndex([f for named in folders.values() for f in named], self._root_name).candidates(cells, table)
        matched = self._names.match(cells, heading)
        return {cell: [f for level in levels for f in folders[level]] for cell, levels in matched.items()}

    def files_below(self, folders: Collection[str]) -> dict[str, list[str]]:
        files: defaultdict[str, list[str]] = defaultdict(list)
        for path in self._paths:
            folder = path
            while folder := folder.rpartition("/")[0]:
                if folder in folders:
                    files[folder].append(path)
        return files


class _Rows:
    """The places that each row may mean, narrowed by one column after another."""

    def __init__(self, cells: Sequence[str], candidates: dict[str, list[str]]) -> None:
        self._cells = cells
        self.places = [candidates.get(cell, _NOWHERE) for cell in cells]
        self._spelt = {cell: len(_PART.findall(cell)) - 1 for cell in candidates}
        """How many folders each cell spells out. No other column overrules those."""
        self._unsure = [
            row
            for row, (cell, places) in enumerate(zip(cells, self.places, strict=True))
            if places and (len(places) > 1 or places[0].count("/") > self._spelt[cell])
        ]

    @cached_property
    def _names(self) -> FolderNames:
        distinct = {id(self.places[row]): self.places[row] for row in self._unsure}
        return FolderNames.above(place for places in distinct.values() for place in places)

    def are_ambiguous(self) -> bool:
        return any(len(self.places[row]) > 1 for row in self._unsure)

    def _open_levels(self, cell: str, place: str) -> list[Level]:
        levels = _levels(place)
        return levels[: max(len(levels) - self._spelt[cell], 0)]

    def narrow(self, values: Sequence[str], heading: str, *, is_person: bool) -> None:
        stated = {value for value in {values[row] for row in self._unsure} if value and not is_placeholder(value)}
        rows = [row for row in self._unsure if values[row] in stated]
        if not rows:
            return
        named = self._names.match(stated, heading)
        depths = {depth for levels in named.values() for depth, _ in levels}
        if is_person:
            # p05 is a patient's folder even if no row is about p05.
            shapes = {shape for shape in map(_shape, stated) if "#" in shape and shape != "#"}
            depths |= {depth for depth, name in self._names.folders if _shape(name) in shapes}
        if not depths:
            return
        # Rows with one cell share one list, which is sorted into its folders once.
        by_level: dict[int, defaultdict[Level | None, list[str]]] = {}
        agreeing, elsewhere = {}, {}
        for row in rows:
            places = self.places[row]
            if id(places) not in by_level:
                by_level[id(places)] = self._by_level(self._cells[row], places, depths)
            below = by_level[id(places)]
            agreeing[row] = next((below[level] for level in named.get(values[row], ()) if level in below), _NOWHERE)
            elsewhere[row] = below[None]
        if self._locates(values, rows, sum(map(bool, agreeing.values())), is_person=is_person, has_names=bool(named)):
            for row in rows:
                self.places[row] = agreeing[row] or elsewhere[row]

    def _by_level(self, cell: str, places: list[str], depths: set[int]) -> defaultdict[Level | None, list[str]]:
        """Under None are the places that have no folder where the column's folders are."""
        below: defaultdict[Level | None, list[str]] = defaultdict(list)
        for place in places:
            levels: list[Level | None] = [level for level in self._open_levels(cell, place) if level[0] in depths]
            for level in levels or [None]:
                below[level].append(place)
        return below

    def _locates(
        self, values: Sequence[str], rows: list[int], agreeing: int, *, is_person: bool, has_names: bool
    ) -> bool:
        """Whether the column names the files' folders, and does not just meet a few by chance."""
        if agreeing >= len(rows) / 2:
            return True
        cells_recur = len({(self._cells[row], values[row]) for row in rows}) > len({self._cells[row] for row in rows})
        are_numbers = all(is_short_number(values[row]) for row in rows)
        return is_person and (not has_names or not are_numbers or cells_recur or self.are_ambiguous())


def place_rows(
    sheet: Sheet, cells: Sequence[str], candidates: dict[str, list[str]], *, key: str, patient: str | None
) -> list[list[str]]:
    """For each row, those of its cell's candidates that its other columns do not contradict."""
    rows = _Rows(cells, candidates)
    others = [column for column in sheet.columns if column != key]
    people = [patient] if patient in others and patient else list(filter(columns.is_about_patients, others))
    for column in people[:_MAX_HINT_COLUMNS]:
        rows.narrow(sheet.values(column), column, is_person=True)
    for column in [column for column in others if column not in people][:_MAX_HINT_COLUMNS]:
        if rows.are_ambiguous():
            rows.narrow(sheet.values(column), column, is_person=False)
    return rows.places


def files_of_rows(
    sheet: Sheet, key: str, index: FileIndex, *, names: dict[str, str] | None = None, patient: str | None = None
) -> list[str | None]:
    """The file of each row that has one. `names` translates cells that lack the files' prefix or suffix."""
    cells = sheet.values(key) if names is None else [names.get(cell, "") for cell in sheet.values(key)]
    places = place_rows(sheet, cells, index.candidates(cells, sheet.name), key=key, patient=patient)
    for cell, files in zip(sheet.values(key), places, strict=True):
        if len(files) > 1:
            raise InputError(
                f"'{cell}' in {sheet.name} fits both {files[0]} and {files[1]}; write the folder in the table too",
                anonymous="a name in a table fits two files; write the folder in the table too",
            )
    return without_other_splits(sheet, cells, [files[0] if files else None for files in places])
