"""Catalá's histogram study: do grey levels alone tell the classes apart?"""

from dataclasses import dataclass

import numpy as np

from hilum.domain.arrays import Array
from hilum.domain.evidence import Bars, Chart, Charts, Series, Tone
from hilum.domain.report import Finding
from hilum.orchestrator.checks.check import Check, bar, with_interval
from hilum.orchestrator.context import Context, Sample
from hilum.orchestrator.policy import significance
from hilum.stats.auc import Estimate
from hilum.stats.manifold import embed, jensen_shannon_distances
from hilum.stats.probe import Detector, probe_auc

_BINS = 64
_REGIONS = {"whole": "Whole image", "background": "Background", "lungs": "Lungs"}


@dataclass(frozen=True)
class _Study:
    sample: Sample
    shares: dict[str, Array]
    aucs: dict[str, Estimate]

    def sides(self) -> list[tuple[str, Array, Tone]]:
        target, positive = self.sample.target, self.sample.design.positive
        return [(target.negative, ~positive, "main"), (target.positive, positive, "second")]


def _study(context: Context, sample: Sample) -> _Study:
    binned, masks = (
        context.workspace.pictures(sample.rows["key"]) // (256 // _BINS),
        context.workspace.masks(sample.rows["mask_key"]),
    )
    whole = np.array([np.bincount(picture.ravel(), minlength=_BINS) for picture in binned])
    lungs = np.array([np.bincount(picture[mask], minlength=_BINS) for picture, mask in zip(binned, masks, strict=True)])
    shares = {
        region: counts / counts.sum(1, keepdims=True)
        for region, counts in zip(_REGIONS, (whole, whole - lungs, lungs), strict=True)
    }
    return _Study(
        sample,
        shares,
        {region: probe_auc({region: Detector(np.sqrt(values))}, sample.design) for region, values in shares.items()},
    )


def _mean_histograms(study: _Study, region: str) -> Chart:
    levels = ((np.arange(_BINS) + 0.5) * 256 / _BINS).tolist()
    lines = [
        Series(
            name=name, style="line", tone=tone, x=levels, y=(100 * study.shares[region][side].mean(0)).round(3).tolist()
        )
        for name, side, tone in study.sides()
    ]
    return Chart(title=_REGIONS[region], x_label="Grey level", y_label="% of pixels", series=lines)


def _manifold(study: _Study, region: str) -> Chart:
    plane = embed(jensen_shannon_distances(study.shares[region])).round(3)
    dots = [
        Series(name=name, style="dots", tone=tone, x=plane[side, 0].tolist(), y=plane[side, 1].tolist())
        for name, side, tone in study.sides()
    ]
    return Chart(title=_REGIONS[region], series=dots)


def measure(context: Context) -> Finding:
    studies = [_study(context, context.viewed(target)) for target in context.cohort.targets]
    worst = min(studies, key=lambda study: study.aucs["background"].p_value)
    background, target = worst.aucs["background"], worst.sample.target
    telling = background.p_value < significance(context.policy, "histograms", len(studies))
    return Finding(
        status="warn" if telling else "pass",
        summary=f"The background's grey levels {'alone tell' if telling else 'do not tell'} {target.positive} from "
        f"{target.negative} images: AUC {with_interval(background)}.",
        metrics={f"auc_{region}": estimate.auc for region, estimate in worst.aucs.items()},
        advice=["Ask whether the classes were exposed, processed or exported differently."] * telling,
        evidence=[
            Bars(
                title="What a histogram alone achieves",
                bars=[
                    bar(_REGIONS[r], e, "bad" if telling and r == "background" else "muted")
                    for r, e in worst.aucs.items()
                ],
            ),
            Charts(
                title="The average histogram of each class",
                charts=[_mean_histograms(worst, region) for region in _REGIONS],
            ),
            Charts(
                title="Every image, placed by its histogram",
                caption="Near dots have similar histograms (Jensen-Shannon distance, then MDS and PCA). In an "
                "unbiased dataset the colours mix in the background.",
                charts=[_manifold(worst, region) for region in _REGIONS],
            ),
        ],
    )


CHECK = Check(
    "histograms",
    "Do grey levels give the label away?",
    "the classes differ in background tone",
    measure,
    tuple(f"auc_{region}" for region in _REGIONS),
    needs=("segmentation",),
)
