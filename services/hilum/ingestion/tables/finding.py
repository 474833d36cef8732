"""Finds the label tables of a dataset for which the user names none."""

import re
from collections import Counter
from collections.abc import Sequence

from hilum.domain import outputs
from hilum.domain.errors import InputError, UnreadableImageError
from hilum.ingestion.files import Inventory
from hilum.ingestion.source import Source
from hilum.ingestion.tables import columns
from hilum.ingestion.tables.grid import TABLE_SUFFIXES, Sheet
from hilum.ingestion.tables.joining import Table, combine, link_parts, parts_of_one, shares_a_key, stack
from hilum.ingestion.tables.linking import Linker
from hilum.ingestion.tables.matching import FileIndex
from hilum.ingestion.tables.opening import TableOpener
from hilum.ingestion.tables.own import is_own_table
from hilum.ingestion.tables.split_names import split_of_table

MAX_TABLES = 2_000
_MOST_LISTS_IN_A_FOLDER = 20
_HEAD_BYTES = 2**16

_ROOT_TABLES = ("labels.csv", "labels.tsv", "labels.xlsx", "metadata.csv")
_USUAL_NAME = re.compile(r"(^|/)(labels|metadata|_classes|_annotations)\.[^/]+$", re.IGNORECASE)
_NEVER_CHOSEN = re.compile(
    r"(submission|predict|preds?\b|scores?\b|results?\b|data(set|list)\.json)[^/]*$", re.IGNORECASE
)
"""A sample submission has the columns of labels, with made-up values. In nnU-Net's dataset.json a label is a mask."""
_MAY_BE_ANYTHING = (".txt", ".json")


def root_tables(inventory: Inventory) -> list[str]:
    # A zip usually wraps everything in one folder.
    tops = {path.partition("/")[0].lower() for path in inventory.images}
    by_name = {path.lower(): path for path in inventory.others}
    for folder in ("", f"{tops.pop()}/" if len(tops) == 1 else ""):
        if paths := [by_name[folder + name] for name in _ROOT_TABLES if folder + name in by_name]:
            return paths
    return []


def _lists_images(path: str, source: Source, index: FileIndex) -> bool:
    try:
        head = source.read(path, _HEAD_BYTES).decode(errors="ignore")
    except UnreadableImageError:
        return False
    words = set(re.findall(r'[^\s,;|"]+', head))
    return '"file_name"' in head or sum(index.names_a_file(word) for word in words if not word.isdigit()) > 1


def _is_an_audits(path: str, source: Source) -> bool:
    name = path.rpartition("/")[2]
    try:
        return name in outputs.NAMES and outputs.is_own_output(name, source.read(path, outputs.HEAD_BYTES))
    except UnreadableImageError:
        return False


def possible_tables(inventory: Inventory, source: Source, index: FileIndex) -> list[str]:
    """By their names. A text or JSON file must also name images, and not be the note of one image or study."""
    ordinary = (path for path, (_, reason) in inventory.others.items() if reason == "not an image")
    paths = [path for path in ordinary if path.lower().endswith(TABLE_SUFFIXES) and not _is_an_audits(path, source)]
    loose = [path for path in paths if path.lower().endswith(_MAY_BE_ANYTHING)]
    in_folder = Counter(path.rpartition("/")[0] for path in loose)
    few = [path for path in loose if in_folder[path.rpartition("/")[0]] <= _MOST_LISTS_IN_A_FOLDER]
    shallowest = sorted(few, key=lambda path: path.count("/"))[: _MOST_LISTS_IN_A_FOLDER * 5]
    lists = {path for path in shallowest if _lists_images(path, source, index)}
    return [path for path in paths if path in lists or not path.lower().endswith(_MAY_BE_ANYTHING)]


def has_usual_name(path: str) -> bool:
    return bool(_USUAL_NAME.search(path))


def one_in_each_folder(paths: Sequence[str], images: Sequence[str]) -> list[str]:
    """The tables with a usual name, if every image lies in or below the folder of one."""
    usual = list(filter(has_usual_name, paths))
    homes = {path.rpartition("/")[0] for path in usual}
    folders = {image.rpartition("/")[0] for image in images}
    return usual if all(_lies_in(folder, homes) for folder in folders) else []


def _lies_in(folder: str, homes: set[str]) -> bool:
    while folder and folder not in homes:
        folder = folder.rpartition("/")[0]
    return folder in homes


def _holds_labels(sheet: Sheet) -> bool:
    if not sheet.headed:
        return len(set(sheet.columns) - {"split"}) > 1  # stacked lists of files gain that column
    return any(map(columns.is_diagnostic, sheet.columns))


def _overlap(parts: Sequence[Table]) -> bool:
    """Two versions of one table list the same images. Tables of two splits that do are a leak, and must be read."""
    listed: Counter[tuple[str | None, str]] = Counter()
    for part in parts:
        split = split_of_table(part.sheet.name)
        listed.update((split, file) for file in part.link.covered())
    return any(tables > 1 for tables in listed.values())


def _open_all(paths: Sequence[str], opener: TableOpener) -> list[Sheet]:
    if len(paths) > MAX_TABLES:
        raise InputError(f"there are more than the limit of {MAX_TABLES:,} tables")
    sheets: dict[str, Sheet] = {}
    for path in sorted(paths):
        sheet = opener.inside(path)
        twin = sheets.get(path.removesuffix(".gz"))
        if not is_own_table(sheet) and not (twin and twin.cells == sheet.cells):
            sheets[path] = sheet
    return list(sheets.values())


def find_table(paths: Sequence[str], opener: TableOpener, linker: Linker, *, chosen_label: bool) -> Table | None:
    """Those of `paths` that are about the images, as one table. It is an error if they offer rival labels."""
    sheets = _open_all([path for path in paths if not _NEVER_CHOSEN.search(path)], opener)
    groups = [link_parts(parts, linker) for parts in parts_of_one(sheets)]
    tables = list(map(stack, groups))
    linked = [table for table in tables if table.is_linked]
    about_images = [t for t in tables if t.is_linked or any(shares_a_key(other.sheet, t.sheet) for other in linked)]
    labelled = [table for table in about_images if _holds_labels(table.sheet)]
    if any(map(_overlap, groups)) or (len(labelled) > 1 and not chosen_label):
        raise InputError(
            "several tables could hold the labels; choose with --labels",
            anonymous="several tables could hold the labels",
        )
    if not linked:
        return None
    # A competition's test.csv lists other images than its train.csv, and has no labels.
    if len(labelled) == 1 and (files := labelled[0].link.covered()):
        about_images = [table for table in about_images if not table.is_linked or files & table.link.covered()]
    return combine(about_images)
