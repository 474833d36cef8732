"""Were the lungs found, and equally often in every class? Are the masks that the user gave these lungs?"""

from dataclasses import dataclass

import polars as pl
import scipy

from hilum.checks.context import Context
from hilum.checks.contract import Answer, Check
from hilum.checks.segmentation.given_masks import describe_given_masks
from hilum.checks.shared import pictures
from hilum.checks.shared.cohort import lungs
from hilum.checks.shared.figures import cells, partial, partial_classes
from hilum.domain.catalogue import Target
from hilum.domain.evidence import Gallery, Grid
from hilum.domain.flags import flag
from hilum.domain.policy import Share, Thresholds
from hilum.domain.report import Finding
from hilum.domain.wording import count, percent

FALSE_ALARM_SHARE = 0.1
_SHOWN = 12
_WORTH_SAYING = 0.05
_EXCLUDED = pl.col("mask_problem").is_not_null()


class Limits(Thresholds):
    valid_masks_warn: Share = 0.9


@dataclass(frozen=True)
class _Imbalance:
    shares: str
    is_significant: bool


def _imbalance(context: Context, target: Target) -> _Imbalance | None:
    """None if the classes lose images about equally. One image speaks for each patient.

    Exclusions that favour a class are a bias of their own.
    """
    rows = context.usable.drop_nulls(target.column).sort("rank").unique("group", keep="first")
    sides = [rows.filter(pl.col(target.column) == answer).select(_EXCLUDED).to_series() for answer in (1, 0)]
    table = [(int(side.sum()), int((~side).sum())) for side in sides]
    shares = [excluded / max(excluded + used, 1) for excluded, used in table]
    threshold = context.policy.significance(FALSE_ALARM_SHARE, len(context.catalogue.labelling.targets))
    if abs(shares[0] - shares[1]) < _WORTH_SAYING:
        return None
    cases = f"{percent(shares[0])} of the {target.positive} images"
    controls = f"{percent(shares[1])} of the {target.negative} images"
    has_repeats = rows.height < context.usable[target.column].count()
    opening = "Taking one image of each patient, they are" if has_repeats else "They are"
    return _Imbalance(f"{opening} {cases} but {controls}", scipy.stats.fisher_exact(table).pvalue < threshold)


def _judge(context: Context, *, excluded: int, has_too_many: bool) -> Finding:
    rows = context.usable.height
    imbalances = [_imbalance(context, target) for target in context.catalogue.labelling.targets]
    uneven = [each for each in imbalances if each]
    finding = Finding(status="pass", summary=f"{percent(1 - excluded / rows)} of the images have a valid lung mask.")
    if excluded:
        dropped = context.usable.filter(_EXCLUDED)["screened_out"].count()
        anyway = f"; {dropped:,} of those cannot be used anyway" if dropped else ""
        finding.summary += f" {count(excluded, 'is', 'are')} left out of the checks that need one{anyway}."
    if certain := [each for each in uneven if each.is_significant]:
        finding.summary += f" {certain[0].shares}."
    elif uneven:
        finding.summary += f" {uneven[0].shares}. Those are too few to tell whether that is chance."
    if has_too_many or certain:
        finding.status = "warn"
        finding.advice.append(
            "Look at the images left out. Remove other views with --where, and give masks for the rest with --masks."
        )
    elif uneven and all(imbalances):  # of several labels, a rare one does not decide
        finding.status = "not_assessed"
    return finding


def _overlays(context: Context, title: str, among: pl.DataFrame, most: int, listed_in: str = "") -> Gallery:
    rows = among.head(most)
    tiles = []
    for row, mask in zip(rows.iter_rows(named=True), context.workspace.masks(rows["mask"]), strict=True):
        colour = pictures.RED if row["mask_problem"] else pictures.TEAL
        drawn = pictures.outlined(pictures.original(context.workspace, row), mask, colour)
        # The screen knows better what a picture is: the segmenter takes a form for a CT slice.
        problem = row["mask_problem"] and (row["screened_out"] or row["mask_problem"])
        tiles.append(pictures.tile(context.workspace, drawn, problem or row["label"] or "", row))
    return Gallery(
        title=title, caption=partial(most, among.height, listed_in=listed_in), strips=pictures.one_by_one(tiles)
    )


def assess(context: Context) -> Answer:
    rows = context.usable.sort("rank", "row")
    excluded, valid = rows.filter(_EXCLUDED), rows.filter(~_EXCLUDED)
    share = valid.height / rows.height
    # A CT volume runs past the lungs at both ends, which is no fault.
    expected = (
        excluded.filter(pl.col("mask_problem").str.starts_with("no lung")).height
        if context.catalogue.modality == "ct"
        else 0
    )
    has_too_many = valid.height < context.thresholds(Limits).valid_masks_warn * max(rows.height - expected, 1)
    finding = _judge(context, excluded=excluded.height, has_too_many=has_too_many)
    finding.metrics = {"valid_share": share, "excluded": excluded.height}
    describe_given_masks(context, rows, finding)
    if valid.height:
        in_turn = valid.sort(pl.int_range(pl.len()).over("label"), maintain_order=True)
        finding.evidence.append(_overlays(context, "A random sample of the masks in use", in_turn, _SHOWN))
    if excluded.height:
        in_turn = excluded.sort(pl.int_range(pl.len()).over("mask_problem"), maintain_order=True)
        by_class = (
            rows.group_by(pl.col("label").fill_null("no label"))
            .agg(pl.len(), _EXCLUDED.sum())
            .sort("len", "label", descending=True)
        )
        reason = pl.coalesce("screened_out", "mask_problem")
        reasons = excluded.group_by(reason=reason).len().sort("len", "reason", descending=True)
        finding.evidence += [
            _overlays(context, "Images left out", in_turn, _SHOWN // 2, "flags.csv"),
            Grid(
                title="Left out, by class",
                caption=partial_classes(_SHOWN, by_class.height, multi_label=context.catalogue.labelling.multi_label),
                columns=["Class", "Images", "Left out", "Share"],
                rows=[[*row, percent(row[2] / row[1])] for row in by_class.head(_SHOWN).rows()],
            ),
            Grid(
                title="Left out, by reason",
                caption=partial(_SHOWN, reasons.height, "reasons", listed_in="flags.csv"),
                columns=["Reason", "Images"],
                rows=cells(reasons.head(_SHOWN)),
            ),
        ]
    return Answer(finding, [flag(excluded, "no_lung_mask", "note", detail=pl.col("mask_problem"))])


CHECK = Check(
    "segmentation",
    "Were the lungs found?",
    "some lung masks are missing or wrong",
    assess,
    ("valid_share",),
    builds_on=("duplicates",),
    needs=(lungs,),
    thresholds=Limits,
)
