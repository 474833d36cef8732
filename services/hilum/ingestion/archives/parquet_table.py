"""The columns beside the images of a Parquet file, as the text of a `metadata.csv`."""

import json
import re
from typing import Any

import polars as pl

_SPLIT_IN_NAME = re.compile(
    r"(?:(?P<shard>[a-z]\w*?)-\d+-of-\d+.*|(?:.*[-_.])?(?P<word>train|test|val|valid|validation)(?:[-_.]\d+)?)\.parquet",
    re.IGNORECASE,
)
_NO_SPLIT = {"data", "part", "shard", "chunk"}
_BYTES_PER_NUMBER = 8
_UNLABELLED = -1
"""Hugging Face's class number for a row whose label is withheld."""


def split_in_name(name: str) -> str | None:
    """As in train-00000-of-00001.parquet, or test.parquet."""
    match = _SPLIT_IN_NAME.fullmatch(name)
    split = match and (match["shard"] or match["word"])
    return None if not split or split.lower() in _NO_SPLIT else split


def text_bytes(column: pl.Series) -> int:
    """About how long its text would be. A file may state one long value once, for a million rows."""
    if isinstance(column.dtype, pl.Struct):
        return sum(map(text_bytes, column.struct.unnest()))
    if isinstance(column.dtype, pl.List | pl.Array):
        return text_bytes(column.explode())
    if isinstance(column.dtype, pl.Categorical | pl.Enum):
        lengths = column.cat.len_bytes()
    elif column.dtype in (pl.String, pl.Binary):
        lengths = column.cast(pl.Binary).bin.size()
    else:
        return _BYTES_PER_NUMBER * len(column)
    return int(lengths.cast(pl.Int64).sum())


def class_names(metadata: dict[str, str]) -> dict[str, list[str]]:
    """By column, from what Hugging Face's `datasets` writes into the file."""
    features = json.loads(metadata.get("huggingface", "{}")).get("info", {}).get("features") or {}
    return {column: names for column, feature in features.items() if (names := _names_in(feature))}


def _names_in(feature: Any) -> list[str]:
    """A list of classes is written as [feature], or as {"feature": feature}."""
    if isinstance(feature, list) and feature:
        return _names_in(feature[0])
    if not isinstance(feature, dict):
        return []
    if feature.get("_type") == "ClassLabel":
        return [str(name) for name in feature.get("names") or []]
    return _names_in(feature.get("feature"))


def _plain_text(values: pl.Expr, names: list[str]) -> pl.Expr:
    text = values.cast(pl.String)
    if not names:
        return text
    return text.replace({str(number): name for number, name in enumerate(names)} | {str(_UNLABELLED): None})


def _holds_bytes(kind: Any) -> bool:
    if isinstance(kind, pl.Struct):
        return any(_holds_bytes(field.dtype) for field in kind.fields)
    return _holds_bytes(kind.inner) if isinstance(kind, pl.List | pl.Array) else kind == pl.Binary


def _text(name: str, kind: pl.DataType, names: list[str]) -> pl.Expr:
    column = pl.nth(0).alias(name)
    if isinstance(kind, pl.List | pl.Array) and not kind.inner.is_nested():
        items = column.cast(pl.List(kind.inner)).list.eval(_plain_text(pl.element(), names))
        return items.list.join("|")
    if kind.is_nested():
        return pl.struct(column).struct.json_encode()
    return _plain_text(column.dt.to_string() if kind == pl.Duration else column, names)


def as_text(table: pl.DataFrame, classes: dict[str, list[str]]) -> list[pl.Series]:
    """Lists are joined by |, as several findings are, and anything deeper becomes JSON."""
    return [
        column.to_frame().select(_text(column.name, column.dtype, classes.get(column.name, []))).to_series()
        for column in table
        if not _holds_bytes(column.dtype)
    ]
