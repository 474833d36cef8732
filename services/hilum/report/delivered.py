"""How the report of a site's delivery differs from that of a command."""

import re
from collections.abc import Mapping

from hilum.domain.report import Finding
from hilum.domain.specs import JOB_OPTIONS, DatasetOptions

_FLAG = re.compile(r"(?<![\w-])(?<!hilum train )--([a-z]+(?:-[a-z]+)*)(?: (paper|cxr|ct)\b)?")


def _as_setting(flag: re.Match[str]) -> str:
    name, value = flag[1].replace("-", "_"), flag[2]
    if name not in JOB_OPTIONS and name not in DatasetOptions.model_fields:
        return flag[0]
    return f"the site's setting '{name}: {value}'" if value else f"the site's setting '{name}'"


def as_site_settings(text: str) -> str:
    """Nobody types a command for a delivery, so advice names its site's settings in place of flags."""
    worded = _FLAG.sub(_as_setting, text)
    return re.sub(r"(^|\. )the site's setting", r"\1The site's setting", worded)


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
