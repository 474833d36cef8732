"""The names of an image: two that last, and one for the cache.

Collections and models store the lasting ones, and splits and folds are drawn from `image_id`. Never change them.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from xxhash import xxh3_128_digest

from hilum.domain.arrays import Array
from hilum.domain.catalogue import USABLE
from hilum.domain.shard import digest

DECODER_VERSION = "8"
"""Part of every cache key: raise it when a file would decode to other pixels, traces or facts."""

_FILE_PREFIX = "4"
"""With it, an `image_id` is what release 1 stored as the image's key."""


class FileName(NamedTuple):
    """From the file's bytes alone."""

    text: str

    @classmethod
    def of(cls, content: bytes) -> "FileName":
        return cls(digest(_FILE_PREFIX, content))

    def image_id(self, frame: int) -> str:
        return digest(self.text, str(frame))

    def key(self, frame: int) -> str:
        """Names the picture, and all that is computed from it, in the cache."""
        return digest(DECODER_VERSION, self.image_id(frame))


def pixel_digest(levels: Array) -> str:
    """The same for a picture in any lossless format. SHA-256 of every pixel would cost half a decoding."""
    return digest(str(levels.shape[1]), xxh3_128_digest(np.ascontiguousarray(levels).data))


def as_decoded_now(references: pl.DataFrame, images: pl.DataFrame) -> pl.DataFrame:
    """Gives a remembered image the `pixel_digest` of the same file among `images`, which may now decode otherwise."""
    own = images.filter(USABLE).unique("image_id")
    now = pl.col("image_id").replace_strict(own["image_id"], own["pixel_digest"], default=None, return_dtype=pl.String)
    return references.with_columns(pixel_digest=pl.coalesce(now, "pixel_digest"))
