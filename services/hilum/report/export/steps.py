"""The steps of an export. They read and write a user's files, so no answer of theirs is cached."""

from contextlib import suppress

import polars as pl
from pydantic import ValidationError

from hilum.domain.catalogue import USABLE
from hilum.domain.errors import InputError, UnreadableImageError
from hilum.domain.export import EXPORTED, LEFT_OUT, SUMMARY, ExportSummary
from hilum.domain.outputs import HEAD_BYTES, is_own_output
from hilum.domain.remedy import EarlierRemedy
from hilum.domain.report import Report
from hilum.domain.safe_words import look_like_people
from hilum.domain.specs import Dataset, ExportSpec
from hilum.domain.values import Outputs, Table, Value
from hilum.domain.wording import count, listing, quoted
from hilum.engine.places import locate, relative_path, without_links
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.ingestion.identity import FileName
from hilum.ingestion.reading import root_of
from hilum.ingestion.source import Source
from hilum.ingestion.sources import sources
from hilum.report.export.choice import CHOSEN, choose, was_flagged
from hilum.report.export.edited_tables import read_flags, read_images
from hilum.report.export.folder import ExportFolder, Folder
from hilum.report.export.pictures import PictureWriter, Rendering, Wanted
from hilum.report.export.summary import summarise
from hilum.report.export.tables import export_tables
from hilum.report.tables import as_csv

_FILES_TRIED = 20
_OUTCOMES = pl.Schema(
    {
        "row": pl.UInt32(),
        "problem": pl.String(),
        "covered": pl.Boolean(),
        "shows_box": pl.Boolean(),
        "is_deep": pl.Boolean(),
        "is_dim": pl.Boolean(),
        "is_ct": pl.Boolean(),
    }
)


class Prepared(Value):
    rows: Table
    files: Table
    """`dataset` and `path` of each file to read, and its wanted `images`."""
    datasets: dict[str, Dataset]
    """By their names in the audit."""
    remedy: EarlierRemedy
    rendering: Rendering
    doubts: list[str]


def _read_report(audit: str) -> Report:
    place = locate(audit) / "report.json"
    if not place.is_file():
        raise InputError(f"--audit {audit} has no report.json; name the folder that 'hilum audit --out' wrote")
    try:
        with place.open("rb") as file:
            report = Report.model_validate_json(file.read())
    except (OSError, ValidationError):
        raise InputError(f"cannot read {place}; audit the dataset again") from None
    if "duplicates" not in report.checks:
        raise InputError("the audit suggests no split without the duplicates check; run it again with that one")
    return report


def _doubts(report: Report, images: pl.DataFrame, remedy: EarlierRemedy, audit: str) -> list[str]:
    doubts = []
    if "content" not in report.checks or report.checks["content"].status == "not_assessed":
        doubts.append("The audit did not assess 'content', so the export may hold images that are no frontal chest.")
    if (absent := report.dataset.usable - images.filter(USABLE).height) > 0:
        doubts.append(f"images.csv no longer lists {count(absent, 'usable image')} of the audit. They are left out.")
    segmentation = report.checks.get("segmentation")
    if "cropping" in remedy.to_apply and segmentation and segmentation.metrics.get("masks_used"):
        doubts.append(
            "The audit used your lung masks, but the export cannot: it crops to Hilum's own, since a model must be "
            "given the same kind of mask for new images."
        )
    for name in ("flags", "images"):
        if (locate(audit) / f"{name}.xlsx").is_file():
            doubts.append(f"{name}.xlsx was not read. If it has your edits, save it as {name}.csv and export again.")
    return doubts


def _datasets_by_name(spec: ExportSpec, images: pl.DataFrame) -> dict[str, Dataset]:
    """A single dataset may have been moved or renamed."""
    names = images["dataset"].unique().sort().to_list()
    if len(names) == len(spec.datasets) == 1:
        return {names[0]: spec.datasets[0]}
    given = {dataset.name: dataset for dataset in spec.datasets}
    if sorted(given) != names:
        raise InputError(f"the audit is of {quoted(names)}, and not of {quoted(given)}; name the same datasets")
    return given


def _check_out_is_apart(spec: ExportSpec) -> None:
    for dataset in spec.datasets:
        root = str(root_of(dataset.location))
        if relative_path(without_links(spec.out), without_links(root)):
            raise InputError(f"--out lies inside the dataset's folder {root}; choose a folder outside it")
        if relative_path(without_links(root), without_links(spec.out)):
            raise InputError(f"the dataset's folder {root} lies inside --out; choose another folder")


def _clear_lists(audit: Folder) -> None:
    """They would describe another export. A folder that cannot be written to also shows now, and not hours later."""
    for name in (EXPORTED, LEFT_OUT):
        if (content := audit.read(name)) and not is_own_output(name, content[:HEAD_BYTES]):
            raise InputError(f"the export would overwrite {audit.root / name}, which no export wrote; rename it")
    for name in (EXPORTED, LEFT_OUT):
        audit.write(name, b"")
        audit.delete(name)


