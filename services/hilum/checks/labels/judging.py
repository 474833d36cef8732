"""From one question's scores to its suspects and its status."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from hilum.checks.labels.scoring import SURROUNDINGS, Scored
from hilum.checks.shared.cohort import MIN_GROUPS
from hilum.domain.arrays import Array
from hilum.domain.catalogue import Target
from hilum.domain.policy import Share, Status, Thresholds
from hilum.stats.auc import auc_and_error, effective_size, wilson
from hilum.stats.label_noise import SUSPECT_ODDS, Doubt, against_weights

SUSPECT = 1
CONFLICT = 2
"""A `label_score` is at least this for a suspect, and for a copy whose labels differ."""

_LEAST_AUC = 0.7
_ERRORS_ABOVE_CHANCE = 4
"""Three, and a third more because out-of-fold scores share their training data."""
_LOG_ODDS_SCALE = 5
_MOST = 0.5


class Limits(Thresholds):
    suspect_labels_warn: Share = 0.01
    wrong_labels_pass: Share = 0.1


@dataclass(frozen=True)
class Judgement:
    target: Target
    status: Status = "not_assessed"
    reason: str | None = None
    """Why it is not assessed."""
    auc: float | None = None
    """Between cases and controls with like surroundings."""
    catches: float | None = None
    """The share of these images that would be suspects if their label were swapped."""
    rows: pl.DataFrame | None = None
    """Those that were ranked: `row`, `positive` and `label_score`."""


def _arrays(rows: pl.DataFrame) -> tuple[Array, Array, Array]:
    return rows["lungs"].to_numpy(), rows["positive"].to_numpy(), rows.select(SURROUNDINGS).to_numpy()


def _among_alike(auc: float | None) -> str:
    return f"AUC {auc:.2f} among images taken in the same way"


def _skill(counted: pl.DataFrame) -> tuple[float | None, str | None]:
    """The AUC between images with like surroundings, and why it is not enough to rank them, if it is not."""
    scores, positive, surroundings = _arrays(counted)
    weights = against_weights(surroundings, positive)
    groups = np.unique(counted["group"].to_numpy(), return_inverse=True)[1]
    sizes = [effective_size(np.bincount(groups, weights * side)) for side in (positive, ~positive)]
    if min(sizes) < MIN_GROUPS / 2:
        return None, "the images of different classes that were taken in the same way are too few to tell"
    auc, error = auc_and_error(scores, positive, weights, groups)
    if auc < _LEAST_AUC:
        return auc, f"the lungs do not predict the labels well enough to doubt any ({_among_alike(auc)})"
    if auc - _ERRORS_ABOVE_CHANCE * error < 0.5:
        return auc, f"the images are too few to tell whether the lungs predict the labels ({_among_alike(auc)})"
    return auc, None


def judge_suspects(limits: Limits, *, share: float, patients: float, catches: float) -> Status:
    """A pass needs so few suspects that, even with the wrong labels that go unnoticed, those are few."""
    low, high = wilson(share, patients)
    if low > limits.suspect_labels_warn:
        return "warn"
    return "pass" if high < limits.wrong_labels_pass * catches else "not_assessed"


def judge(scored: Scored, limits: Limits, *, only_cases: bool) -> Judgement:
    """With `only_cases`, the controls are a mixture of classes, and each is judged as a case of its own."""
    counted = scored.rows.filter("counted")
    auc, reason = _skill(counted)
    if reason:
        return Judgement(scored.target, reason=reason, auc=auc)
    doubt = Doubt(*_arrays(counted))
    scores, positive, surroundings = _arrays(scored.rows)
    rows = scored.rows.with_columns(
        suspect=doubt.is_suspect(scores, positive, surroundings),
        suspect_if_swapped=doubt.is_suspect(scores, ~positive, surroundings),
    )

    # Each answer counts alike, or the many controls of a rare finding would hide its wrong labels.
    shares, catches, sizes = [], [], []
    for answer in (True,) if only_cases else (True, False):
        own = rows.filter("counted", positive=answer)
        others = rows.filter("counted", positive=not answer)
        shares.append(own["suspect"].mean())
        catches.append(others["suspect_if_swapped"].mean())
        sizes.append(own["group"].n_unique())
    share, caught = np.mean(np.array([shares, catches]), axis=1).tolist()
    patients = len(sizes) ** 2 / sum(1 / size for size in sizes)
    status = judge_suspects(limits, share=share, patients=patients, catches=caught)

    # Most wrong labels go against a shortcut too. So where many are wrong, the strict order would bury too many.
    rows = rows.with_columns(log_odds=doubt.log_odds(scores, positive, surroundings, strict=status != "warn"))
    named = pl.col("suspect") & (status != "not_assessed")
    rank = 0.5 + ((pl.col("log_odds") - np.log(SUSPECT_ODDS)) / _LOG_ODDS_SCALE).arctan() / np.pi
    rows = rows.with_columns(label_score=(SUSPECT * named + rank.clip(0, 0.99999)).round(5))
    if only_cases:
        rows = rows.filter("positive")
    if status == "not_assessed":
        why = "the images are too few" if caught >= _MOST else "the images are too few, or the classes too similar,"
        reason = f"{why} to tell which labels are wrong ({_among_alike(auc)})"
    return Judgement(scored.target, status, reason, auc, caught, rows.select("row", "positive", "label_score"))
