"""The verdict in a sentence, and what it does not cover."""

from collections.abc import Mapping

from hilum.checks.registry import checks_for, select_checks
from hilum.domain import policy
from hilum.domain.policy import Verdict
from hilum.domain.report import Finding
from hilum.domain.specs import AuditSpec
from hilum.domain.wording import listing

_TROUBLES_NAMED = 2
_CAN_FAIL = ("privacy", "content", "performance", "shortcuts", "leakage", "duplicates", "confounders")
_GAPS_NAMED = 5


def _troubles(options: AuditSpec, verdict: Verdict, findings: Mapping[str, Finding]) -> str:
    checks = checks_for(options)
    troubled = [checks[name] for name, finding in findings.items() if finding.status == verdict][:_TROUBLES_NAMED]
    if verdict == "warn":
        return f"Usable with care: {', and '.join(check.doubt or check.trouble for check in troubled)}."
    subject = " or ".join(dict.fromkeys(check.subject for check in troubled))
    return f"Do not rely on this {subject} as it is: {', and '.join(check.trouble for check in troubled)}."


def _not_run(options: AuditSpec, findings: Mapping[str, Finding]) -> list[str]:
    """Those that `--checks` left out, and of them first those that can fail a dataset."""
    usual = [check.name for check in select_checks(options.model_copy(update={"checks": ()}))]
    return sorted((name for name in usual if name not in findings), key=lambda name: name not in _CAN_FAIL)


def _not_assessed(options: AuditSpec, findings: Mapping[str, Finding]) -> list[str]:
    """Of the checks that the verdict rests on. `confounders` has nothing to assess where there is no shortcut."""
    checks, gaps = checks_for(options), []
    for name, finding in findings.items():
        decides = (
            name in {"privacy", "content", "shortcuts", "leakage", *options.checks} or checks[name].subject == "model"
        )
        skipped = [each["finding"] for each in getattr(finding, "findings", []) if each["status"] == "not_assessed"]
        if decides and finding.status == "not_assessed":
            gaps.append(name)
        elif skipped:
            gaps.append(f"{name} for {listing(skipped, most=2)}")
    return gaps


def headline(options: AuditSpec, verdict: Verdict, findings: Mapping[str, Finding]) -> str:
    if verdict == "fail":
        return _troubles(options, verdict, findings)
    if verdict == "inconclusive":
        statuses = {name: finding.status for name, finding in findings.items()}
        unsettled = policy.unsettled(options.policy, statuses, options.checks)
        return f"This audit cannot vouch for the dataset: {listing(unsettled)} could not be assessed."
    gaps = []
    if not_assessed := _not_assessed(options, findings):
        gaps.append(f"Could not be assessed: {listing(not_assessed)}.")
    if not_run := _not_run(options, findings):
        gaps.append(f"Not checked: {listing(not_run, most=_GAPS_NAMED)}.")
    if verdict == "warn":
        return " ".join([_troubles(options, verdict, findings), *gaps])
    if gaps:
        return " ".join(["No fault was found, but this is not a full audit.", *gaps])
    return "The checks found nothing that would mislead a model."