def _check_labels_name_nobody(chosen: pl.DataFrame) -> None:
    """A merge of unlabelled folders is labelled by their names, and patients' folders are one wildcard away."""
    names = chosen.filter(pl.col("label") == pl.col("dataset"))["label"].unique().to_list()
    if len(names) > 1 and look_like_people(names, fewest_surnames=3):
        raise InputError.naming_nobody(
            "the labels are the names of the merged folders, and look like patients'; change or clear them in "
            "images.csv, or audit the folder that holds them all"
        )


def _has_any(source: Source, images: pl.DataFrame) -> bool:
    tried = images.gather_every(images.height // _FILES_TRIED + 1).unique("path")
    for path, frame, image_id in tried.select("path", "frame", "image_id").iter_rows():
        with suppress(UnreadableImageError):
            if FileName.of(source.read_image(path)).image_id(frame) == image_id:
                return True
    return False


def _files(workspace: Workspace, dataset: Dataset, chosen: pl.DataFrame) -> pl.DataFrame:
    source = workspace.shared(sources).open(dataset)
    if not _has_any(source, chosen):  # a slip must not empty an earlier export
        raise InputError(
            f"{dataset.location} does not hold the files that the audit read; name the dataset as you did for the "
            "audit, or audit it again"
        )
    wanted = chosen.with_columns(has_identity=was_flagged("identity_in_pixels"))
    files = wanted.group_by("dataset", "path", maintain_order=True).agg(images=pl.struct(Wanted._fields))
    return files[source.in_stored_order(files["path"].to_list())]


def _nothing_to_export(rows: pl.DataFrame) -> InputError:
    reasons = sorted(rows["left_out"].value_counts().rows())
    return InputError(f"no image is left to export: {listing(f'{size:,} because {why}' for why, size in reasons)}")


@step("ingestion", "Reading the audit", pure=False)
def prepare_export(workspace: Workspace, spec: ExportSpec) -> Prepared:
    """Whatever can be refused is refused before `--out` changes."""
    _check_out_is_apart(spec)
    report = _read_report(spec.audit)
    out = ExportFolder(spec.out)
    out.check_is_free()
    images, remedy = read_images(locate(spec.audit))
    datasets = _datasets_by_name(spec, images)
    rows = choose(images, read_flags(locate(spec.audit), images)).filter(pl.col("status") != "ignored")
    chosen = rows.filter(CHOSEN)
    if not chosen.height:
        raise _nothing_to_export(rows)
    _check_labels_name_nobody(chosen)
    parts = chosen.partition_by("dataset", maintain_order=True)
    files = pl.concat(_files(workspace, datasets[part["dataset"][0]], part) for part in parts)
    out.check_is_of(rows["file_name"].drop_nulls().to_list())
    _clear_lists(Folder(spec.audit, "--audit"))
    modality = report.dataset.modality
    out.begin(chosen["file"].to_list(), modality if remedy.of_pixels else None)
    return Prepared(
        rows=workspace.put_table(rows),
        files=workspace.put_table(files),
        datasets=datasets,
        remedy=remedy,
        rendering=Rendering(size=spec.size, bits=spec.bits, remedy=remedy.to_apply, modality=modality),
        doubts=_doubts(report, images, remedy, spec.audit),
    )


@step("ingestion", "Writing images", pure=False)
def write_pictures(workspace: Workspace, spec: ExportSpec, prepared: Prepared, files: Table) -> Table:
    writer = PictureWriter(workspace, ExportFolder(spec.out), prepared.rendering)
    outcomes = []
    for name, path, images in workspace.table(files).iter_rows():
        source = workspace.shared(sources).open(prepared.datasets[name])
        written = writer.write_file(source, path, [Wanted(**image) for image in images])
        outcomes += [{"row": row, **outcome.model_dump()} for row, outcome in written.items()]
    return workspace.put_table(pl.DataFrame(outcomes, _OUTCOMES))


@step("ingestion", "Writing tables", pure=False)
def finish_export(workspace: Workspace, spec: ExportSpec, prepared: Prepared, outcomes: list[Table]) -> ExportSummary:
    rows = workspace.table(prepared.rows).join(workspace.tables(outcomes), on="row", how="left", maintain_order="left")
    rows = rows.with_columns(left_out=pl.coalesce("left_out", "problem"))
    exported = rows.filter(CHOSEN)
    audit = Folder(spec.audit, "--audit")
    left_out = rows.filter(~CHOSEN).select("path", "frame", "dataset", reason="left_out", flags="flags")
    audit.write(LEFT_OUT, as_csv(left_out).encode())
    audit.write(EXPORTED, as_csv(exported.select("file", "path", "frame", "dataset", "covered", "flags")).encode())
    if not exported.height:
        raise _nothing_to_export(rows)
    ExportFolder(spec.out).finish(exported["file"].to_list(), export_tables(exported, prepared.remedy))
    return summarise(rows, spec, prepared.remedy, prepared.doubts)


@step("ingestion", "Writing tables")
def keep_summary(workspace: Workspace, summary: ExportSummary) -> Outputs:
    return Outputs(files={SUMMARY: workspace.put_blob(summary.model_dump_json(indent=1).encode())})
