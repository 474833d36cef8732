"""Which labels look wrong?"""

from typing import Any

import polars as pl

from hilum.checks.context import CannotAssessError, Context
from hilum.checks.contract import Answer, Check
from hilum.checks.labels.judging import CONFLICT, SUSPECT, Judgement, Limits
from hilum.checks.labels.needs import Judged, has_several_classes, judged_labels
from hilum.checks.shared import pictures
from hilum.checks.shared.cohort import lungs
from hilum.checks.shared.copies import copies
from hilum.checks.shared.figures import partial
from hilum.checks.shared.outside import ProbeContext
from hilum.domain.catalogue import Target
from hilum.domain.evidence import Gallery, Grid
from hilum.domain.flags import flag
from hilum.domain.policy import lies_in_lungs
from hilum.domain.report import Finding
from hilum.domain.wording import count, percent, quoted

_SHOWN = 12
_CONFLICTS_SHOWN = 4
_DOUBTS = pl.Schema({"row": pl.UInt32(), "label_score": pl.Float64(), "detail": pl.String()})


def _skipped(context: Context, target: Target) -> Judgement:
    reason = context.require(lungs).skipped[target.positive]
    for name in (target.positive, target.negative):
        if not lies_in_lungs(context.policy, name):
            reason = f"'{name}' lies outside the lungs, and this check looks only at them"
    return Judgement(target, reason=reason)


def _likeliest_classes(context: Context, judged: list[Judged]) -> pl.DataFrame:
    """`row` and `looks_like`, for images whose lungs are claimed by a class that is not their own."""
    claims = [
        context.workspace.table(each.claims).with_columns(looks_like=pl.lit(each.target.positive)) for each in judged
    ]
    return pl.concat(claims).sort("lungs", "looks_like").unique("row", keep="last").drop("lungs")


def _described(context: Context, target: Target, rows: pl.DataFrame, likeliest: pl.DataFrame) -> pl.DataFrame:
    """The ranked rows, each with what would be said of it as a suspect."""
    case, control = target.positive, target.negative
    if has_several_classes(context):
        rows = rows.join(likeliest, on="row", how="left")
        look = pl.format("looks like '{}'", "looks_like").fill_null("does not look like it")
        detail = pl.lit(f"labelled '{case}', but ") + look
    else:
        if context.catalogue.labelling.multi_label:
            of_case = f"labelled '{case}', but does not look like it"
            of_control = f"not labelled '{case}', but looks like it"
        else:
            of_case = f"labelled '{case}', but looks like '{control}'"
            of_control = f"labelled '{control}', but looks like '{case}'"
        detail = pl.when("positive").then(pl.lit(of_case)).otherwise(pl.lit(of_control))
    return rows.select("row", "label_score", detail=detail).cast(_DOUBTS)


def _judge_pictures(context: ProbeContext) -> tuple[list[Judgement], pl.DataFrame]:
    """A judgement for each target, and each ranked image's strongest doubt."""
    found = context.require(judged_labels) if context.require(lungs).targets else []
    judged = {each.target: each.opened(context.workspace) for each in found}
    likeliest = _likeliest_classes(context, found) if found else pl.DataFrame()
    doubts = [
        _described(context, each.target, each.rows, likeliest) for each in judged.values() if each.rows is not None
    ]
    strongest = pl.concat([pl.DataFrame(schema=_DOUBTS), *doubts]).sort("label_score", "detail")
    judgements = [judged.get(target) or _skipped(context, target) for target in context.catalogue.labelling.targets]
    return judgements, strongest.unique("row", keep="last")


def _ranked(context: Context, doubts: pl.DataFrame) -> pl.DataFrame:
    """The labelled images, the most suspect first. Of copies that disagree, that is the one that looks wrong."""
    rows = context.usable.filter(pl.col("label").is_not_null(), pl.col("screened_out").is_null())
    rows = rows.join(doubts, on="row", how="left")
    conflict = pl.col("label_conflict")
    score = pl.col("label_score")
    rows = rows.with_columns(
        label_score=pl.when(conflict).then((CONFLICT + score.fill_null(0) / 2).round(5)).otherwise(score),
        detail=pl.when(conflict).then(pl.lit("a copy of this image has a different label")).otherwise("detail"),
    )
    return rows.sort("label_score", "row", descending=[True, False], nulls_last=True)


def _each_label(judgement: Judgement) -> dict[str, Any]:
    assessed = judgement.rows is not None and judgement.status != "not_assessed"
    rows = judgement.rows if assessed else None
    return {
        "label": judgement.target.positive,
        "status": judgement.status,
        "suspects": None if rows is None else rows.filter(pl.col("label_score") >= SUSPECT).height,
        "auc": judgement.auc,
        "catches": judgement.catches,
        "reason": judgement.reason,
    }


def _labels_table(by_label: list[dict[str, Any]]) -> Grid:
    rows = []
    for each in by_label:
        remark = each["reason"] or f"about {percent(round(each['catches'], 2))} of wrong labels would be noticed"
        rows.append([each["label"], each["status"].replace("_", " "), each["suspects"], each["auc"], remark])
    return Grid(title="Each label", columns=["Label", "Status", "Suspects", "AUC", ""], rows=rows)


