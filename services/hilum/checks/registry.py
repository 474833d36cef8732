"""The list of checks, and which of them an audit runs."""

from importlib import import_module
from typing import Any

from pydantic import create_model

from hilum.checks.contract import Check
from hilum.checks.model_attention.check import CHECK as MODEL_ATTENTION
from hilum.checks.model_attention.check import CHECK_OF_SCORES
from hilum.domain.errors import InputError
from hilum.domain.policy import Policy
from hilum.domain.specs import AuditSpec
from hilum.domain.wording import listing

_IN_REPORT_ORDER = (
    "privacy.check",
    "content.check",
    "external.check",
    "performance.check",
    "shortcuts.check",
    "confounders.check",
    "leakage",
    "drift",
    "duplicates",
    "files",
    "labels.check",
    "occlusion",
    "histograms",
    "attention",
    "segmentation.check",
    "embeddings",
)
_LISTED: list[Check] = [import_module(f"hilum.checks.{module}").CHECK for module in _IN_REPORT_ORDER]
CHECKS = {check.name: check for check in _LISTED}

_THRESHOLDS: dict[str, Any] = {
    name: (field.annotation, field)
    for check in (*_LISTED, MODEL_ATTENTION)
    for name, field in check.thresholds.model_fields.items()
}
WholePolicy = create_model("WholePolicy", __base__=Policy, __cls_kwargs__={"extra": "forbid"}, **_THRESHOLDS)
"""With every check's thresholds, and nothing else."""


def checks_for(options: AuditSpec) -> dict[str, Check]:
    """Given a model or its scores, `attention` describes that instead of the probe, and comes first."""
    if not options.model and not options.predictions:
        return CHECKS
    attention = MODEL_ATTENTION if options.model else CHECK_OF_SCORES
    return {"attention": attention} | {name: check for name, check in CHECKS.items() if name != "attention"}


def select_checks(options: AuditSpec) -> list[Check]:
    """The named checks and those that they build on, or else all that apply."""
    checks = checks_for(options)
    for name in (*options.checks, *options.policy.required):
        if name not in checks:
            raise InputError(f"there is no check named '{name}'; there are {listing(sorted(checks))}")
    wanted = ["files", *(options.checks or (name for name, check in checks.items() if check.applies(options)))]
    if options.against or options.collections:
        wanted.append("leakage")
    for name in wanted:
        wanted += [other for other in checks[name].builds_on if other not in wanted]
    return [check for check in checks.values() if check.name in wanted]
