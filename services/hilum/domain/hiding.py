"""Puts stand-ins in place of the texts that an anonymous report may not print."""

import re
from collections.abc import Iterable

import polars as pl

from hilum.domain.catalogue import SPLIT_SEPARATOR
from hilum.domain.safe_words import is_known_safe

HIDDEN_NOTE = (
    "Names in brackets stand for text that could name a person. An audit that is not anonymous prints it, and "
    "images.csv has each image's label."
)


def stand_ins(kind: str, texts: Iterable[str]) -> dict[str, str]:
    """'[class 1]', '[class 2]' and so on, for the texts that are not known to be safe."""
    unsafe = [text for text in dict.fromkeys(texts) if not is_known_safe(text)]
    return {text: f"[{kind} {number}]" for number, text in enumerate(unsafe, 1)}


def stand_ins_for_splits(rows: pl.DataFrame) -> dict[str, str]:
    splits = rows["split"].drop_nulls().unique().str.split(SPLIT_SEPARATOR).explode().drop_nulls()
    return stand_ins("split", splits.sort())


class Hider:
    """Replaces whole words, in any case, since a sentence may start with one."""

    def __init__(self, replacements: dict[str, str]) -> None:
        longest_first = sorted(replacements, key=len, reverse=True)
        self._stand_ins = [replacements[text] for text in longest_first]
        choices = "|".join(f"({re.escape(text)})" for text in longest_first)
        self._pattern = re.compile(rf"(?<![^\W_])(?:{choices})(?![^\W_])", re.IGNORECASE)

    def __call__(self, text: str) -> str:
        if not self._stand_ins:
            return text
        return self._pattern.sub(lambda match: self._stand_ins[(match.lastindex or 1) - 1], text)
