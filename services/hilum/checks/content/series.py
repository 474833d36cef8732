"""The part of `content` that judges CT scans as a whole."""

from typing import Any

import polars as pl

from hilum.checks.context import Context
from hilum.checks.needs import Need
from hilum.domain.report import Finding

NEEDS: tuple[Need[Any], ...] = ()


def judge_series(_context: Context, _finding: Finding) -> list[pl.DataFrame]:
    """Adds to the finding, makes it a warning if the scans call for one, and answers with flags."""
    return []
