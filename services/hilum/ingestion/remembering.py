"""Makes a collection of a catalogue's images. Each section of it is a step, so that workers share an archive."""

import polars as pl

from hilum.domain.catalogue import PICTURE, USABLE
from hilum.domain.shard import IMAGES_PER_SHARD
from hilum.domain.values import Table
from hilum.engine.progress import report_progress
from hilum.engine.steps import Steps, step
from hilum.engine.workspace import Workspace
from hilum.ingestion.collection_index import PARTS_PER_SECTION, Index, Section, entries_of
from hilum.ingestion.collection_parts import COLUMNS, as_png, write_part
from hilum.ingestion.collections import Collection, folder_of, put_collection
from hilum.ingestion.measures import Fingerprint

_TITLE = "Keeping fingerprints"
_KEPT = (*COLUMNS, "width", "height", "format", "bits", "image_id", "is_taken")


@step("ingestion", _TITLE)
def cut_into_sections(workspace: Workspace, catalogue: Table) -> list[Table]:
    rows = workspace.table(catalogue).filter(USABLE)
    not_taken = [pl.col(column).is_not_null() for column in ("screened_out", "elsewhere") if column in rows.columns]
    rows = rows.with_columns(
        group=pl.col("group" if "group" in rows.columns else "row"),
        is_taken=~pl.any_horizontal(pl.lit(value=False), *not_taken),
    )
    rows = rows.select(*_KEPT, PICTURE, Fingerprint().column).sort(PICTURE)
    return [workspace.put_table(section) for section in rows.iter_slices(PARTS_PER_SECTION * IMAGES_PER_SHARD)]


@step("ingestion", _TITLE, pure=False)
def write_section(workspace: Workspace, name: str, rows: Table) -> Section:
    """Its parts and its index. No search reads them until the collection names them."""
    folder, parts, entries = folder_of(name), [], []
    for part in workspace.table(rows).iter_slices(IMAGES_PER_SHARD):
        report_progress()
        pngs = pl.Series(map(as_png, workspace.pictures(part[PICTURE])), dtype=pl.Binary)
        kept = part.select(*_KEPT, png=pngs)
        written, content = write_part(workspace.store, folder, kept)
        parts.append(written)
        entries.append(entries_of(written, content, kept, Fingerprint().read(workspace, part, "vector")))
    section = Section(folder=folder, parts=tuple(parts))
    Index(workspace).write(section, entries)
    return section


@step("ingestion", _TITLE, pure=False)
def finish_collection(workspace: Workspace, name: str, tables: list[Table], sections: list[Section]) -> None:
    stored, parts = set(workspace.store.names(folder_of(name))), list[str]()
    for rows, section in zip(tables, sections, strict=True):
        # Another job with this name, or an expiry, may have cleared the folder while this step waited.
        is_whole = stored.issuperset(section.parts)
        parts += (section if is_whole else write_section.function(workspace, name, rows)).parts
    put_collection(workspace, Collection(name=name, images=sum(map(len, tables)), parts=tuple(parts)))


async def remember(steps: Steps, name: str, catalogue: Table) -> None:
    """Replaces what had that name."""
    tables = await steps.run(cut_into_sections(catalogue))
    sections = await steps.map([write_section(name, rows) for rows in tables])
    await steps.run(finish_collection(name, tables, sections))
