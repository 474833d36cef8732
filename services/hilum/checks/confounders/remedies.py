"""Tries each remedy: chosen on two folds of the sample, and measured on the other three."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from hilum.checks.needs import Plan, need
from hilum.checks.shared.cohort import COUNTED, HAS_LUNGS, MIN_GROUPS, accepted_columns, levels_of, lungs
from hilum.checks.shared.detectors import all_detectors, inside_detectors, outside_detectors
from hilum.checks.shared.outside import TRACE_SHOWS, OutsideFit, ProbeContext, trace_in_lungs
from hilum.checks.shared.samples import Sample, has_targets, in_sample, probe_inputs
from hilum.classifier.measures import OutsideLungs, ViewFeatures
from hilum.domain.arrays import Array
from hilum.domain.values import Table
from hilum.imaging.regions import EQUALISED
from hilum.stats.auc import Estimate, effective_size
from hilum.stats.balance import matched, overlap_weights
from hilum.stats.design import Design
from hilum.stats.probe import Detector, Probe

Kind = Literal["none", "weighting", "matching", "cropping", "normalising"]
_CHOOSING_FOLDS = 2
_WORKS, _NEVER_WORKS = 0.6, 0.7
_EQUALISED_VIEW = ViewFeatures(views=(EQUALISED,))


@need(probe_inputs, when=has_targets, seconds=in_sample(0.008))
async def equalised(plan: Plan) -> Table:
    """The sample, as it would be with its tone normalised."""
    cohort = plan[lungs]
    table = await plan.measured(cohort.sample, _EQUALISED_VIEW)
    return await plan.measured(table, OutsideLungs(region=cohort.outside, equalised=True))


@dataclass(frozen=True)
class Remedy:
    kind: Kind
    cause: str | None
    choosing: Estimate
    """The shortcut that is left, on the images that choose."""
    shortcut: Estimate
    everything: Estimate
    """What all detectors find in all that the remedy leaves; real disease counts here too."""
    weights: Array
    """For each row of the catalogue; NaN where the remedy has nothing to say."""

    ruled_out: bool = False

    @property
    def images(self) -> int:
        return int((self.weights > 0).sum())

    @property
    def effective_images(self) -> int:
        return round(effective_size(np.nan_to_num(self.weights)))

    @property
    def works(self) -> bool:
        """What is left is small, or no more than chance would show."""
        return not self.ruled_out and self.choosing.auc <= min(
            max(_WORKS, 0.5 + 2.5 * self.choosing.error), _NEVER_WORKS
        )


class RemedyTrial:
    def __init__(self, context: ProbeContext, fit: OutsideFit) -> None:
        self._context, self._fit = context, fit
        self._sample: Sample = context.viewed(fit.target)
        self._counted = context.rows.filter(COUNTED, pl.col(fit.target.column).is_not_null())

    def _spread(self, weights: Array) -> Array:
        everyone = np.full(self._context.rows.height, np.nan)
        everyone[self._counted["row"]] = weights / weights[weights > 0].mean() if weights.any() else 0
        return everyone

    def _balancing(self, levels: Array) -> dict[Kind, Array]:
        """Factors for each counted row. A level of '' is an image that belongs to no stratum."""
        context, rows = self._context, self._counted
        own, weights = levels[rows["row"]], rows["weight"].to_numpy()
        accepted = accepted_columns(context.catalogue, context.options)
        strata = np.char.add(own, levels_of(rows, accepted)) if accepted else own
        assessed = [target.positive for target in context.cohort.targets]
        classes = rows[self._fit.target.column].to_numpy()
        if len(assessed) > 2 and not context.catalogue.labelling.multi_label:
            classes = rows["label"].replace_strict(assessed, assessed, default=assessed[-1]).to_numpy().astype(str)
        units = np.arange(rows.height)
        if context.catalogue.modality == "ct":  # balance patients, as they are what is scored
            units = (
                pl.DataFrame([rows["group"], pl.Series("class", classes), pl.Series("stratum", strata)])
                .select(pl.struct(pl.all()).rank("dense"))
                .to_series()
                .to_numpy()
            )
        _, first, unit_of, sizes = np.unique(units, return_index=True, return_inverse=True, return_counts=True)
        chosen = matched(strata[first], classes[first], rows["rank"].to_numpy()[first])[unit_of]
        return {
            "weighting": overlap_weights(strata, classes, weights / sizes[unit_of]) * (own != ""),
            "matching": chosen * (own != "") * 1.0,
        }

    def _judge(
        self, kind: Kind, cause: str | None, design: Design, scores: tuple[Array, Array], weights: Array
    ) -> Remedy:
        choosing = design.weighted(design.folds < _CHOOSING_FOLDS)
        chance = self._fit.chance
        measuring = design.weighted(design.folds >= _CHOOSING_FOLDS)
        estimates = (
            choosing.estimate(scores[0], chance),
            measuring.estimate(scores[0], chance),
            measuring.estimate(scores[1], chance),
        )
        return Remedy(kind, cause, *estimates, self._spread(weights))

    def _refit(self, detectors: Mapping[str, Detector], *designs: Design) -> Array:
        targets = np.hstack([design.targets(permuted=False) for design in designs])
        return Probe(detectors, targets, self._sample.design.folds).scores.T

    def try_all(self, causes: Mapping[str, Array]) -> list[Remedy]:
        """`causes` gives a level for each row of the catalogue. The first remedy is to do nothing."""
        sample, cells = self._sample, self._context.outside_cells
        design, weights = sample.design, self._counted["weight"].to_numpy()
        positions = np.searchsorted(self._counted["row"], sample.rows["row"])
        trials: list[tuple[Kind, str | None, Design, Array]] = [("none", None, design, weights)]
        for cause, levels in causes.items():
            for kind, factors in self._balancing(levels).items():
                if (balanced := sample.unwaived_design.weighted(factors[positions])).smaller_class >= 2 * MIN_GROUPS:
                    trials.append((kind, cause, balanced, weights * factors))
        designs = [trial[2] for trial in trials]
        left = zip(
            self._refit(outside_detectors(sample.outside, cells), *designs),
            self._refit(all_detectors(sample, cells), *designs),
            strict=True,
        )
        remedies = [
            self._judge(kind, cause, tried, scores, kept)
            for (kind, cause, tried, kept), scores in zip(trials, left, strict=True)
        ]

        trace, correlation = trace_in_lungs(self._context, sample, self._fit)
        in_lungs = trace, self._refit(inside_detectors(sample), design)[0]
        cropping = self._judge(
            "cropping", None, design, in_lungs, weights * self._counted.select(HAS_LUNGS).to_series().to_numpy()
        )
        remedies.append(replace(cropping, ruled_out=correlation > TRACE_SHOWS))
        table = self._context.require(equalised)
        outside = outside_detectors(
            sample.read(OutsideLungs(region=self._context.cohort.outside, equalised=True), table), cells
        )
        whole = outside | {
            "whole": Detector(sample.read(_EQUALISED_VIEW, table)[EQUALISED]),
            "lung texture": inside_detectors(sample)["lung texture"],
        }
        remedies.append(
            self._judge(
                "normalising", None, design, (self._refit(outside, design)[0], self._refit(whole, design)[0]), weights
            )
        )
        return remedies


def recommend(remedies: list[Remedy]) -> Remedy | None:
    """The first that works. Balancing comes first because it also removes what no detector saw."""
    return next((remedy for remedy in remedies[1:] if remedy.works), None)
