"""The ingestion service's steps: from files to a catalogue."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from itertools import pairwise

import polars as pl

from hilum.domain.catalogue import DECODED, USABLE, Catalogue, Labelling, conforming
from hilum.domain.reading_notes import SEPARATOR, UNKNOWN_UNITS
from hilum.domain.shard import digest
from hilum.domain.specs import Dataset, DatasetSpec, Modality
from hilum.domain.values import Blob, Table, Value
from hilum.engine import layout
from hilum.engine.measures import Batch
from hilum.engine.memory import release_memory_of
from hilum.engine.progress import report_progress
from hilum.engine.steps import Steps, step
from hilum.engine.workspace import Workspace
from hilum.ingestion import assembly
from hilum.ingestion.attributes import derive_attributes
from hilum.ingestion.cutting import FEWEST_STEPS, cut_by_size
from hilum.ingestion.decoding import ShardWriter
from hilum.ingestion.demographics import age_bands
from hilum.ingestion.guard import CrashGuard
from hilum.ingestion.heads import Heads, Question, UnreadHeadsError, answer
from hilum.ingestion.measures import Fingerprint, OriginalMeasure
from hilum.ingestion.pseudonyms import Pseudonyms
from hilum.ingestion.sources import sources
from hilum.ingestion.survey import list_images, list_with_labels

_HEADS_PER_STEP = 2_000


class Survey(Value):
    listing: Table
    files: Table
    """The files to decode."""
    stops: tuple[int, ...]
    """Where the files of each step of decoding end."""
    typical_bytes: int
    pseudonyms: str
    """The name of the key that hides this job's patient identifiers."""
    labelling: Labelling = Labelling()
    withheld: tuple[str, ...] = ()


class Unread(Value):
    """Files of one dataset whose first bytes a survey needs."""

    dataset: str
    question: Question
    paths: Table
    pseudonyms: str


class HeadsRead(Value):
    asked: Unread
    answers: tuple[Blob, ...]


def _answered(workspace: Workspace, dataset: Dataset, heads: tuple[HeadsRead, ...]) -> dict[Question, dict[str, str]]:
    answered: defaultdict[Question, dict[str, str]] = defaultdict(dict)
    for read in heads:
        if read.asked.dataset == dataset.name:
            pseudonyms = Pseudonyms(workspace.store, read.asked.pseudonyms)
            for blob in read.answers:
                answered[read.asked.question] |= json.loads(pseudonyms.decrypt(workspace.blob(blob)))
    return dict(answered)


@step("ingestion", "Listing files", pure=False)
def survey(
    workspace: Workspace, datasets: tuple[Dataset, ...], *, read_labels: bool = True, heads: tuple[HeadsRead, ...] = ()
) -> Survey | Unread:
    """Plans call `surveyed`, which reads what this finds unread."""
    pseudonyms = Pseudonyms(workspace.store)
    opened: dict[str, Heads] = {}

    def heads_of(dataset: Dataset) -> Heads:
        if dataset.name not in opened:
            opened[dataset.name] = Heads(workspace.shared(sources).open(dataset), _answered(workspace, dataset, heads))
        return opened[dataset.name]

    try:
        listing, labelling, withheld = (list_with_labels if read_labels else list_images)(
            datasets, heads_of, pseudonyms
        )
    except UnreadHeadsError as unread:
        return Unread(
            dataset=next(name for name, its in opened.items() if its is unread.heads),
            question=unread.question,
            paths=workspace.put_table(pl.DataFrame({"path": unread.paths})),
            pseudonyms=pseudonyms.name,
        )
    release_memory_of(listing.height)
    usable = listing.select("dataset", "path", "masks", "status").filter(USABLE).drop("status")
    parts, sizes = [], list[int]()
    for part in usable.partition_by("dataset", maintain_order=True):
        source = opened[part["dataset"][0]].source
        distinct = part.filter(pl.col("path").is_first_distinct())
        parts.append(distinct[source.in_stored_order(distinct["path"].to_list())])
        sizes += map(source.rough_size, parts[-1]["path"])
    return Survey(
        listing=workspace.put_table(listing),
        files=workspace.put_table(pl.concat(parts)),
        stops=tuple(cut_by_size(sizes)),
        typical_bytes=sum(sizes) // len(sizes),
        pseudonyms=pseudonyms.name,
        labelling=labelling,
        withheld=tuple(withheld),
    )


@step("ingestion", "Reading headers", pure=False, hours=1)
def read_heads(workspace: Workspace, dataset: Dataset, question: Question, paths: Table, pseudonyms: str) -> Blob:
    """The answers by path, encrypted since they may identify patients."""
    source = workspace.shared(sources).open(dataset)
    answers = {}
    for path in workspace.table(paths)["path"]:
        report_progress()
        answers[path] = answer(source, question, path)
    return workspace.put_blob(Pseudonyms(workspace.store, pseudonyms).encrypt(json.dumps(answers).encode()))


