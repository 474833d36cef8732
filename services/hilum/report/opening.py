"""What the page opens with and the terminal ends with, from a report alone."""

from dataclasses import dataclass

from hilum.domain.report import Finding, Report
from hilum.report.appendix import has_shortcut, main_and_appendix
from hilum.report.headline import ALL_CLEAR, OF_THE_DELIVERY

_MOST_TROUBLES = 2
_AUC = "An AUC of 0.5 is guessing, and 1 is perfect."


@dataclass(frozen=True)
class Opening:
    tone: str
    """The status whose colour the whole message has."""
    decision_tone: str
    """The decision is green only if all else is, since a reader may stop at the first green word."""
    message: str
    reservations: str
    """The rest of the headline."""
    subject: str
    troubles: dict[str, Finding]
    remark: str
    """Explains their figures, and says how many are left out."""


def _is_missed(report: Report, name: str) -> bool:
    is_needed = name in report.policy.required or name == "performance"
    return is_needed and report.checks[name].status == "not_assessed"


def _severity(report: Report, name: str) -> int:
    """0 is the worst. What was missed comes before a warning, as it does in the verdict."""
    status = report.checks[name].status
    if name == "confounders" and status == "warn" and has_shortcut(report.checks):
        return _severity(report, "shortcuts")  # the cause of a shortcut belongs right after it
    return 0 if status == "fail" else 1 if _is_missed(report, name) else 2


def _troubles(report: Report) -> dict[str, Finding]:
    """The first is the reason for the verdict. Else the delivery's come last, since the decision speaks of them."""
    main, appendix = main_and_appendix(report.checks)
    names = [
        name
        for name, finding in (main | appendix).items()
        if finding.status in {"fail", "warn"} or _is_missed(report, name)
    ]
    names.sort(key=lambda name: (bool(report.decision) and name in OF_THE_DELIVERY, _severity(report, name)))
    if names:
        reason = min(names, key=lambda name: _severity(report, name))
        names.sort(key=lambda name: name != reason)
    return {name: report.checks[name] for name in names}


def _tone(report: Report) -> str:
    if report.decision == "send_back":
        return "fail"
    return "not_assessed" if report.verdict == "pass" and report.headline != ALL_CLEAR else report.verdict


def opening_of(report: Report) -> Opening:
    message, stop, reservations = report.headline.partition(". ")
    troubles = _troubles(report)
    shown = dict(list(troubles.items())[:_MOST_TROUBLES])
    said = " ".join(finding.summary for finding in shown.values())
    remarks = [_AUC] if "AUC" in said and "0.5 is guessing" not in said else []
    if len(shown) < len(troubles):
        remarks.append(f"These are {len(shown)} of {len(troubles)} concerns; the list of checks has all.")
    tone = _tone(report)
    return Opening(
        tone=tone,
        decision_tone=str(report.decision) if report.decision == "send_back" or tone == "pass" else "not_assessed",
        message=message + stop.strip(),
        reservations=reservations,
        subject="The model and its data" if "performance" in report.checks else "For training",
        troubles=shown,
        remark=" ".join(remarks),
    )
