"""Which rows of the catalogue are part of what was delivered, and so are screened for identities."""

from collections.abc import Sequence

import polars as pl

from hilum.domain.specs import Dataset
from hilum.ingestion.entries import NO_ROW
from hilum.ingestion.reading import is_table
from hilum.ingestion.tables.selecting import LEFT_OUT

SYSTEM_FILE = "a system or hidden file"


def is_delivered(datasets: Sequence[Dataset]) -> pl.Expr:
    """Not what `--where` or `--cleaned` leaves out, nor whatever else lies beside a table that is the dataset."""
    is_left_out = (pl.col("status") == "excluded") & pl.col("reason").is_in([LEFT_OUT, NO_ROW, "not kept"])
    of_tables = pl.col("dataset").is_in([dataset.name for dataset in datasets if is_table(dataset.location)])
    is_beside = of_tables & (pl.col("status") == "ignored") & ~pl.col("reason").str.starts_with("a DICOM")
    return ~(is_left_out | is_beside).fill_null(False)
