"""Does a delivery look like its site's earlier ones?"""

from typing import Any

import numpy as np
import polars as pl
import scipy

from hilum.checks.context import CannotAssessError, Context
from hilum.checks.contract import Answer, Check
from hilum.checks.needs import Audit, Plan, need
from hilum.checks.shared import pictures
from hilum.checks.shared.cohort import MIN_GROUPS, varied_first
from hilum.checks.shared.copies import copies
from hilum.checks.shared.figures import bar, with_interval
from hilum.checks.shared.samples import backbone
from hilum.classifier.measures import ViewFeatures
from hilum.domain.arrays import Array
from hilum.domain.evidence import Bars, Evidence, Gallery, Grid, Strip
from hilum.domain.hiding import stand_ins
from hilum.domain.policy import Auc, Share, Status, Thresholds
from hilum.domain.report import Finding
from hilum.domain.values import Table
from hilum.domain.wording import percent
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.imaging.filters import detail_bands
from hilum.imaging.regions import WHOLE
from hilum.ingestion.history import History, Wanted, with_history
from hilum.stats.auc import Estimate
from hilum.stats.balance import overlap_weights
from hilum.stats.design import Design
from hilum.stats.grouping import seeded_ranks
from hilum.stats.performance import difference, share
from hilum.stats.probe import Detector, Probe

_LEVELS = np.linspace(0.02, 0.98, 17)
_TRAITS = {
    "class": pl.col("label").fill_null("no label"),
    "format": pl.col("format"),
    "bit depth": pl.col("bits").cast(pl.String),
    "size": pl.format("about {} px", (2 ** pl.max_horizontal("width", "height").log(2).round()).cast(pl.Int64)),
}
_NAMES = {"features": "Shapes and patterns", "tone": "Tone", "texture": "Noise and sharpness"}
_SHOWN = 6
_MOST_OF_EACH = 300
_FEATURES = ViewFeatures(views=(WHOLE,))


class Limits(Thresholds):
    drift_auc_warn: Auc = 0.6
    drift_auc_pass: Auc = 0.65
    drift_share_warn: Share = 0.15


def _drawn(rows: pl.DataFrame, seed: int, *, recent: bool) -> pl.DataFrame:
    ranked = rows.with_columns(rank=seeded_ranks(rows["image_id"], seed))
    # A group's number means one patient only within its own delivery.
    person = pl.format("{}/{}/{}", pl.lit(recent), "dataset" if not recent else pl.lit(""), "group")
    return varied_first(ranked.with_columns(group=person, recent=recent)).head(_MOST_OF_EACH)


@step("orchestrator", "Recalling earlier images", pure=False)
def choose_drift_sample(workspace: Workspace, audit: Audit) -> Table | None:
    """Some of the delivery's new images, and some of its site's earlier ones. None if there are none of those."""
    context = Context(workspace, audit)

    def sample(history: History) -> pl.DataFrame | None:
        if not history.sections:
            return None
        distinct = history.all_rows().unique("pixel_digest", keep="first", maintain_order=True)
        return history.with_pictures(_drawn(distinct, context.options.seed, recent=False))

    earlier = with_history(workspace, Wanted(names=context.options.history, may_be_gone=True), sample)
    if earlier is None:
        return None
    recent = _drawn(context.usable.filter("keep"), context.options.seed, recent=True)
    columns = ("key", "picture", "label", "group", "rank", "format", "bits", "width", "height", "recent")
    rows = pl.concat([earlier.select(columns), recent.select(columns)])
    return workspace.put_table(rows.with_columns(pl.col("group").rank("dense").cast(pl.Int64)))


@need(backbone, copies)
async def drift_sample(plan: Plan) -> Table | None:
    sample = await plan.steps.run(choose_drift_sample(plan.audit()))
    return None if sample is None else await plan.measured(sample, _FEATURES, "Embedding images")


