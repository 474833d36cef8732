"""Is any image there more than once?"""

import polars as pl

from hilum.checks.context import Context
from hilum.checks.contract import Answer, Check
from hilum.checks.shared.copies import copies, group_strip, is_removable, pixel_cosines
from hilum.checks.shared.figures import partial, partial_classes
from hilum.domain.copies import WORDS
from hilum.domain.evidence import Evidence, Gallery, Grid
from hilum.domain.flags import copy_flags, flag
from hilum.domain.geometry import IS_RECONSTRUCTED
from hilum.domain.policy import Share, Status, Thresholds
from hilum.domain.report import Finding
from hilum.domain.wording import count, percent

_GROUPS_SHOWN = _CLASSES_LISTED = 12
_REMARKS = {"label_conflict": "; the labels differ", "patient_conflict": "; filed under different patients"}


class Limits(Thresholds):
    removable_fail: Share = 0.3
    label_conflicts_fail: Share = 0.02


def judge_duplicates(limits: Limits, *, usable: int, removable: int, label_conflicts: int) -> Status:
    if removable > limits.removable_fail * usable or label_conflicts > limits.label_conflicts_fail * usable:
        return "fail"
    return "warn" if removable else "pass"


def _groups(rows: pl.DataFrame) -> pl.DataFrame:
    return (
        rows.drop_nulls("duplicate_group")
        .group_by("duplicate_group", maintain_order=True)
        .agg(
            pl.col("differences", "match_score", "label_conflict").first(),
            patient_conflict=pl.col("patient").drop_nulls().n_unique() > pl.col("dataset").n_unique(),
        )
    )


def _gallery(context: Context, groups: pl.DataFrame) -> Gallery:
    """A few conflicts, the weakest matches, and then one group for each way of differing."""
    ordered = pl.concat(
        [
            groups.filter("label_conflict").head(3),
            groups.filter("patient_conflict").head(2),
            groups.sort("match_score", "duplicate_group").head(2),
            groups.unique("differences", keep="first", maintain_order=True),
            groups,
        ]
    )
    strips = []
    shown = ordered.unique("duplicate_group", keep="first", maintain_order=True).head(_GROUPS_SHOWN)
    for group in shown.iter_rows(named=True):
        remarks = [remark for column, remark in _REMARKS.items() if group[column]]
        strips.append(group_strip(context, group["duplicate_group"], "".join(remarks)))
    part = partial(len(strips), groups.height, "groups, the weakest matches among them", listed_in="images.csv")
    return Gallery(
        title="Copies side by side",
        caption=f"{part} Each pair was aligned, and its fine detail compared.".strip(),
        strips=strips,
    )


def _tables(rows: pl.DataFrame, groups: pl.DataFrame, *, multi_label: bool) -> list[Evidence]:
    labelled = rows.sort("keep", descending=True, maintain_order=True).with_columns(
        pl.col("label").fill_null("no label"), removable=is_removable("duplicate_group")
    )
    by_class = (
        labelled.group_by("label")
        .agg(pl.len(), pl.col("removable").sum())
        .sort("removable", "len", "label", descending=[True, True, False])
    )
    kinds = [("identical pixels", int((groups["differences"] == 0).sum()))]
    kinds += [(word, int(((groups["differences"] & int(flag)) > 0).sum())) for flag, word in WORDS.items()]
    return [
        Grid(
            title="Copies in each class",
            caption=partial_classes(_CLASSES_LISTED, by_class.height, multi_label=multi_label),
            columns=["Class", "Images", "Copies to leave out", "Share"],
            rows=[
                [label, size, removable, percent(removable / size)]
                for label, size, removable in by_class.head(_CLASSES_LISTED).rows()
            ],
        ),
        Grid(
            title="How the copies differ",
            columns=["Difference", "Groups"],
            rows=[[word.capitalize(), size] for word, size in sorted(kinds, key=lambda kind: -kind[1]) if size],
        ),
    ]


def _reconstructed(rows: pl.DataFrame) -> pl.DataFrame:
    """A row for each scan that is there in several reconstructions."""
    by_reconstruction = (
        rows.filter(IS_RECONSTRUCTED)
        .group_by("scan", "reconstruction")
        .agg(labels=pl.col("label").drop_nulls().unique(), patients=pl.col("patient"), datasets=pl.col("dataset"))
    )
    # Slices may have labels of their own, so only reconstructions with no label in common disagree.
    labelled = (pl.col("labels").list.len() > 0).sum()
    most_agreeing = pl.col("labels").explode().drop_nulls().unique_counts().max()
    patients, datasets = (pl.col(name).explode().drop_nulls().n_unique() for name in ("patients", "datasets"))
    return by_reconstruction.group_by("scan").agg(
        label_conflict=(most_agreeing < labelled).fill_null(value=False), patient_conflict=patients > datasets
    )


