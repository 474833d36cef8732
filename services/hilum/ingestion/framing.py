"""Reads files again at the size that a model wants, since the 256 px pictures are not what it was trained on."""

import io
from collections.abc import Callable

import numpy as np
import polars as pl

from hilum.domain.errors import InputError, UnreadableImageError
from hilum.domain.model import Framing
from hilum.imaging.decode import decode
from hilum.imaging.framing import frame_picture
from hilum.ingestion.identity import FileName
from hilum.runtime.cache import ContentCache
from hilum.runtime.progress import report_progress


def frame_files(
    shards: ContentCache, rows: pl.DataFrame, framings: tuple[Framing, ...], read: Callable[[str, str], bytes]
) -> None:
    """`read` takes a dataset's name and a path."""
    unseen = set(shards.missing(name for framing in framings for name in framing.keys(rows["key"])))
    framed: dict[str, bytes] = {}
    for dataset, path, keys in rows.group_by("dataset", "path", maintain_order=True).agg("key").iter_rows():
        wanted = {key: [f for f in framings if f.keys([key])[0] in unseen] for key in keys}
        if not any(wanted.values()):
            continue
        report_progress()
        try:
            content = read(dataset, path)
            name = FileName.of(content)
            for frame, picture in enumerate(decode(content)):
                for framing in wanted.pop(key := name.key(frame), ()):
                    npy = io.BytesIO()
                    np.save(npy, frame_picture(picture, framing))
                    framed[framing.keys([key])[0]] = npy.getvalue()
        except UnreadableImageError:
            pass
        if wanted:
            raise InputError(f"a file of {dataset} changed while Hilum was reading it; run again")
    shards.put(framed)
