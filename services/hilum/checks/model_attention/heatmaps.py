"""What a model's `attention` reports of its heatmaps. They illustrate, and decide nothing."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from hilum.checks.context import Context
from hilum.checks.model_attention import exhibits
from hilum.checks.model_attention.maps import Maps, agreement, open_maps
from hilum.checks.shared.false_discovery import rate_by_threshold
from hilum.checks.shared.held_out import ModelStudy
from hilum.domain.evidence import Evidence
from hilum.domain.heatmaps import MIN_MAPS, Method, select_methods
from hilum.domain.report import Metrics
from hilum.domain.wording import listing
from hilum.stats.performance import share


@dataclass(frozen=True)
class Drawn:
    study: ModelStudy
    maps: list[Maps]
    not_run: dict[Method, str]

    @classmethod
    def of(cls, context: Context, study: ModelStudy) -> "Drawn":
        maps, empty = open_maps(context, study)
        not_run = {}
        for method in select_methods(context.options.methods):
            if method in empty:
                not_run[method] = "every map was empty, and so invalid"
            elif all(each.method != method for each in maps):
                not_run[method] = method.obstacle(study.model) or f"--heatmap-budget is too small for {MIN_MAPS} maps"
        return cls(study, maps, not_run)

    @property
    def shown(self) -> Maps | None:
        """The first faithful method's; or else the first's, whose `faithful` says that they are no evidence."""
        return min(self.maps, key=lambda maps: not (maps.faithful and maps.rows.height >= MIN_MAPS), default=None)

    @property
    def figures(self) -> Metrics:
        return _figures(self.shown) if self.shown else {}


def _figures(maps: Maps) -> Metrics:
    outside = share(maps.outside_shares, maps.groups)
    return {
        "method": maps.method.name,
        "maps": maps.rows.height,
        "invalid_maps": maps.invalid,
        **dict(zip(("fdr", "fdr_low", "fdr_high"), maps.fdr, strict=True)),
        **dict(zip(("outside_share", "outside_share_low", "outside_share_high"), outside, strict=True)),
        "fdr_chance": maps.chance,
        "fdr_threshold": maps.threshold,
        "faithful": maps.faithful,
        "deletion_gain": float(np.mean(maps.gains)),
    }


def notes(context: Context, by_model: list[Drawn]) -> list[str]:
    lines = [
        "Heatmaps only illustrate: a coarse one can spill over the spine of a sound model. Each model's may cost "
        f"{context.options.heatmap_budget:,} evaluations (--heatmap-budget), and explain the class that it predicts."
    ]
    for drawn in by_model:
        for reason in dict.fromkeys(drawn.not_run.values()):
            titles = listing(method.title for method, why in drawn.not_run.items() if why == reason)
            lines.append(f"No {titles} for '{drawn.study.model.name}': {reason}.")
    return lines if by_model else []


def lists(by_model: list[Drawn]) -> dict[str, Any]:
    methods, agreements = [], []
    for drawn in by_model:
        model: dict[str, Any] = {"model": drawn.study.model.name}
        methods += [model | _figures(maps) | {"reason": None} for maps in drawn.maps]
        methods += [
            model | {"method": method.name, "maps": 0, "fdr": None, "reason": why}
            for method, why in drawn.not_run.items()
        ]
        agreements += [
            model | {"first": one.method.name, "second": other.method.name, "correlation": found[0], "images": found[1]}
            for one, other in combinations(drawn.maps, 2)
            if (found := agreement(one, other))
        ]
    return {"methods": methods, "agreement": agreements}


def evidence(context: Context, by_model: list[Drawn], worst: Drawn) -> list[Evidence]:
    shown, name = worst.shown, worst.study.model.name
    if shown is None:
        return []
    title = f"{name}, {shown.method.title}"
    return [
        exhibits.worst_images(context, worst.study, shown),
        *exhibits.side_by_side(context, worst.study, worst.maps),
        exhibits.by_method({drawn.study.model.name: drawn.maps for drawn in by_model}),
        rate_by_threshold(title, shown.support, shown.lungs, shown.groups, shown.threshold, shown.chance),
        *exhibits.agreements(name, worst.maps),
    ]
