"""The lines of a Parquet table."""

import io
from itertools import chain

import polars as pl

from hilum.ingestion.archives.parquet_layout import Layout
from hilum.ingestion.archives.parquet_table import as_text, class_names, text_bytes
from hilum.ingestion.tables import limits
from hilum.ingestion.tables.limits import Allowance, Line, check_shape, collect, table_error

_MAX_MEMORY = 2 * limits.MAX_TABLE_BYTES
"""Unpacked, a value takes 16 bytes beside its text."""


def _frame(name: str, content: bytes, allowance: Allowance) -> pl.DataFrame:
    groups = Layout(io.BytesIO(content)).row_groups()
    check_shape(name, sum(group.rows for group in groups), len(groups[0].unpacked_bytes) if groups else 0)
    if sum(sum(group.unpacked_bytes.values()) for group in groups) > _MAX_MEMORY:
        raise limits.too_much_text(name)
    table = pl.read_parquet(io.BytesIO(content))
    allowance.spend_bytes(name, sum(map(text_bytes, table)))
    classes = class_names(pl.read_parquet_metadata(io.BytesIO(content)))
    if any(len(word) > 200 for words in classes.values() for word in words):
        classes = {}  # a long name, once in each row, would outgrow the limit
    # A data frame with gaps holds whole numbers, such as identifiers, as floats.
    whole = [c.name for c in table if c.dtype.is_float() and (c.fill_nan(None) % 1 == 0).all()]
    table = pl.DataFrame([c.cast(pl.Int64, strict=False) if c.name in whole else c for c in table])
    return pl.DataFrame([column.fill_null("") for column in as_text(table, classes)])


def parquet_lines(name: str, content: bytes, allowance: Allowance) -> list[Line]:
    """The header, and then the rows."""
    try:
        table = _frame(name, content, allowance)
    except (
        pl.exceptions.PolarsError, pl.exceptions.PanicException,
        OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError,
    ) as error:  # fmt: skip
        problem = f"is a damaged Parquet file, or has more than the limit of {limits.MAX_COLUMNS:,} columns"
        raise table_error(name, problem) from error
    return collect(name, enumerate(chain([table.columns], table.iter_rows())))