def _add_reconstructions(finding: Finding, scans: pl.DataFrame) -> None:
    finding.notes.append(
        f"{count(scans.height, 'CT scan is', 'CT scans are')} there in several reconstructions. Those are no copies; "
        "one of each scan is kept."
    )
    if mixed_up := int(scans["patient_conflict"].sum()):
        finding.metrics["patient_conflicts"] = int(finding.metrics["patient_conflicts"] or 0) + mixed_up
        finding.summary += f" The reconstructions of {count(mixed_up, 'scan')} are filed under different patients."
        finding.advice.append(
            "Find out to whom the scans belong that flags.csv marks 'reconstructions_disagree'. The suggested split "
            "treats their patients as one."
        )
    if conflicts := int(scans["label_conflict"].sum()):
        finding.summary += f" The reconstructions of {count(conflicts, 'scan')} carry different labels."
        finding.advice.append("Settle the label of each scan that flags.csv marks 'reconstructions_disagree'.")
    if (mixed_up or conflicts) and finding.status == "pass":
        finding.status = "warn"


def _finding(context: Context) -> Finding:
    rows, cosines = context.usable, context.get(pixel_cosines)
    groups = _groups(rows)
    removable = int(rows["duplicate_group"].count()) - groups.height
    conflicts = int(groups["label_conflict"].sum())
    mixed_up = int(groups["patient_conflict"].sum())
    summary = f"No copies were found among {count(rows.height, 'image')}."
    if removable:
        are = "is a copy of another" if removable == 1 else "are copies of others"
        summary = f"{count(removable, 'image')} ({percent(removable / rows.height)}) {are}"
        summary += f", in {count(groups.height, 'group')}." if groups.height > 1 else "."
    if conflicts:
        summary += f" In {count(conflicts, 'group')} the copies carry different labels."
    finding = Finding(
        status=judge_duplicates(
            context.thresholds(Limits), usable=rows.height, removable=removable, label_conflicts=conflicts
        ),
        summary=summary,
        metrics={
            "groups": groups.height,
            "removable": removable,
            "identical_removable": rows.height - rows["pixel_digest"].n_unique(),
            "label_conflicts": conflicts,
            "patient_conflicts": mixed_up if rows["patient"].count() else None,
        },
    )
    if removable:
        finding.advice.append(
            "Use only the best copy of each group. An export does that, and so does the column 'keep' of images.csv."
        )
        tables = _tables(rows, groups, multi_label=context.catalogue.labelling.multi_label)
        finding.evidence += [_gallery(context, groups), *tables]
    if conflicts:
        finding.advice.append("Where copies carry different labels, find out which is right. Until then none is used.")
    if mixed_up:
        finding.advice.append(
            f"Check the {count(mixed_up, 'group')} filed under more than one patient; the suggested split "
            "treats those patients as one."
        )
    if cosines is not None:  # Silva's figures decide nothing, and the check `embeddings` shows them
        by_cosine = rows.height - context.workspace.table(cosines.groups)["pixel_group"].n_unique()
        finding.metrics |= {"pixel_cosine_removable": by_cosine, "pixel_cosine_threshold": cosines.threshold}
    return finding


def assess(context: Context) -> Answer:
    conflicts = flag(context.usable.filter("label_conflict"), "copies_disagree", "review")
    finding, flags = _finding(context), [copy_flags(context.usable), conflicts]
    if (scans := _reconstructed(context.usable)).height:
        _add_reconstructions(finding, scans)
        details = {"label_conflict": "label", "patient_conflict": "patient"}
        for column, what in details.items():
            slices = context.usable.join(scans.filter(column), on="scan", how="semi")
            detail = pl.lit(f"another reconstruction of this scan has another {what}")
            flags.append(flag(slices, "reconstructions_disagree", "review", detail=detail))
    return Answer(finding, flags)


CHECK = Check(
    "duplicates",
    "Is any image there twice?",
    "some images are copies",
    assess,
    ("groups", "removable", "label_conflicts", "pixel_cosine_removable"),
    needs=(copies, pixel_cosines),
    thresholds=Limits,
)
