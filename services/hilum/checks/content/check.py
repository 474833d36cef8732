"""Is every image an upright frontal chest, or an axial slice of one?"""

import polars as pl

from hilum.checks.content.exhibits import exhibits
from hilum.checks.content.headers import Stated, header_flags
from hilum.checks.content.reasons import with_reasons
from hilum.checks.content.series import METRICS, NEEDS, judge_series
from hilum.checks.context import Context
from hilum.checks.contract import Answer, Check
from hilum.classifier.content import Content
from hilum.domain.flags import FLAGS, flag, joined
from hilum.domain.policy import Share, Status, Thresholds, worst
from hilum.domain.reading_notes import OTHER_MODALITY, OTHER_VIEWS
from hilum.domain.report import Finding
from hilum.domain.specs import Modality
from hilum.domain.wording import count, percent

_WANTED = {"cxr": "an upright frontal chest X-ray", "ct": "an axial CT slice of the chest"}
_MODALITIES = {"cxr": "X-rays", "ct": "CT slices"}


class Limits(Thresholds):
    allow_laterals: bool = False
    dropped_images_fail: Share = 0.2


def _seen(context: Context) -> pl.DataFrame:
    """The usable rows, with the network's chances and what their headers state."""
    rows = context.usable
    for measure in (Content(), Stated()):
        rows = rows.hstack(pl.DataFrame(measure.read(context.workspace, rows)))
    return rows


def _modality(context: Context, seen: pl.DataFrame) -> Modality:
    """Unless the user said which, the chests vote. In the catalogue's vote the junk has a say too."""
    films = seen.filter(pl.col("frontal") + pl.col("lateral") > 0.5).height
    slices = seen.filter(pl.col("axial") > 0.5).height
    if context.options.modality or films == slices:
        return context.catalogue.modality
    return "ct" if slices > films else "cxr"


def _other_view_flags(rows: pl.DataFrame) -> pl.DataFrame:
    """For the pictures that ingestion excluded by their headers."""
    reason = pl.col("reason")
    other_views = rows.filter(reason.is_in(OTHER_VIEWS), status="excluded")
    other_modalities = flag(other_views.filter(reason == OTHER_MODALITY), "not_chest", "drop", detail=reason)
    of_scans = flag(other_views.filter(reason != OTHER_MODALITY), "not_axial", "drop", detail=reason)
    return joined([other_modalities, of_scans])


def _images(flags: pl.DataFrame, *actions: str) -> int:
    return flags.filter(pl.col("action").is_in(actions))["row"].n_unique()


def _finding(context: Context, flags: pl.DataFrame, modality: Modality) -> Finding:
    limits = context.thresholds(Limits)
    wanted = "an upright chest X-ray" if limits.allow_laterals and modality == "cxr" else _WANTED[modality]
    unjudged = flags.filter(pl.col("detail").is_in(OTHER_VIEWS))
    images = context.catalogue.usable + unjudged.height
    dropped = _images(flags, "drop")
    doubtful = _images(flags, "drop", "review") - dropped
    if not dropped + doubtful:
        screened = count(images, "image was", "images were")
        return Finding(status="pass", summary=f"{screened} screened, and each looks like {wanted}.")

    # A sound export of a CT study has scout views and reformats, often more of them than slices.
    usual = unjudged.filter(flag="not_axial").height if modality == "ct" and context.catalogue.usable else 0
    status: Status = "fail" if dropped - usual > limits.dropped_images_fail * (images - usual) else "warn"
    said, advice = [], []
    if dropped:
        said.append(f"{dropped:,} ({percent(dropped / images)}) cannot be used as {wanted}")
    if dropped > usual:
        advice.append("Leave out the images that flags.csv drops, and ask the sender for the right ones.")
    if usual:
        advice.append("Leave out the scans' scout views, reformats and saved screens. They need no replacing.")
    if doubtful:
        said.append(f"{count(doubtful, 'is', 'are')} doubtful")
        advice.append("Look at the images that flags.csv marks for review. They are kept unless you drop them.")
    if modality == "cxr" and "lateral" in flags["flag"]:
        advice.append("If you want lateral films, set 'allow_laterals: true' under 'policy'.")
    return Finding(status=status, summary=f"Of {count(images, 'image')}, {', and '.join(said)}.", advice=advice)


def _with_scans(finding: Finding, of_scans: Finding) -> Finding:
    return Finding(
        status=worst([finding.status, of_scans.status]),
        summary=finding.summary + of_scans.summary,
        metrics=of_scans.metrics,
        advice=finding.advice + of_scans.advice,
        notes=of_scans.notes,
        evidence=finding.evidence + of_scans.evidence,
    )


def assess(context: Context) -> Answer:
    modality = context.catalogue.modality
    flags = _other_view_flags(context.rows)
    of_scans = Finding(status="pass", summary="")
    scan_flags = joined([])
    # With nothing at all to judge, `usable` says why the check cannot run.
    if context.catalogue.usable or flags.is_empty():
        seen = _seen(context)
        modality = _modality(context, seen)
        scan_flags = joined(judge_series(context, of_scans))
        # A scan's neck and abdomen look like no chest, and are nothing to send again.
        seen = seen.join(scan_flags.filter(flag="beyond_lungs"), on="row", how="anti", maintain_order="left")
        seen = with_reasons(seen, modality, allow_laterals=context.thresholds(Limits).allow_laterals)
        flags = joined([flags, seen.drop_nulls("flag").select(FLAGS.names()), header_flags(seen)])

    finding = _finding(context, flags, modality)
    finding.evidence = exhibits(context, flags)
    finding = _with_scans(finding, of_scans)
    if modality != context.catalogue.modality:
        finding.status = worst([finding.status, "warn"])
        finding.advice.append(
            f"Run again with --modality {modality}: most of the chests are {_MODALITIES[modality]}, "
            f"but the other checks took the images for {_MODALITIES[context.catalogue.modality]}."
        )
    flags = joined([flags, scan_flags])
    finding.metrics |= {"flagged": _images(flags, "drop", "review"), "dropped": _images(flags, "drop")}
    return Answer(finding, [flags])


CHECK = Check(
    name="content",
    question="Does every image show a chest as it should?",
    trouble="many images are not usable as chest images",
    doubt="some images are unusable or doubtful",
    assess=assess,
    metrics=("flagged", "dropped", *METRICS),
    needs=(Content(), Stated(), *NEEDS),
    thresholds=Limits,
    screens=True,
)
