"""The parts of a collection: Parquet tables of up to 200 images, each with its 256 px picture as a PNG."""

import io

import cv2
import numpy as np
import polars as pl

from hilum.domain.arrays import Array
from hilum.domain.errors import MissingObjectError, UnreadableRecordError
from hilum.domain.shard import digest
from hilum.engine.records import log_unreadable
from hilum.engine.store import Store

COLUMNS = ("path", "frame", "status", "key", "pixel_digest", "is_ct", "series", "slice_place", "label", "group")


class MissingPartError(MissingObjectError):
    """Its collection is damaged, has just been replaced, or has expired."""

    def __init__(self, folder: str) -> None:
        super().__init__(f"a part of {folder} is gone from the store", anonymous="something is gone from the store")
        self.folder = folder


def cannot_compare(folder: str) -> UnreadableRecordError:
    log_unreadable(folder)
    message = (
        f"the images remembered in {folder} of the store cannot be compared with: they are damaged, or were written "
        "by a newer Hilum; restore that folder from a backup, or delete it"
    )
    return UnreadableRecordError.naming_nobody(message)


def as_png(picture: Array) -> bytes:
    return cv2.imencode(".png", picture)[1].tobytes()


def as_picture(png: bytes) -> Array:
    return np.asarray(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE))


def write_part(store: Store, folder: str, rows: pl.DataFrame) -> tuple[str, bytes]:
    """Its name and its content. It is not compressed, so one PNG can be read out of it."""
    buffer = io.BytesIO()
    rows.write_parquet(buffer, compression="uncompressed")
    content = buffer.getvalue()
    name = f"{digest(content)}.parquet"
    store.put(f"{folder}/{name}", content)
    return name, content


def read_range(store: Store, folder: str, name: str, offset: int = 0, length: int = -1) -> bytes:
    try:
        return store.get(f"{folder}/{name}", offset, length)
    except MissingObjectError:
        raise MissingPartError(folder) from None


def read_part(store: Store, folder: str, name: str) -> tuple[pl.DataFrame, bytes]:
    """Its rows and its content. A part is named by its content."""
    content = read_range(store, folder, name)
    if name != f"{digest(content)}.parquet" or not {*COLUMNS, "png"} <= set(pl.read_parquet_schema(content)):
        raise cannot_compare(folder)
    rows = pl.read_parquet(content)
    # Release 1 wrote neither: its key was the id, and it took every image.
    image_id = pl.col("image_id" if "image_id" in rows.columns else "key")
    is_taken = pl.col("is_taken") if "is_taken" in rows.columns else pl.lit(value=True)
    return rows.with_columns(image_id=image_id, is_taken=is_taken), content