async def surveyed(steps: Steps, datasets: tuple[Dataset, ...], *, read_labels: bool = True) -> Survey:
    """The survey starts again at most twice for each dataset: for files without a suffix, and for DICOM identifiers."""
    by_name = {dataset.name: dataset for dataset in datasets}
    heads: tuple[HeadsRead, ...] = ()
    while isinstance(found := await steps.run(survey(datasets, read_labels=read_labels, heads=heads)), Unread):
        parts = found.paths.parts(min(_HEADS_PER_STEP, len(found.paths) // FEWEST_STEPS + 1))
        tasks = [read_heads(by_name[found.dataset], found.question, part, found.pseudonyms) for part in parts]
        heads += (HeadsRead(asked=found, answers=tuple(await steps.map(tasks))),)
    return found


@contextmanager
def _guarded(workspace: Workspace, files: Table) -> Iterator[CrashGuard | None]:
    """If the last try at these files never ended, one of them may have killed the process."""
    mark = f"{layout.DECODING}/{digest(files.model_dump_json())}"
    crashed = workspace.store.exists(mark)
    workspace.store.put(mark, b"")
    try:
        with closing(CrashGuard()) if crashed else nullcontext() as guard:
            yield guard
    finally:
        workspace.store.delete(mark)


def _with_modality(workspace: Workspace, rows: pl.DataFrame) -> pl.DataFrame:
    """Where no header says whether an image is CT, its fingerprint does."""
    rows = Fingerprint().apply(Batch(workspace, rows))
    looks_like_ct = pl.Series(Fingerprint().read(workspace, rows, "is_ct"))
    in_unknown_units = pl.col("is_ct").is_null() & looks_like_ct & (pl.col("bits") > 8)
    noted = pl.concat_str("notes", pl.lit(UNKNOWN_UNITS), separator=SEPARATOR, ignore_nulls=True)
    return rows.with_columns(
        is_ct=pl.coalesce("is_ct", looks_like_ct), notes=pl.when(in_unknown_units).then(noted).otherwise("notes")
    )


@step("ingestion", "Reading images", pure=False, hours=1)
def decode(
    workspace: Workspace, datasets: tuple[Dataset, ...], files: Table, pseudonyms: str, measures: tuple[str, ...]
) -> Table:
    """`measures` names those to compute while a new file is open, which spares decoding it again."""
    by_name = {dataset.name: dataset for dataset in datasets}
    wanted = [kind() for kind in OriginalMeasure.__subclasses__() if kind.name in measures]
    open_source = workspace.shared(sources).open
    decoded = []
    with _guarded(workspace, files) as guard:
        writer = ShardWriter(workspace, Pseudonyms(workspace.store, pseudonyms), guard, wanted)
        for name, path, mask_paths in workspace.table(files).iter_rows():
            dataset = by_name[name]
            frames = writer.add_file(open_source(dataset), path)
            masks = writer.add_masks(open_source(dataset, dataset.options.masks), mask_paths, frames)
            decoded.append(({"dataset": name, "path": path}, frames, masks))
        writer.flush()
    found = [file | facts | mask for file, frames, masks in decoded for facts, mask in zip(frames, masks, strict=True)]
    rows = pl.DataFrame(found, DECODED)
    usable = _with_modality(workspace, rows.filter(USABLE))
    return workspace.put_table(pl.concat([usable, rows.filter(~USABLE)], how="diagonal"))


@step("ingestion", "Reading images")
def assemble(
    workspace: Workspace, names: list[str], found: Survey, frames: list[Table], options: DatasetSpec
) -> Catalogue:
    rows = assembly.assemble(workspace.table(found.listing), workspace.tables(frames))
    rows = assembly.overrule_modality(rows, options.modality)
    if options.modality and found.labelling.remedy.in_pixels:
        rows = assembly.as_exported(rows, options.modality)
    rows = rows.with_columns(age_band=age_bands(rows))
    rows, attributes, identifying = derive_attributes(rows, anonymous=options.anonymous)
    return Catalogue(
        table=workspace.put_table(conforming(rows)),
        usable=rows.filter(USABLE).height,
        names=tuple(names),
        modality=options.modality or assembly.prevailing_modality(rows),
        labelling=found.labelling,
        attributes=tuple(attributes),
        withheld=(*found.withheld, *identifying),
    )


async def ingest(
    steps: Steps, datasets: tuple[Dataset, ...], found: Survey, options: DatasetSpec, measures: tuple[str, ...] = ()
) -> Catalogue:
    parts = [found.files.run(start, stop) for start, stop in pairwise((0, *found.stops))]
    frames = await steps.map([decode(datasets, part, found.pseudonyms, measures) for part in parts])
    return await steps.run(assemble([dataset.name for dataset in datasets], found, frames, options))


async def ingest_unlabelled(steps: Steps, datasets: tuple[Dataset, ...], modality: Modality | None = None) -> Catalogue:
    found = await surveyed(steps, datasets, read_labels=False)
    return await ingest(steps, datasets, found, DatasetSpec(modality=modality))
