"""Screens what decoding leaves out: tables, other files, and paths that repeat a header's or a table's names."""

import re
from collections.abc import Iterator

import polars as pl

from hilum.domain.catalogue import USABLE, Catalogue
from hilum.domain.errors import InputError
from hilum.domain.identities.signs import PARTLY_SCREENED, PERHAPS, Sign, joined
from hilum.domain.identities.text import FEWEST_OWN_DIGITS, Known
from hilum.domain.identities.words import is_common_name, may_be_name, words_of
from hilum.domain.reading_notes import OTHER_VIEWS
from hilum.domain.shard import IMAGES_PER_SHARD
from hilum.domain.specs import Dataset
from hilum.domain.values import Table, Value
from hilum.engine.progress import report_progress
from hilum.engine.steps import Steps, step
from hilum.engine.workspace import Workspace
from hilum.ingestion.delivered import SYSTEM_FILE, is_delivered
from hilum.ingestion.file_screen import screen_file
from hilum.ingestion.files import Inventory
from hilum.ingestion.guard import CRASHES
from hilum.ingestion.reading import is_table
from hilum.ingestion.source import Source
from hilum.ingestion.sources import sources
from hilum.ingestion.tables.finding import possible_tables
from hilum.ingestion.tables.matching import FileIndex
from hilum.ingestion.tables.opening import TableOpener
from hilum.ingestion.tables.screening import Column, TableScreen

_TITLE = "Looking for identities"
_BOX = pl.Struct({"kind": pl.String(), **dict.fromkeys(("left", "top", "right", "bottom"), pl.Float64())})
FOUND = pl.Schema(
    {
        "dataset": pl.String(), "path": pl.String(), "in_header": pl.String(), "in_name": pl.String(),
        "folder": pl.String(), "in_text": pl.String(), "in_pixels": pl.List(_BOX), "is_screened": pl.Boolean(),
        "is_whole": pl.Boolean(),
    }
)  # fmt: skip
"""A row for each file of which these steps have something to say."""


class ScreenedTables(Value):
    columns: tuple[Column, ...]
    found: Table
    other_files: Table
    """Those that are still to be opened, and whether to read their `pixels`."""


class Screened(Value):
    columns: tuple[Column, ...]
    found: Table


def _row(dataset: str, path: str, **found: object) -> dict[str, object]:
    return {"dataset": dataset, "path": path, "is_screened": True, "is_whole": True} | found


def _repeated(known: Known, path: str) -> dict[str, str | None]:
    """What a path repeats, and the outermost of its folders that does."""
    folders = (folder for folder in path.split("/")[:-1] if known.repeated_in(folder))
    return {"in_name": joined(known.repeated_in(path)), "folder": next(folders, None)}


def _screen_tables(
    dataset: Dataset, source: Source, rows: pl.DataFrame, screen: TableScreen
) -> Iterator[tuple[str, list[Column]]]:
    """Each table that can be read as one, and its identifying columns."""
    others = {
        path: (status, why or "") for path, status, why in rows.filter(~USABLE)["path", "status", "reason"].rows()
    }
    inventory = Inventory(images=rows.filter(USABLE)["path"].unique().sort().to_list(), others=others)
    index = FileIndex(inventory.images)
    opener = TableOpener(source, inventory, index)
    named = [dataset.location, *dataset.options.labels] if is_table(dataset.location) else dataset.options.labels
    found = [] if is_table(dataset.location) else sorted(possible_tables(inventory, source, index))
    for open_sheets, names in ((opener.all_at, named), (opener.all_inside, found)):
        for name in names:
            report_progress()
            try:
                sheets = [] if name in opener.opened else open_sheets(name)
            except InputError:  # it is screened as any other file is
                continue
            if sheets:
                yield sheets[0].name, [column for sheet in sheets for column in screen.columns(sheet)]


def _may_repeat(path: str) -> bool:
    has_number = len(re.findall(r"\d", path)) >= FEWEST_OWN_DIGITS
    return has_number or any(may_be_name(word) or is_common_name(word) for word in words_of(path))


