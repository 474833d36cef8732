"""The orchestrator's own steps, and the materials that its checks read."""

from hilum.domain.manifest import Manifest, Target
from hilum.domain.options import AuditOptions
from hilum.domain.report import Finding
from hilum.domain.steps import Blob, Step, Table, Value
from hilum.ingestion.steps import PixelCosines
from hilum.stats.auc import Chance, Estimate


class Cohort(Value):
    """Which images the lung checks use."""

    manifest: Manifest
    """With each image's mask, and why it cannot be used."""
    scored: Table
    """All images with a valid mask; those that the outside probe is fitted on come first."""
    fitted: int
    sample: Table
    """The images whose views are probed."""
    outside: Blob
    targets: tuple[Target, ...]
    """Those that can be assessed."""
    skipped: dict[str, str]
    """Why each other target cannot."""


class OutsideFit(Value):
    """The probe of everything outside the lungs, for one target."""

    target: Target
    estimate: Estimate
    chance: Chance
    unadjusted: Estimate | None
    """Before accepted confounders were balanced out."""
    detectors: dict[str, Estimate]
    images: int
    scores: Blob
    """`scores`: one for each row of the cohort's `scored`."""


class Materials(Value):
    """References to all that has been computed. What no selected check uses stays empty."""

    options: AuditOptions
    manifest: Manifest
    pixel_cosines: PixelCosines | None = None
    embeddings: tuple[Blob, ...] = ()
    cohort: Cohort | None = None
    views: tuple[Blob, ...] = ()
    regions: dict[str, tuple[Blob, ...]] = {}
    fits: tuple[OutsideFit, ...] = ()
    explained: Table | None = None
    heatmaps: tuple[Blob, ...] = ()


class CohortRequest(Value):
    manifest: Manifest
    masks: tuple[Table, ...]
    options: AuditOptions


class FitRequest(Value):
    materials: Materials
    target: Target


class CheckRequest(Value):
    materials: Materials
    check: str


class Outcome(Value):
    finding: Finding
    columns: Table | None = None
    """`row`, and columns of `images.csv` that this check sets."""


class ReportRequest(Value):
    materials: Materials
    outcomes: dict[str, Outcome]


class Outputs(Value):
    """The files of an audit, by name."""

    files: dict[str, Blob]


USABLE_ROWS = Step("orchestrator", "usable_rows", Table, Table, "Reading images")
CHOOSE_COHORT = Step("orchestrator", "choose_cohort", CohortRequest, Cohort, "Finding the lungs")
FIT_OUTSIDE = Step("orchestrator", "fit_outside", FitRequest, OutsideFit, "Fitting probes")
CHOOSE_EXPLAINED = Step("orchestrator", "choose_explained", Materials, Table, "Drawing heatmaps")
RUN_CHECK = Step("orchestrator", "run_check", CheckRequest, Outcome, "Running checks")
WRITE_REPORT = Step("orchestrator", "write_report", ReportRequest, Outputs, "Writing the report")
