"""Does anything that is tested on also appear in training?"""

from dataclasses import dataclass

import polars as pl

from hilum.checks.context import Context
from hilum.checks.contract import Answer, Check
from hilum.checks.shared import pictures
from hilum.checks.shared.copies import copies, group_strip
from hilum.checks.shared.figures import cells, partial, partial_classes
from hilum.domain.catalogue import SPLIT_SEPARATOR
from hilum.domain.evidence import Gallery, Grid, Strip
from hilum.domain.flags import elsewhere_flags, flag
from hilum.domain.geometry import IS_RECONSTRUCTED
from hilum.domain.policy import Share, Status, Thresholds
from hilum.domain.report import Finding
from hilum.domain.wording import count, listing

_SHOWN = 6
_CLASSES_LISTED = 12
_MOST_UNIDENTIFIED = 0.05


class Limits(Thresholds):
    leaked_fail: Share = 0.0


def judge_leakage(
    limits: Limits, *, usable: int, leaked: int, doubtful: int, unidentified_share: float, compared: bool
) -> Status:
    """In images. `doubtful` ones may leak, and those without an identifier could cross a split unseen."""
    if leaked > limits.leaked_fail * usable:
        return "fail"
    if leaked or doubtful:
        return "warn"
    return "pass" if compared and unidentified_share <= _MOST_UNIDENTIFIED else "not_assessed"


def _crossing(rows: pl.DataFrame, unit: pl.Expr) -> pl.DataFrame:
    """The rows whose unit is in more than one split."""
    splits = (
        rows.with_columns(unit=unit)
        .drop_nulls(["unit", "split"])
        .with_columns(part=pl.col("split").str.split(SPLIT_SEPARATOR))
        .explode("part")
    )
    return splits.filter(pl.col("part").n_unique().over("unit") > 1).unique("row", keep="first", maintain_order=True)


