"""The papers' analyses. They illustrate what the other checks decide, and can only warn."""

from collections.abc import Mapping

from hilum.domain.report import Finding

_OF_SHORTCUTS = ("occlusion", "histograms", "attention")
_MISSES = "This analysis misses the shortcut that Hilum found, so it does not clear the dataset."


def is_in_appendix(name: str, finding: Finding) -> bool:
    """`attention` is, unless it judges the user's own models."""
    return name in {*_OF_SHORTCUTS, "embeddings"} and not hasattr(finding, "models")


def main_and_appendix(findings: Mapping[str, Finding]) -> tuple[dict[str, Finding], dict[str, Finding]]:
    appendix = {name: finding for name, finding in findings.items() if is_in_appendix(name, finding)}
    return {name: finding for name, finding in findings.items() if name not in appendix}, appendix


def has_shortcut(findings: Mapping[str, Finding]) -> bool:
    return "shortcuts" in findings and findings["shortcuts"].status in {"fail", "warn"}


def without_refuted_passes(findings: Mapping[str, Finding]) -> dict[str, Finding]:
    """The findings, with no pass for an analysis that looks for shortcuts and misses the one that was found."""
    checked = dict(findings)
    for name, finding in findings.items():
        is_refuted = has_shortcut(findings) and name in _OF_SHORTCUTS and is_in_appendix(name, finding)
        if is_refuted and finding.status == "pass":
            summary = f"{_MISSES} {finding.summary}"
            checked[name] = finding.model_copy(update={"status": "not_assessed", "summary": summary})
    return checked
