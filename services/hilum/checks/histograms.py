"""Catalá's histogram study: do grey levels alone tell the classes apart?"""

from dataclasses import dataclass

import numpy as np

from hilum.checks.context import Context
from hilum.checks.contract import Check
from hilum.checks.shared.cohort import lungs
from hilum.checks.shared.figures import bar, too_few, with_interval
from hilum.checks.shared.outside import ShortcutLimits, judge_shortcut
from hilum.checks.shared.samples import LungContext, Sample
from hilum.domain.arrays import Array
from hilum.domain.evidence import Bars, Chart, Charts, Series, Tone
from hilum.domain.policy import SEVERITY, Status
from hilum.domain.report import Finding
from hilum.stats.auc import Estimate
from hilum.stats.manifold import embed, jensen_shannon_distances
from hilum.stats.probe import Detector, probe_auc

FALSE_ALARM_SHARE = 0.15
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
    binned = context.workspace.pictures(sample.rows["picture"]) // (256 // _BINS)
    masks = context.workspace.masks(sample.rows["mask"])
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


def judge_background(limits: ShortcutLimits, background: Estimate, significance: float) -> Status:
    """As a shortcut is judged, but it can only warn."""
    status = judge_shortcut(limits, background, significance)
    return "warn" if status == "fail" else status


def _summary(status: Status, study: _Study) -> str:
    target = study.sample.target
    classes = f"{target.positive} from {target.negative} images"
    figure = f"AUC {with_interval(study.aucs['background'])}"
    if status == "warn":
        return f"The grey levels outside the lungs are enough to tell {classes}: {figure}."
    if status == "pass":
        return f"The grey levels outside the lungs do not tell {classes}: {figure}."
    question = f"whether the grey levels outside the lungs give {target.positive} away"
    return f"{too_few(study.sample.rows.height)} {question}: {figure}."


def assess(given: Context) -> Finding:
    context = LungContext(given.workspace, given.audit)
    studies = [_study(context, context.viewed(target)) for target in context.cohort.targets]
    significance = context.policy.significance(FALSE_ALARM_SHARE, len(studies))

    def status_of(study: _Study) -> Status:
        return judge_background(context.thresholds(ShortcutLimits), study.aucs["background"], significance)

    worst = min(studies, key=lambda study: (SEVERITY.index(status_of(study)), study.aucs["background"].p_value))
    status = status_of(worst)
    telling = status == "warn"
    return Finding(
        status=status,
        summary=_summary(status, worst),
        metrics={f"auc_{region}": estimate.auc for region, estimate in worst.aucs.items()},
        advice=["Ask the sender whether the classes were exposed, processed or exported differently."]
        if telling
        else [],
        notes=[f"This is the worst of the {len(studies)} labels that could be tested."] if len(studies) > 1 else [],
        evidence=[
            Bars(
                title="How well grey levels alone tell the classes apart",
                caption="AUC, with its 95% interval.",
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
    "the classes differ in brightness outside the lungs",
    assess,
    tuple(f"auc_{region}" for region in _REGIONS),
    builds_on=("segmentation",),
    needs=(lungs,),
)
