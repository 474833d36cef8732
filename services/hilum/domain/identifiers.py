"""Tells a patient's identifier from what an anonymiser leaves in its place."""

import re

_WORD = (
    r"anonymi[sz](?:ed|er|e|ation)|anonymous|anonym[eo]?|anon|de.?identified|unknown|none|null|n/?a|removed|redacted"
    r"|no|patient|id"
)
_NO_IDENTIFIER = re.compile(rf"(?:{_WORD}|[\W_])*+|xxx+", re.IGNORECASE)


def identifies_no_one(text: str) -> bool:
    """Nothing but such words and punctuation. A number or a code beside them, as in ANON4810, tells people apart."""
    return bool(_NO_IDENTIFIER.fullmatch(text))
