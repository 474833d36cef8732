"""An audit's files in memory, and its tables as data frames."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from hilum.domain.errors import HilumError
from hilum.domain.images_csv import unguard

_WHOLE = ("frame", "duplicate_group", "patient", "series", "truth")
_FRACTIONS = ("weight", "shortcut_score", "label_score", "score")
_TRUTHS = ("keep", "called", "leaked")


@dataclass
class AuditFiles:
    """What an audit wrote beside its report. Two reports are equal whether or not they have these."""

    contents: Mapping[str, bytes] = field(default_factory=dict, compare=False, repr=False)

    def table(self, name: str) -> pl.DataFrame:
        if name not in self.contents:
            raise HilumError(f"this report has no {name}; if it was read from a file, look in the folder of its audit")
        table = pl.read_csv(io.BytesIO(self.contents[name]), infer_schema=False)
        table = table.with_columns(pl.col(pl.String).map_elements(unguard, pl.String))
        types: dict[str, pl.DataType] = dict.fromkeys(_WHOLE, pl.Int64())
        types |= dict.fromkeys(_FRACTIONS, pl.Float64())
        types |= {column: pl.Int64() for column in table.columns if column.startswith("finding:")}
        return table.with_columns(
            *(pl.col(column).cast(kind) for column, kind in types.items() if column in table.columns),
            *(pl.col(column) == "true" for column in _TRUTHS if column in table.columns),
        )
