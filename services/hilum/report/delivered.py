"""How the report of a site's delivery differs from that of a command."""

import re
from collections.abc import Mapping

from hilum.domain.export import ExportSummary
from hilum.domain.report import Finding
from hilum.domain.specs import JOB_OPTIONS, DatasetOptions

_FLAG = re.compile(r"(?<![\w-])(?<!hilum train )--([a-z]+(?:-[a-z]+)*)(?: (paper|cxr|ct)\b)?")
_FOR_REVIEWERS = {
    "Edits to flags.csv": "Reviews",
    " unless images.csv gives another": "",
    "still marked 'review' in flags.csv": "a flag is still to be settled",
    "flags.csv drops it": "a flag drops it",
    "drop them in flags.csv": "confirm their flags",
    "give the rows of each 'duplicate_group' one label in images.csv": "relabel one copy of each",
    "--bits 16": "An export with 16 bits",
    "--bits 8": "8 bits",
}


def _as_setting(flag: re.Match[str]) -> str:
    name, value = flag[1].replace("-", "_"), flag[2]
    if name not in JOB_OPTIONS and name not in DatasetOptions.model_fields:
        return flag[0]
    return f"the site's setting '{name}: {value}'" if value else f"the site's setting '{name}'"


def as_site_settings(text: str) -> str:
    """Nobody types a command for a delivery, so advice names its site's settings in place of flags."""
    text = text.replace(" 'hilum export' and 'hilum train --cleaned' do that.", "")
    worded = _FLAG.sub(_as_setting, text)
    return re.sub(r"(^|\. )the site's setting", r"\1The site's setting", worded)


def for_reviewers(summary: ExportSummary, audit_folder: str) -> ExportSummary:
    """They edit no table and type no command, and have no use for the server's own folders."""

    def reworded(sentence: str) -> str:
        for old, new in _FOR_REVIEWERS.items():
            sentence = sentence.replace(old, new)
        return sentence.replace(f" in {audit_folder}", "")

    return summary.model_copy(
        update={"notes": list(map(reworded, summary.notes)), "warnings": list(map(reworded, summary.warnings))}
    )


def not_yet_compared(findings: Mapping[str, Finding]) -> dict[str, Finding]:
    """While an earlier delivery is unread, `leakage` cannot pass."""
    if "leakage" not in findings:
        return dict(findings)
    leakage = findings["leakage"]
    changes = {
        "status": "not_assessed" if leakage.status == "pass" else leakage.status,
        "summary": f"{leakage.summary} An earlier delivery is still to be read; Hilum then compares the two by itself.",
    }
    return {**findings, "leakage": leakage.model_copy(update=changes)}