def _gallery(context: Context, suspects: pl.DataFrame) -> Gallery:
    """One image of each patient, with room left for others than copies."""
    shown = suspects.unique("group", keep="first", maintain_order=True)
    conflicts = shown.filter("label_conflict")
    others = shown.filter(~pl.col("label_conflict"))
    shown = pl.concat([conflicts.head(max(_CONFLICTS_SHOWN, _SHOWN - others.height)), others]).head(_SHOWN)
    tiles = []
    for row in shown.iter_rows(named=True):
        words = f"labelled '{row['label']}', but a copy is not" if row["label_conflict"] else row["detail"]
        tiles.append(pictures.unmarked(context.workspace, row, words[0].upper() + words[1:]))
    part = partial(len(tiles), suspects.height, listed_in="flags.csv")
    return Gallery(
        title="The most suspect labels",
        caption=f"{part} What an image looks like is a program's guess, and no diagnosis.".strip(),
        strips=pictures.one_by_one(tiles),
    )


def _summary(judgements: list[Judgement], reviewed: pl.DataFrame, suspects: pl.DataFrame) -> str:
    conflicts = int(suspects["label_conflict"].sum())
    doubted = suspects.height - conflicts
    assessed = [each for each in judgements if each.status != "not_assessed"]
    sentences = []
    if conflicts:
        sentences.append(f"{count(conflicts, 'image has', 'images have')} a copy with a different label.")
    if not assessed:
        opening = "The other labels were not assessed" if conflicts else "Not assessed"
        # The reason of a label that could be probed says more than that of a rare one.
        telling = max(judgements, key=lambda each: each.auc or 0)
        return " ".join([*sentences, f"{opening}: {telling.reason}."])

    judged = pl.concat([each.rows["row"] for each in assessed if each.rows is not None])
    images = reviewed.filter(pl.col("row").is_in(judged.implode()), ~pl.col("label_conflict")).height
    among = f"Of {count(images, 'other image' if conflicts else 'image')}"
    found = f"{among}, {count(doubted, 'does not look like its label', 'do not look like their label')}"
    if troubled := [each.target.positive for each in assessed if each.status == "warn"]:
        which = f" for {quoted(troubled, most=3)}" if len(judgements) > 1 else ""
        sentences.append(f"{found}. That is more than correct labels would give{which}.")
    elif doubted:
        sentences.append(f"{found}. So few are usual even when the labels are correct.")
    else:
        sentences.append(f"{among}, none clearly contradicts its label.")
    if unassessed := [each.target.positive for each in judgements if each.status == "not_assessed"]:
        sentences.append(f"Not assessed: {quoted(unassessed, most=3)}.")
    return " ".join(sentences)


def _advice(suspects: pl.DataFrame) -> list[str]:
    advice = []
    if suspects["label_conflict"].any():
        advice.append("Ask the sender which label is right for the copies that disagree.")
    if not suspects["label_conflict"].all():
        advice.append(
            "Have a radiologist read the images that flags.csv marks 'suspect_label'; 'label_score' in images.csv "
            "gives the order. Do not drop or relabel them unread: many will be hard cases with the right label."
        )
    return advice


def _notes(context: Context, judgements: list[Judgement], ranked: pl.DataFrame) -> list[str]:
    if all(each.rows is None for each in judgements):
        return []
    notes = [
        "Each image's lungs are compared with those of images that have its label and were taken in the same way. "
        "So an unusual view or scanner is less often taken for a wrong label. A mistake made throughout cannot be seen."
    ]
    catches = [each.catches for each in judgements if each.status != "not_assessed" and each.catches is not None]
    if not catches:
        notes.append("'label_score' in images.csv still puts the least typical images first, but none is a suspect.")
    elif len(judgements) == 1:
        notes.append(
            f"If labels were swapped at random, this check would find about {percent(round(catches[0], 2))} of them. "
            "More would lie near the top of 'label_score' in images.csv."
        )
    if unscored := ranked["label_score"].null_count():
        notes.append(
            f"{count(unscored, 'labelled image has', 'labelled images have')} no 'label_score', because the lungs "
            "were not found or the label could not be assessed."
        )
    if context.catalogue.modality == "ct":
        notes.append("A patient's slices with one label are judged together.")
    return notes


def assess(given: Context) -> Answer:
    context = ProbeContext(given.workspace, given.audit)
    try:
        context.require_classes()
    except CannotAssessError as error:
        return Answer(error.finding, columns=pl.DataFrame(schema=_DOUBTS).drop("detail"))
    judgements, doubts = _judge_pictures(context)
    ranked = _ranked(context, doubts)
    # A dropped copy needs no review, unless its label may be the right one.
    reviewed = ranked.drop_nulls("label_score").filter(pl.col("keep") | pl.col("label_conflict"))
    suspects = reviewed.filter(pl.col("label_score") >= SUSPECT)
    conflicts = int(suspects["label_conflict"].sum())

    statuses = {each.status for each in judgements}
    lists: dict[str, Any] = {"by_label": list(map(_each_label, judgements))}
    finding = Finding(
        status="warn" if conflicts or "warn" in statuses else "pass" if "pass" in statuses else "not_assessed",
        summary=_summary(judgements, reviewed, suspects),
        metrics={"conflicting_copies": conflicts, "scored": ranked["label_score"].count()},
        advice=_advice(suspects),
        notes=_notes(context, judgements, ranked),
        **lists,
    )
    if finding.status != "not_assessed":
        finding.metrics["suspects"] = suspects.height
    if suspects.height:
        finding.evidence.append(_gallery(context, suspects))
    if len(judgements) > 1:
        finding.evidence.append(_labels_table(lists["by_label"]))
    flags = flag(suspects, "suspect_label", "review", detail=pl.col("detail"), score=pl.col("label_score"))
    return Answer(finding, [flags], ranked.select("row", "label_score"))


CHECK = Check(
    "labels",
    "Which labels look wrong?",
    "some labels look wrong",
    assess,
    ("suspects", "conflicting_copies", "scored"),
    lists=("by_label",),
    needs=(copies, lungs, judged_labels),
    thresholds=Limits,
)
