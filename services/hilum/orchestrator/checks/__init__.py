"""The checks, one file each. To add one, write its file and list it here."""

from hilum.domain.errors import InputError
from hilum.domain.options import AuditOptions
from hilum.domain.wording import listing
from hilum.orchestrator.checks import (
    attention,
    confounders,
    duplicates,
    embeddings,
    files,
    histograms,
    leakage,
    occlusion,
    segmentation,
    shortcuts,
)
from hilum.orchestrator.checks.check import Check

_IN_REPORT_ORDER = (
    shortcuts,
    confounders,
    leakage,
    duplicates,
    files,
    occlusion,
    histograms,
    attention,
    segmentation,
    embeddings,
)
CHECKS: dict[str, Check] = {module.CHECK.name: module.CHECK for module in _IN_REPORT_ORDER}


def select_checks(options: AuditOptions) -> list[Check]:
    """The named checks and whatever they need, or all of them."""
    for name in (*options.checks, *options.policy.required):
        if name not in CHECKS:
            raise InputError(f"there is no check named '{name}'; there are {listing(sorted(CHECKS))}")
    wanted = [*(options.checks or CHECKS), "files", *(["leakage"] if options.against else [])]
    for name in wanted:
        wanted += [need for need in CHECKS[name].needs if need not in wanted]
    return [check for check in CHECKS.values() if check.name in wanted]
