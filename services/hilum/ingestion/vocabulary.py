"""The words that datasets use for controls, gaps and splits."""

import re
import unicodedata

_CONTROL = re.compile(
    r"(ct )?(normals?|controls?|healthy|negatives?|neg|no findings?|nofinding|none|no|false|0|benign"
    r"|non ?(covid( ?19)?|tb|tuberculosis|pneumonia|cancer)|(not|no) .+)"
)
_PLACEHOLDER = re.compile(
    r"to ?do|tb[dc]|unknown|unk|unlabell?ed|unspecified|undefined|pending|missing|not (known|available|labell?ed)"
    r"|not recorded|no label|#?n/?a|n\.a\.?|nan|null|<na>|#(ref|value|name|div/0)[!?]|\W+"
)
_WHOLE_NUMBER = re.compile(r"(?:\+|(?P<minus>[-\u2212\u2013(]))?(?P<digits>\d+)(?:[.,]0+)?(?:\)|(?P<trailing>-))?")
_SPLITS = {
    "train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "validate": "val",
    "dev": "val", "eval": "val", "test": "test", "testing": "test", "holdout": "test",
}  # fmt: skip


def fold(text: str) -> str:
    """One spelling for values that differ by case, spacing, a hyphen or underscore, a full stop, or how -1 is set."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if number := _WHOLE_NUMBER.fullmatch(text):
        return ("-" if number["minus"] or number["trailing"] else "") + number["digits"]
    text = re.sub(r"(?<=\w\w)\.$", "", text)
    return re.sub(r"(?<=[^\W_])[ _-]+(?=[^\W_])", " ", text)


def is_control(name: str) -> bool:
    return bool(_CONTROL.fullmatch(fold(name)))


def is_placeholder(text: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(fold(text)))


def split_name(text: str) -> str | None:
    """`train`, `val` or `test`, if the text means one of them."""
    return _SPLITS.get(re.sub(r" ?(set|data|images|split)$", "", fold(text)))
