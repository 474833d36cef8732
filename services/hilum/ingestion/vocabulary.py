"""The words that datasets use for controls, gaps and splits."""

import re
import unicodedata

from hilum.domain.splits import SPLIT_WORDS, SYNONYMS

_CONTROL = re.compile(
    r"(ct )?(normals?|controls?|healthy|negatives?|neg|no findings?|nofinding|none|no|false|0|benign"
    r"|non ?(covid( ?19)?|tb|tuberculosis|pneumonia|cancer)|(not|no|ohne|keine?|sans|senza|sem|sin) (?![ck]ontrast).+)"
)
_PLACEHOLDER = re.compile(
    r"to ?do|tb[dc]|unknown|unk|unlabell?ed|unspecified|undefined|pending|missing|not (known|available|labell?ed)"
    r"|not recorded|no label|#?n/?a|n\.a\.?|nan|null|<na>|#(ref|value|name|div/0)[!?]|\W+"
)
_SET = re.compile(r" ?(set|data|images|split)$")
_WHOLE_NUMBER = re.compile(
    r"(?:\+|(?P<minus>[-\u2212\u2013(]))?(?P<digits>\d+)(?:[.,]0+(?:e\+?0+)?|e\+0+)?(?:\)|(?P<trailing>-))?"
)


def fold(text: str) -> str:
    """One spelling for values that differ by case, spacing, a hyphen or underscore, a full stop, or how -1 is set."""
    if text.isascii() and text.isalnum():
        return text.lower()
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if number := _WHOLE_NUMBER.fullmatch(text):
        return ("-" if number["minus"] or number["trailing"] else "") + number["digits"]
    text = re.sub(r"(?<=\w\w)\.$", "", text)
    return re.sub(r"(?<=[^\W_])[ _-]+(?=[^\W_])", " ", text)


def is_control(name: str) -> bool:
    return bool(_CONTROL.fullmatch(fold(name)))


def is_placeholder(text: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(fold(text)))


def _without_set(text: str) -> str:
    return _SET.sub("", fold(text))


def split_name(text: str) -> str | None:
    """`train`, `val` or `test`, if the text means one of them."""
    return SPLIT_WORDS.get(_without_set(text))


def split_as_called(text: str) -> str | None:
    """As `split_name`, but a word such as 'dev' stays, since the dataset may have a 'val' too."""
    word = _without_set(text)
    return word if word in SYNONYMS and word in SPLIT_WORDS else SPLIT_WORDS.get(word)


def split_and_rest(name: str) -> tuple[str | None, str]:
    """The one split that a name such as 'north_train.zip' mentions, and what else it says: here 'north'."""
    stem = re.sub(r"\.(zip|csv|tsv|txt|xlsx|jsonl?|parquet)(\.gz)?$", "", name, flags=re.IGNORECASE)
    words = re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", stem).casefold())
    splits = {split_as_called(word) for word in words} - {None}
    rest = [word for word in words if not split_name(word) and word not in {"set", "data", "images", "split"}]
    return splits.pop() if len(splits) == 1 else None, " ".join(rest)
