"""The records that ingestion stores for each image, and other services read."""

import hashlib

import numpy as np

from hilum.domain.arrays import SIDE

IMAGES_PER_SHARD = 200
CELLS = 32
"""Measurements made before shrinking are kept on a grid this many cells square."""

TEXTURES = ("grain", "fine", "medium", "coarse", "block_edges", "block_middles", "flat")
TRACES = (*TEXTURES, "energy", "tint", "coloured")

LOCAL_SIDE = 16
MARKS = ("light_strokes", "dark_strokes", "white_strokes", "brightest", "darkest", "sharp_marks", "coloured")
LOCAL_MEASURES = (*MARKS, "level", "roughness")
"""What the detectors measure in each cell of a grid `LOCAL_SIDE` cells square."""

NATIVE = np.dtype([("traces", np.float16, (len(TRACES), CELLS, CELLS)), ("sample", np.uint8, (SIDE // 2, SIDE // 2))])
"""What shrinking erases. `sample` holds single pixels, so it keeps the gaps in a histogram."""

MASK_BYTES = SIDE * SIDE // 8


def digest(*parts: bytes | str) -> str:
    """The name of some content."""
    hasher = hashlib.sha256()
    for part in parts:
        content = part.encode() if isinstance(part, str) else part
        hasher.update(len(content).to_bytes(8, "little"))
        hasher.update(content)
    return hasher.hexdigest()[:32]
