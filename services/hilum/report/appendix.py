"""The papers' analyses. They illustrate what the other checks decide, and can only warn."""

from collections.abc import Mapping

from hilum.domain.policy import Status
from hilum.domain.report import Finding

_OF_SHORTCUTS = ("occlusion", "histograms", "attention")
_MISSES = "This analysis misses the shortcut that Hilum found, so it does not clear the dataset."
_SEES_MORE = (
    "Hilum's own check found no shortcut. This analysis also sees what lies next to the lungs, which a disease can "
    "change."
)


def is_in_appendix(name: str, finding: Finding) -> bool:
    """`attention` is, unless it judges the user's own models."""
    return name in {*_OF_SHORTCUTS, "embeddings"} and not hasattr(finding, "models")


def main_and_appendix(findings: Mapping[str, Finding]) -> tuple[dict[str, Finding], dict[str, Finding]]:
    appendix = {name: finding for name, finding in findings.items() if is_in_appendix(name, finding)}
    return {name: finding for name, finding in findings.items() if name not in appendix}, appendix


def has_shortcut(findings: Mapping[str, Finding]) -> bool:
    return "shortcuts" in findings and findings["shortcuts"].status in {"fail", "warn"}


def _reconciled(finding: Finding, shortcuts: Status) -> Finding:
    if shortcuts in {"fail", "warn"} and finding.status == "pass":
        return finding.model_copy(update={"status": "not_assessed", "summary": f"{_MISSES} {finding.summary}"})
    if shortcuts in {"fail", "warn"}:  # `confounders` says what to do, and knows more
        return finding.model_copy(update={"advice": []})
    if shortcuts == "pass" and finding.status == "warn":
        return finding.model_copy(update={"summary": f"{finding.summary} {_SEES_MORE}"})
    return finding


def in_line_with_shortcuts(findings: Mapping[str, Finding]) -> dict[str, Finding]:
    """The findings, with a sentence wherever an analysis disagrees with `shortcuts`, and no pass that it refutes."""
    checked = dict(findings)
    for name, finding in findings.items():
        if "shortcuts" in findings and name in _OF_SHORTCUTS and is_in_appendix(name, finding):
            checked[name] = _reconciled(finding, findings["shortcuts"].status)
    return checked
