"""An audit's tables, read for review and written again with people's decisions in them."""

from collections.abc import Callable

import polars as pl

from hilum.app.reviews.rulings import Reviewed
from hilum.domain.images_csv import unguard
from hilum.domain.shard import digest
from hilum.report.sheet import SHEET_FILE, requests_for, with_other_requests
from hilum.report.tables import as_csv

_PLACE = ["path", "frame"]
_STANDS = pl.col("ruling").is_null() | (pl.col("ruling") == "confirmed")


def _read(content: bytes) -> pl.DataFrame:
    """As text, so that what no review touches is written back as it was."""
    table = pl.read_csv(content, infer_schema=False)
    guarded = [column.name for column in table if column.str.starts_with("'").any()]
    return table.with_columns(pl.col(guarded).map_elements(unguard, pl.String), pl.col("frame").cast(pl.Int64))


def _columns(content: bytes) -> list[str]:
    return pl.read_csv(content, n_rows=0, infer_schema=False).columns


def read_tables(images_csv: bytes, flags_csv: bytes) -> tuple[pl.DataFrame, pl.DataFrame]:
    images = _read(images_csv).with_row_index("row")
    # A file that could not be read has no identity, so its path stands for one.
    by_path = pl.when(pl.col("image_id").is_null()).then("path").map_elements(digest, pl.String)
    images = images.with_columns(image=pl.coalesce("image_id", by_path))
    named = images.select("row", "image", *_PLACE).unique(_PLACE, keep="first")
    flags = _read(flags_csv).join(named, on=_PLACE, nulls_equal=True, maintain_order="left")
    return images, flags.drop("dataset", *_PLACE)


def _images_csv(reviewed: Reviewed, original: bytes) -> bytes:
    images = reviewed.images
    is_back = pl.col("keep") & (pl.col("weight") == "1.0")
    reason = pl.when(is_back).then(None).otherwise("reason")
    return as_csv(images.with_columns(reason=reason).select(_columns(original))).encode()


def _flags_csv(reviewed: Reviewed, original: bytes) -> bytes:
    flags = reviewed.flags.join(reviewed.images.select("row", "dataset", *_PLACE), on="row").sort("row", "flag")
    return as_csv(flags.select(*_columns(original), "ruling", reviewed_by="by")).encode()


def flags_for_export(reviewed: Reviewed) -> bytes:
    """Without those that were overruled. An export would look for the name that such a flag speaks of."""
    flags = reviewed.flags.filter(_STANDS).join(reviewed.images.select("row", "dataset", *_PLACE), on="row")
    return as_csv(flags.select(*_PLACE, "flag", "action", "dataset")).encode()


def _sheet(reviewed: Reviewed, original: bytes) -> bytes:
    """The hospital is not asked to mend what a reviewer found sound."""
    before = requests_for(reviewed.images, reviewed.flags.with_columns(action="audit_action"))
    after = requests_for(reviewed.images, reviewed.flags.filter(_STANDS))
    return with_other_requests(original, before, after).encode()


DECIDED_FILES: dict[str, Callable[[Reviewed, bytes], bytes]] = {
    "images.csv": _images_csv,
    "flags.csv": _flags_csv,
    SHEET_FILE: _sheet,
}
"""Each takes the file as the audit wrote it."""
