"""How long an audit should take."""

from collections.abc import Sequence

from hilum.imaging.regions import CURVES
from hilum.ingestion.steps import Survey
from hilum.orchestrator.checks.check import MOST_FOR_EMBEDDINGS, Check, Use
from hilum.orchestrator.cohort import CURVE_SAMPLE, VIEW_SAMPLE

# Seconds on one core of an AMD EPYC. The older Xeon in docs/performance.md takes twice as long.
_PER_BYTE = 1e-7
_PER_IMAGE = {Use.COPIES: 0.012, Use.MASKS: 0.008, Use.PROBES: 0.012}
_PER_VIEW, _PER_GLANCE = 0.008, 0.004
_PER_TARGET = 20


def expected_seconds(survey: Survey, checks: Sequence[Check]) -> float:
    """On one core, with an empty store."""
    images, targets = len(survey.files), len(survey.labelling.targets)
    uses = {use for check in checks for use in check.uses if targets or use != Use.PROBES}
    seconds = images * (survey.typical_bytes * _PER_BYTE + sum(_PER_IMAGE.get(use, 0) for use in uses))
    if Use.EMBEDDINGS in uses and images <= MOST_FOR_EMBEDDINGS:
        seconds += images * _PER_GLANCE
    if Use.PROBES in uses:
        views = {view for check in checks for view in check.views}
        seconds += min(images, targets * VIEW_SAMPLE) * len(views) * _PER_VIEW + targets * _PER_TARGET
        seconds += (Use.OCCLUSION in uses) * min(images, targets * CURVE_SAMPLE) * len(CURVES) * _PER_VIEW
    return seconds
