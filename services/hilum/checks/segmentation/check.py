"""Were the lungs found, and equally often in every class? Are the masks that the user gave these lungs?"""

import polars as pl
import scipy

from hilum.checks.context import Context
from hilum.checks.contract import Answer, Check
from hilum.checks.segmentation.given_masks import describe_given_masks
from hilum.checks.shared import pictures
from hilum.checks.shared.cohort import lungs
from hilum.checks.shared.figures import cells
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


def _imbalance(context: Context, target: Target) -> str | None:
    """Exclusions that favour a class are a bias of their own. One image speaks for each patient."""
    rows = context.usable.drop_nulls(target.column).sort("rank").unique("group", keep="first")
    sides = [rows.filter(pl.col(target.column) == answer).select(_EXCLUDED).to_series() for answer in (1, 0)]
    table = [(int(side.sum()), int((~side).sum())) for side in sides]
    shares = [excluded / max(excluded + used, 1) for excluded, used in table]
    threshold = context.policy.significance(FALSE_ALARM_SHARE, len(context.catalogue.labelling.targets))
    if abs(shares[0] - shares[1]) < _WORTH_SAYING or scipy.stats.fisher_exact(table).pvalue >= threshold:
        return None
    return (
        f"{percent(shares[0])} of the {target.positive} images but {percent(shares[1])} of the {target.negative} images"
    )


def _overlays(context: Context, title: str, rows: pl.DataFrame) -> Gallery:
    tiles = []
    for row, mask in zip(rows.iter_rows(named=True), context.workspace.masks(rows["mask"]), strict=True):
        colour = pictures.RED if row["mask_problem"] else pictures.TEAL
        drawn = pictures.outlined(pictures.original(context.workspace, row), mask, colour)
        tiles.append(pictures.tile(context.workspace, drawn, row["mask_problem"] or row["label"] or "", row))
    return Gallery(title=title, strips=pictures.one_by_one(tiles))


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
    too_few = valid.height < context.thresholds(Limits).valid_masks_warn * max(rows.height - expected, 1)
    imbalance = next(
        filter(None, (_imbalance(context, target) for target in context.catalogue.labelling.targets)), None
    )
    summary = f"{percent(share)} of the images have a valid lung mask"
    if excluded.height:
        summary += f"; {count(excluded.height, 'is', 'are')} left out of the lung checks" + (
            f", unevenly: {imbalance}" if imbalance else ""
        )
    finding = Finding(
        status="warn" if too_few or imbalance else "pass",
        summary=f"{summary}.",
        metrics={"valid_share": share, "excluded": excluded.height},
    )
    if too_few or imbalance:
        finding.advice.append(
            "Look at the excluded images. Remove other views with --where, and give masks for the rest with --masks."
        )
    describe_given_masks(context, rows, finding)
    if valid.height:
        in_turn = valid.sort(pl.int_range(pl.len()).over("label"), maintain_order=True)
        finding.evidence.append(_overlays(context, "A random sample of the masks in use", in_turn.head(_SHOWN)))
    if excluded.height:
        in_turn = excluded.sort(pl.int_range(pl.len()).over("mask_problem"), maintain_order=True)
        by_class = (
            rows.group_by(pl.col("label").fill_null("no label"))
            .agg(pl.len(), _EXCLUDED.sum())
            .sort("len", "label", descending=True)
        )
        reasons = excluded.group_by("mask_problem").len().sort("len", "mask_problem", descending=True)
        finding.evidence += [
            _overlays(context, "Images left out", in_turn.head(_SHOWN // 2)),
            Grid(
                title="Left out, by class",
                columns=["Class", "Images", "Left out", "Share"],
                rows=[[*row, percent(row[2] / row[1])] for row in by_class.head(_SHOWN).rows()],
            ),
            Grid(title="Left out, by reason", columns=["Reason", "Images"], rows=cells(reasons)),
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