def _texture(picture: Array) -> Array:
    logs = np.log([band.mean() + 0.05 for band in detail_bands(picture)])
    return np.r_[logs, np.diff(logs)]


def _detectors(context: Context, rows: pl.DataFrame) -> dict[str, Detector]:
    images = context.workspace.pictures(rows["picture"])
    return {
        "features": Detector(_FEATURES.read(context.workspace, rows, WHOLE)),
        "tone": Detector(np.quantile(images[:, ::4, ::4], _LEVELS, axis=(1, 2)).T, (0.3,)),
        "texture": Detector(np.array(list(map(_texture, images))), (0.01,)),
    }


def _shifts(context: Context, rows: pl.DataFrame) -> list[dict[str, str | float]]:
    """For each trait, the value whose share moved most, if that is beyond chance. Each patient counts once."""
    people = rows.unique(["recent", "group"], keep="first", maintain_order=True)
    shifts = []
    recent = people["recent"].to_numpy()
    for trait, expression in _TRAITS.items():
        values = people.select(expression).to_series().to_numpy()
        moves = {
            value: ((values[~recent] == value).mean(), (values[recent] == value).mean())
            for value in sorted(set(values))
        }
        value = max(moves, key=lambda value: (round(abs(moves[value][1] - moves[value][0]), 9), moves[value][1]))
        table = [[(side & (values == value)).sum(), (side & (values != value)).sum()] for side in (recent, ~recent)]
        before, now = map(float, moves[value])
        level = context.policy.false_alarm_rate / 2 / len(_TRAITS) / len(moves)
        if (
            abs(now - before) > context.thresholds(Limits).drift_share_warn
            and scipy.stats.fisher_exact(table)[1] < level
        ):
            shifts.append({"trait": trait, "value": value, "before": before, "now": now})
    return shifts


def _largest_possible_shift(rows: pl.DataFrame) -> float:
    """The furthest that the 95% interval of any share's change reaches."""
    people = rows.unique(["recent", "group"], keep="first", maintain_order=True)
    recent, groups = people["recent"].to_numpy(), people["group"].to_numpy()
    reaches = []
    for expression in _TRAITS.values():
        values = people.select(expression).to_series().to_numpy()
        for value in set(values):
            now, before = (share(values[side] == value, groups[side]) for side in (recent, ~recent))
            change = difference(now, before)
            reaches.append(max(change.high, -change.low))
    return max(reaches)


def judge_drift(limits: Limits, auc: Estimate, significance: float, *, shifts: int, possible_shift: float) -> Status:
    """A pass needs intervals that rule out both a change in the pictures and a shift of any share."""
    if shifts or (auc.p_value < significance and auc.low > limits.drift_auc_warn):
        return "warn"
    is_steady = auc.high < limits.drift_auc_pass and possible_shift <= limits.drift_share_warn
    return "pass" if is_steady else "not_assessed"


def _summary(status: Status, auc: Estimate, shifts: list[dict[str, str | float]], now: int, earlier: int) -> str:
    openings = {
        "warn": "This delivery differs from the site's earlier ones.",
        "pass": "This delivery looks like the site's earlier ones.",
        "not_assessed": f"{now:,} new and {earlier:,} earlier images are too few to tell whether anything has changed.",
    }
    sentences = [openings[status]]
    for shift in shifts:
        before, after = percent(float(shift["before"])), percent(float(shift["now"]))
        sentences.append(f"The share of {shift['trait']} '{shift['value']}' went from {before} to {after}.")
    sentences.append(f"A probe tells new from earlier pictures with AUC {with_interval(auc)}; 0.5 is guessing.")
    return " ".join(sentences)


