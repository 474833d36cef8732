"""Joins what the tables say with what decoding found."""

import polars as pl

from hilum.domain.catalogue import USABLE
from hilum.domain.reading_notes import UNKNOWN_UNITS
from hilum.domain.specs import Modality
from hilum.ingestion.patients import identify_patients

_FILE = ["dataset", "path"]


def _with_frames(listing: pl.DataFrame, frames: pl.DataFrame) -> pl.DataFrame:
    """An entry speaks of all frames of its file, unless it names one."""
    frames = frames.rename({"frame": "decoded_frame", "status": "decoded_status", "reason": "decoded_reason"})
    named = pl.col("frame").is_not_null() & (pl.col("decoded_frame").is_not_null().any().over(_FILE))
    wanted = listing.filter(USABLE).join(frames, on=_FILE).filter(~named | (pl.col("frame") == pl.col("decoded_frame")))
    decoded = wanted.unique([*_FILE, "decoded_frame"], keep="first", maintain_order=True).with_columns(
        frame="decoded_frame", status="decoded_status", reason=pl.coalesce("decoded_reason", "reason")
    )
    return pl.concat([decoded.drop("^decoded_.*$"), listing.filter(~USABLE)], how="diagonal").drop("masks")


def assemble(listing: pl.DataFrame, frames: pl.DataFrame) -> pl.DataFrame:
    rows = _with_frames(listing, frames).sort(
        pl.when(USABLE).then("image_id"), "dataset", "path", "frame", nulls_last=True
    )
    # Without their series, neighbouring slices of an export would pass for copies.
    listed = pl.col("dataset") + "/" + pl.col("listed_series")
    place = pl.when(listed.is_not_null()).then("path").otherwise("slice_place")
    rows = rows.with_columns(series=pl.coalesce(listed, "series"), slice_place=place).drop("listed_series")
    return identify_patients(rows.with_row_index("row").with_columns(screened_out=pl.lit(None, pl.String)))


def overrule_modality(rows: pl.DataFrame, stated: Modality | None) -> pl.DataFrame:
    """When hardly any image was judged to be what the user says, it is the judgement that is wrong."""
    agreeing = rows.filter(USABLE)["is_ct"] == (stated == "ct")
    return rows.with_columns(is_ct=stated == "ct") if stated and agreeing.sum() < 0.05 * len(agreeing) else rows


def as_exported(rows: pl.DataFrame, stated: Modality) -> pl.DataFrame:
    """A cropped film passes for a CT slice, and with 16 bits for one in unknown units. The export knows better."""
    return rows.with_columns(is_ct=stated == "ct", notes=pl.col("notes").replace(UNKNOWN_UNITS, None))


def prevailing_modality(rows: pl.DataFrame) -> Modality:
    is_ct = rows.filter(USABLE)["is_ct"]
    return "ct" if is_ct.sum() > len(is_ct) / 2 else "cxr"