def _elsewhere_gallery(context: Context, shared: pl.DataFrame) -> Gallery:
    distinct = shared.unique("elsewhere_key", keep="first", maintain_order=True)
    chosen = pl.concat([distinct.sort("elsewhere_score", "row").head(_SHOWN // 2), distinct]).unique(
        "row", keep="first", maintain_order=True
    )
    strips = []
    for row in chosen.head(_SHOWN).iter_rows(named=True):
        # It takes nothing else from the row: the other copy may have a name where this one has none.
        other = {"picture": row["elsewhere_picture"], "path": row["elsewhere_path"], "frame": 0}
        other |= {"width": row["width"], "height": row["height"]}
        sides = [(row, row["dataset"]), (other, row["elsewhere"])]
        strips.append(Strip(tiles=[pictures.unmarked(context.workspace, side, name) for side, name in sides]))
    caption = f"{partial(len(strips), shared.height, listed_in='flags.csv')} The weakest matches come first.".strip()
    return Gallery(title="Images that another dataset has too", caption=caption, strips=strips)


def _suggested_split(rows: pl.DataFrame, *, multi_label: bool) -> Grid:
    kept = rows.filter("keep").with_columns(pl.col("label").fill_null("no label"))
    parts = {name: (pl.col("suggested_split") == name).sum() for name in ("train", "val", "test")}
    sizes = kept.group_by("label").agg(**parts).sort("train", "label", descending=[True, False])
    part = partial_classes(_CLASSES_LISTED, sizes.height, multi_label=multi_label)
    return Grid(
        title="The suggested split",
        caption=f"{part} No known patient, and no group of copies, is in two of these.".strip(),
        columns=["Class", "Train", "Validation", "Test"],
        rows=cells(sizes.head(_CLASSES_LISTED)),
    )


@dataclass(frozen=True)
class Leaks:
    """The rows that leak in each way."""

    copies: pl.DataFrame
    patients: pl.DataFrame
    studies: pl.DataFrame
    """Of no known patient."""
    scans: pl.DataFrame
    """In several reconstructions."""
    elsewhere: pl.DataFrame
    suspected: pl.DataFrame
    unsplit: pl.DataFrame
    """In no split, but with a copy or a patient in one."""

    @classmethod
    def of(cls, rows: pl.DataFrame) -> "Leaks":
        copies = _crossing(rows, pl.coalesce(-pl.col("duplicate_group").cast(pl.Int64), pl.col("row").cast(pl.Int64)))
        patients = _crossing(rows, pl.col("patient"))
        studies = _crossing(rows.filter(pl.col("patient").is_null()), pl.coalesce("study", "series"))
        scans = _crossing(rows.filter(IS_RECONSTRUCTED), pl.col("scan"))
        explained = pl.concat([patients["may_be_patient"], studies["may_be_patient"]]).implode()
        suspected = _crossing(rows, pl.col("may_be_patient")).filter(~pl.col("may_be_patient").is_in(explained))
        suspected = suspected.filter(pl.len().over("may_be_patient") > 1, pl.col("patient_problem").is_null())
        in_a_split = pl.col("split").is_not_null()
        related = [
            pl.col(unit).is_not_null() & in_a_split.any().over(unit)
            for unit in ("duplicate_group", "may_be_patient", "scan")
        ]
        unsplit = rows.filter(~in_a_split & pl.any_horizontal(related))
        return cls(copies, patients, studies, scans, rows.drop_nulls("elsewhere"), suspected, unsplit)

    @property
    def across_splits(self) -> set[int]:
        return {*self.copies["row"], *self.patients["row"], *self.studies["row"], *self.scans["row"]}


def _found(leaks: Leaks) -> list[str]:
    others = listing(leaks.elsewhere["elsewhere"].unique().sort())
    kinds = [
        (leaks.copies.height, "image has a copy in another split", "images have a copy in another split"),
        (leaks.patients["patient"].n_unique(), "patient is in several splits", "patients are in several splits"),
        (leaks.studies["unit"].n_unique(), "study is in several splits", "studies are in several splits"),
        (leaks.scans["unit"].n_unique(), "scan is in several splits", "scans are in several splits"),
        (leaks.elsewhere.height, f"image is also in {others}", f"images are also in {others}"),
    ]
    return [count(size, one, many) for size, one, many in kinds if size]


def _ruled_out(rows: pl.DataFrame, *, has_splits: bool, vouches_for_patients: bool) -> list[str]:
    clauses = []
    if has_splits and vouches_for_patients:
        clauses.append("no image or patient is in two splits")
    elif has_splits:
        clauses.append("no image is in two splits")
    if rows["searched_elsewhere"].any():
        clauses.append("no image is in the other datasets")
    return clauses


def _add_dismissed(finding: Finding, rows: pl.DataFrame) -> None:
    dismissed = rows.drop_nulls("patient_problem")
    reasons = listing(dismissed["patient_problem"].unique().sort(), last="or")
    finding.summary += (
        f" A patient identifier with {reasons} cannot be one person, so the patient of "
        f"{count(dismissed.height, 'image')} is treated as unknown."
    )
    finding.advice.append(
        "Ask the sender for the true patient identifiers of those images; images.csv gives them no 'patient'."
    )
    finding.evidence.append(
        Grid(
            title="Images whose identifier cannot be one person",
            caption=partial(_SHOWN, dismissed.height),
            identifying=True,
            columns=["File", "Its identifier has"],
            rows=cells(dismissed.sort("path").select("path", "patient_problem").head(_SHOWN)),
        )
    )


def _add_suspected(finding: Finding, suspected: pl.DataFrame) -> None:
    patients = count(suspected["may_be_patient"].n_unique(), "patient")
    if suspected.select(pl.col("source").n_unique().over("may_be_patient").max()).item() > 1:
        why = "separate datasets use the same identifier, and Hilum cannot tell whether they mean the same person"
    else:
        why = "the table tells patients apart whose DICOM headers, or whose identifiers but for spelling, are the same"
    finding.summary += f" {patients} may be in several splits: {why}."
    finding.advice.append(
        "Find out whether those are the same people. If they are, or to be safe, use 'suggested_split' from "
        "images.csv, which keeps them together."
    )


def _add_unsplit(finding: Finding, unsplit: pl.DataFrame) -> None:
    finding.summary += (
        f" {count(unsplit.height, 'image is', 'images are')} in no split, but "
        f"{'shares' if unsplit.height == 1 else 'share'} a patient or a copy with one."
    )
    finding.advice.append(
        "Do not test on the images that have no 'split' in images.csv. Give them one, or use 'suggested_split'."
    )


def _add_evidence(finding: Finding, context: Context, leaks: Leaks) -> None:
    if leaks.across_splits:
        finding.advice.append(
            "Use Hilum's split in place of the dataset's, and measure any model again. An export does that, and "
            "images.csv has it as 'suggested_split'."
        )
    if (groups := leaks.copies["duplicate_group"].drop_nulls().unique(maintain_order=True)).len():
        strips = [group_strip(context, group) for group in groups.head(_SHOWN)]
        caption = partial(_SHOWN, groups.len(), "groups", listed_in="images.csv")
        finding.evidence.append(Gallery(title="Copies on both sides of a split", caption=caption, strips=strips))
    if leaks.elsewhere.height:
        finding.advice.append(
            "Leave out the shared images before you test on one dataset what was trained on the other. An export does."
        )
        if (shown := leaks.elsewhere.drop_nulls("elsewhere_picture")).height:
            finding.evidence.append(_elsewhere_gallery(context, shown))


def _notes(rows: pl.DataFrame, *, has_splits: bool) -> list[str]:
    notes = []
    if not rows["patient"].count() and not rows["patient_problem"].count():
        notes.append(
            "No patient identifiers were given, so patient leakage was not assessed and the suggested split may leak. "
            "Use --patient-column, or --patient-pattern if file names hold them."
        )
    elif unknown := rows["patient"].null_count():
        notes.append(f"{count(unknown, 'image has', 'images have')} no patient identifier, and may leak unseen.")
    if has_splits and (unsplit := rows["split"].null_count()):
        notes.append(f"{count(unsplit, 'image is', 'images are')} in no split.")
    if moved := rows.filter(pl.col("earlier_split") != pl.col("suggested_split")).height:
        notes.append(
            f"{count(moved, 'image has', 'images have')} left the split that the earlier images.csv gave, to join "
            "a patient or a copy that a model may have learnt from."
        )
    return notes


def _add_uncompared(finding: Finding, rows: pl.DataFrame, *, has_splits: bool) -> None:
    unknown = rows["patient"].null_count()
    if has_splits and unknown == rows.height:
        finding.summary += " Without patient identifiers, patient leakage was not assessed."
    elif has_splits and unknown > rows["patient_problem"].count():
        finding.summary += f" For {count(unknown, 'image')} with no identifier, patient leakage was not assessed."
    if has_splits and rows.drop_nulls("patient")["source"].n_unique() > 1:
        finding.summary += " Patients were compared only within each source, since each may number its own."
    if rows["searched_elsewhere"].any():
        finding.summary += " Only images were compared with the other datasets, and not patients."


def _unidentified_share(rows: pl.DataFrame) -> float:
    """Of the split that has most. A small test set without identifiers may well be all leak."""
    splits = rows.drop_nulls("split").group_by("split").agg(share=pl.col("patient").is_null().mean())
    return float(max(splits["share"]))


def assess(context: Context) -> Answer:
    rows = context.usable
    has_splits = rows["split"].drop_nulls().str.split(SPLIT_SEPARATOR).explode().drop_nulls().n_unique() > 1
    has_others = bool(rows["searched_elsewhere"].any())
    leaks, dismissed = Leaks.of(rows), rows["patient_problem"].count()
    status = judge_leakage(
        context.thresholds(Limits),
        usable=rows.height,
        leaked=len(leaks.across_splits | set(leaks.elsewhere["row"])),
        doubtful=leaks.suspected.height + leaks.unsplit.height + dismissed,
        unidentified_share=_unidentified_share(rows) if has_splits else 0,
        compared=has_splits or has_others,
    )
    clauses = _found(leaks) or _ruled_out(rows, has_splits=has_splits, vouches_for_patients=status == "pass")
    summary = listing(clauses) or "the dataset is not yet split into training and test images"
    if not clauses and status == "not_assessed":
        summary = f"not assessed: {summary}"
    has_patients = rows["patient"].count() > 0
    finding = Finding(
        status=status,
        summary=f"{summary[0].upper()}{summary[1:]}.",
        metrics={
            "images_across_splits": leaks.copies.height if has_splits else None,
            "patients_across_splits": leaks.patients["patient"].n_unique() if has_splits and has_patients else None,
            "images_in_other_datasets": leaks.elsewhere.height if has_others else None,
        },
        notes=_notes(rows, has_splits=has_splits),
    )
    _add_evidence(finding, context, leaks)
    if dismissed:
        _add_dismissed(finding, rows)
    if leaks.suspected.height:
        _add_suspected(finding, leaks.suspected)
    if leaks.unsplit.height:
        _add_unsplit(finding, leaks.unsplit)
    _add_uncompared(finding, rows, has_splits=has_splits)
    finding.evidence.append(_suggested_split(rows, multi_label=context.catalogue.labelling.multi_label))
    crossing = rows.filter(pl.col("row").is_in(list(leaks.across_splits)))
    return Answer(finding, [elsewhere_flags(rows), flag(crossing, "across_splits", "note", detail=pl.col("split"))])


CHECK = Check(
    "leakage",
    "Are the training and test images kept apart?",
    "the same images or patients are in several splits or datasets",
    assess,
    ("images_across_splits", "patients_across_splits", "images_in_other_datasets"),
    builds_on=("duplicates",),
    doubt="the same images or patients may be in several splits or datasets",
    needs=(copies,),
    thresholds=Limits,
)