def _examples(context: Context, rows: pl.DataFrame, scores: Array) -> Gallery:
    ordered, strips = rows.with_columns(score=scores).sort("score"), []
    for label, side in (("Earlier", ordered.filter(~pl.col("recent"))), ("Now", ordered.filter("recent").reverse())):
        for address in side["picture"].head(_SHOWN):
            # The catalogue's own row knows where this delivery's images have identities.
            known = context.usable.filter(picture=address).head(1).to_dicts() or [{"picture": address}]
            picture = pictures.covered_grey(context.workspace, known[0])
            strips.append(Strip(tiles=[pictures.tile(context.workspace, picture, label)]))
    caption = f"{len(strips)} of the {rows.height:,} images that were compared."
    return Gallery(title="The most typical of each", caption=caption, strips=strips)


def assess(context: Context) -> Answer:
    rows = context.workspace.table(context.require(drift_sample, "there is no earlier delivery from this site"))
    recent, groups, ranks = (rows[column].to_numpy() for column in ("recent", "group", "rank"))
    if min(len(set(groups[side])) for side in (recent, ~recent)) < MIN_GROUPS:
        raise CannotAssessError(
            f"the images are too few to tell; it needs {MIN_GROUPS} patients with new images, and as many earlier ones"
        )
    # More disease is a shift of the classes, and must not also pass for one of the scanner.
    weights = overlap_weights(rows["label"].fill_null("").to_numpy().astype(str), recent, np.ones(len(recent)))
    design = Design.build(
        recent,
        np.ones(len(recent)),
        groups,
        ranks,
        context.options.seed,
        per_patient=context.catalogue.modality == "ct",
    )
    design = design.weighted(weights) if design.weighted(weights).smaller_class >= MIN_GROUPS else design
    probe = Probe(_detectors(context, rows), design.targets(), design.folds)
    chance = design.chance(probe.scores)
    estimate = design.estimate(probe.scores[:, 0], chance)
    shifts = _shifts(context, rows)
    limits, significance = context.thresholds(Limits), context.policy.false_alarm_rate / 2
    possible_shift = _largest_possible_shift(rows)
    status = judge_drift(limits, estimate, significance, shifts=len(shifts), possible_shift=possible_shift)
    drifted = judge_drift(limits, estimate, significance, shifts=0, possible_shift=0) == "warn"
    bars = [bar(_NAMES[name], design.estimate(scores, chance)) for name, scores in probe.detector_scores.items()]
    evidence: list[Evidence] = [
        Bars(title="What tells them apart", bars=[bar("Everything", estimate, "bad" if drifted else "main"), *bars])
    ]
    if shifts:
        moved: list[list[str | int | float | None]] = [
            [f"{s['trait']}: {s['value']}", s["before"], s["now"]] for s in shifts
        ]
        evidence.append(Grid(title="Shares that moved", columns=["Trait", "Earlier", "Now"], rows=moved))
    if drifted:
        evidence.append(_examples(context, rows, probe.scores[:, 0]))
    earlier = int((~recent).sum())
    lists: dict[str, Any] = {"shifts": shifts}
    finding = Finding(
        status=status,
        summary=_summary(status, estimate, shifts, int(recent.sum()), earlier),
        metrics={"auc": estimate.auc, "auc_low": estimate.low, "auc_high": estimate.high, "earlier_images": earlier},
        notes=[
            "Images that were delivered before are left out, and the classes are balanced where both sides have them."
        ],
        evidence=evidence,
        **lists,
    )
    if status == "warn":
        finding.advice.append("Ask the site what changed: a scanner, a protocol, an export setting or its patients.")
    # A collection does not say where its labels came from.
    earlier_labels = set(rows["label"].drop_nulls()) - set(context.rows["label"])
    return Answer(finding, stand_ins=stand_ins("earlier class", sorted(earlier_labels)))


CHECK = Check(
    "drift",
    "Does it look like the site's earlier deliveries?",
    "the images differ from the site's earlier ones",
    assess,
    ("auc",),
    lists=("shifts",),
    builds_on=("duplicates",),
    needs=(drift_sample,),
    thresholds=Limits,
    applies=lambda options: options.history,
)
