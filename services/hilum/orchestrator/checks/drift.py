"""Does a delivery look like its site's earlier ones?"""

import numpy as np
import polars as pl
import scipy

from hilum.domain.arrays import Array
from hilum.domain.evidence import Bars, Evidence, Gallery, Grid, Strip
from hilum.domain.report import Finding
from hilum.domain.wording import count, listing, percent
from hilum.imaging.filters import detail_bands
from hilum.imaging.regions import WHOLE
from hilum.orchestrator import pictures
from hilum.orchestrator.checks.check import Check, Use, bar, with_interval
from hilum.orchestrator.cohort import MIN_GROUPS
from hilum.orchestrator.context import CannotAssessError, Context
from hilum.stats.balance import overlap_weights
from hilum.stats.design import Design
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


def _texture(picture: Array) -> Array:
    logs = np.log([band.mean() + 0.05 for band in detail_bands(picture)])
    return np.r_[logs, np.diff(logs)]


def _detectors(context: Context, rows: pl.DataFrame) -> dict[str, Detector]:
    images = context.workspace.pictures(rows["key"])
    return {
        "features": Detector(context.workspace.stacked(context.materials.drift_features)[WHOLE]),
        "tone": Detector(np.quantile(images[:, ::4, ::4], _LEVELS, axis=(1, 2)).T, (0.3,)),
        "texture": Detector(np.array(list(map(_texture, images))), (0.01,)),
    }


def _shifts(context: Context, rows: pl.DataFrame) -> list[dict[str, str | float]]:
    """For each trait, the value whose share moved most, if that is beyond chance. Each patient counts once."""
    people, shifts = rows.unique(["recent", "group"], keep="first", maintain_order=True), []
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
        if abs(now - before) > context.policy.drift_share_warn and scipy.stats.fisher_exact(table)[1] < level:
            shifts.append({"trait": trait, "value": value, "before": before, "now": now})
    return shifts


def _examples(context: Context, rows: pl.DataFrame, scores: Array) -> Gallery:
    ordered, strips = rows.with_columns(score=scores).sort("score"), []
    for label, side in (("Earlier", ordered.filter(~pl.col("recent"))), ("Now", ordered.filter("recent").reverse())):
        for picture in context.workspace.pictures(side["key"].head(_SHOWN)):
            strips.append(Strip(tiles=[pictures.tile(context.workspace, picture, label)]))
    return Gallery(title="The most typical of each", strips=strips)


def measure(context: Context) -> Finding:
    if context.materials.drift is None:
        raise CannotAssessError("there is no earlier delivery from this site")
    rows = context.workspace.table(context.materials.drift)
    recent, groups, ranks = (rows[column].to_numpy() for column in ("recent", "group", "rank"))
    if min(len(set(groups[side])) for side in (recent, ~recent)) < MIN_GROUPS:
        raise CannotAssessError(f"it needs {MIN_GROUPS} patients with new images, and as many earlier ones")
    # More disease is a shift of the classes, and must not also pass for one of the scanner.
    weights = overlap_weights(rows["label"].fill_null("").to_numpy().astype(str), recent, np.ones(len(recent)))
    design = Design.build(
        recent, np.ones(len(recent)), groups, ranks, context.options.seed, per_patient=context.manifest.modality == "ct"
    )
    design = design.weighted(weights) if design.weighted(weights).smaller_class >= MIN_GROUPS else design
    probe = Probe(_detectors(context, rows), design.targets(), design.folds)
    chance = design.chance(probe.scores)
    estimate, shifts = design.estimate(probe.scores[:, 0], chance), _shifts(context, rows)
    drifted = estimate.p_value < context.policy.false_alarm_rate / 2 and estimate.low > context.policy.drift_auc_warn
    changes = [
        f"the share of {s['trait']} '{s['value']}' went from {percent(float(s['before']))} to "
        f"{percent(float(s['now']))}"
        for s in shifts
    ]
    bars = [bar(_NAMES[name], design.estimate(scores, chance)) for name, scores in probe.detector_scores.items()]
    evidence: list[Evidence] = [
        Bars(title="What tells them apart", bars=[bar("Everything", estimate, "bad" if drifted else "main"), *bars])
    ]
    if shifts:
        cells: list[list[str | int | float | None]] = [
            [f"{s['trait']}: {s['value']}", s["before"], s["now"]] for s in shifts
        ]
        evidence.append(Grid(title="Shares that moved", columns=["Trait", "Earlier", "Now"], rows=cells))
    lists = {"shifts": shifts}
    return Finding(
        status="warn" if drifted or shifts else "pass",
        summary=f"A probe tells this delivery from {count(int((~recent).sum()), 'earlier image')} of its site with AUC "
        f"{with_interval(estimate)}" + f"; {listing(changes)}" * bool(changes) + ".",
        metrics={
            "auc": estimate.auc,
            "auc_low": estimate.low,
            "auc_high": estimate.high,
            "earlier_images": int((~recent).sum()),
        },
        advice=["Ask the site what changed: a scanner, a protocol, an export setting or its patients."]
        * bool(drifted or shifts),
        notes=[
            "Images that were delivered before are left out, and the classes are balanced where both sides have them."
        ],
        evidence=evidence + [_examples(context, rows, probe.scores[:, 0])] * drifted,
        **lists,  # type: ignore[arg-type]
    )


CHECK = Check(
    "drift",
    "Does it look like the site's earlier deliveries?",
    "the images differ from the site's earlier ones",
    measure,
    ("auc",),
    lists=("shifts",),
    needs=("duplicates",),
    uses=Use.COPIES | Use.HISTORY,
)