def _other_files(rows: pl.DataFrame) -> pl.DataFrame:
    """Those that were not decoded, and the images whose own name or number may be in their path."""
    is_opened = (pl.col("reason") != SYSTEM_FILE) | pl.col("path").str.contains(r"(?i)(^|/)dicomdir$")
    is_file = (pl.col("status") != "missing") & ~pl.col("path").str.ends_with("/") & (pl.col("reason") != CRASHES)
    # A blank slice of a volume has the header of the others.
    is_undecoded = ~USABLE.any().over("dataset", "path") & is_file & is_opened
    has_identity = pl.col("identifying_fields") != PARTLY_SCREENED
    is_open = pl.col("identifying_name").fill_null(PERHAPS).str.starts_with(PERHAPS)
    may_repeat = [path for path in rows.filter(has_identity, is_open)["path"].unique() if _may_repeat(path)]
    files = rows.filter(is_undecoded | pl.col("path").is_in(may_repeat)).unique(
        "path", keep="first", maintain_order=True
    )
    return files.select("dataset", "path", pixels=pl.col("reason").is_in(OTHER_VIEWS).fill_null(False))


@step("ingestion", _TITLE, pure=False)
def screen_tables(workspace: Workspace, datasets: tuple[Dataset, ...], catalogue: Table) -> ScreenedTables:
    everything = workspace.table(catalogue)
    columns, found, other_files = list[Column](), [], []
    for dataset in datasets:
        rows = everything.filter(dataset=dataset.name)
        screen = TableScreen(dataset.name)
        screened = dict(_screen_tables(dataset, workspace.shared(sources).open(dataset), rows, screen))
        columns += [column for of_table in screened.values() for column in of_table]
        found += [_row(dataset.name, name, is_whole=name not in screen.partly_read) for name in screened]
        rows = rows.filter(is_delivered(datasets), ~pl.col("path").is_in(list(screened)))
        for path in rows["path"].unique().sort() if screen.known else ():
            if (repeated := _repeated(screen.known, path))["in_name"]:
                found.append(_row(dataset.name, path, is_screened=False, **repeated))
        other_files.append(_other_files(rows))
    return ScreenedTables(
        columns=tuple(columns),
        found=workspace.put_table(pl.DataFrame(found, FOUND)),
        other_files=workspace.put_table(pl.concat(other_files)),
    )


@step("ingestion", _TITLE, pure=False, hours=1)
def screen_files(workspace: Workspace, datasets: tuple[Dataset, ...], files: Table) -> Table:
    by_name = {dataset.name: dataset for dataset in datasets}
    found = []
    for dataset, path, pixels in workspace.table(files).iter_rows():
        report_progress()
        screen = screen_file(workspace.shared(sources).open(by_name[dataset]), path, pixels=pixels)
        row = _row(
            dataset,
            path,
            in_header=joined(map(Sign, screen.fields)),
            in_text=joined(screen.in_text),
            in_pixels=[identity._asdict() for identity in screen.in_pixels],
            is_whole=screen.is_whole,
            **_repeated(screen.known, path),
        )
        found.append(row)
    return workspace.put_table(pl.DataFrame(found, FOUND))


@step("ingestion", _TITLE)
def note_identities(workspace: Workspace, catalogue: Catalogue, parts: list[Table]) -> tuple[Catalogue, Table]:
    """The catalogue with what was found in headers and names, which every report then hides; and the parts as one."""
    found, rows = workspace.tables(parts), workspace.table(catalogue.table)
    # The least of some signs' texts is the surest, since 'a name' comes before 'perhaps a name'.
    by_file = found.group_by("dataset", "path").agg(pl.col("in_header", "in_name").min())
    by_folder = found.drop_nulls("folder").group_by("dataset", "folder").agg(in_folder=pl.col("in_name").min())
    folders = rows.select("row", "dataset", folder=pl.col("path").str.split("/")).explode("folder")
    by_row = folders.join(by_folder, on=["dataset", "folder"]).group_by("row").agg(pl.col("in_folder").min())
    noted = rows.join(by_file, on=["dataset", "path"], how="left", maintain_order="left")
    noted = noted.join(by_row, on="row", how="left", maintain_order="left").with_columns(
        identifying_fields=pl.when(USABLE).then("identifying_fields").otherwise("in_header"),
        identifying_name=pl.min_horizontal("identifying_name", "in_name", "in_folder"),
    )
    return workspace.put_catalogue(catalogue, noted.select(rows.columns)), workspace.put_table(found)


async def screen_the_rest(
    steps: Steps, datasets: tuple[Dataset, ...], catalogue: Catalogue
) -> tuple[Catalogue, Screened]:
    tables = await steps.run(screen_tables(datasets, catalogue.table))
    parts = await steps.map([screen_files(datasets, part) for part in tables.other_files.parts(IMAGES_PER_SHARD)])
    catalogue, found = await steps.run(note_identities(catalogue, [tables.found, *parts]))
    return catalogue, Screened(columns=tables.columns, found=found)
