"""Builds zips and Parquet files."""

import io
import json
import zipfile

import polars as pl

from builders import encoded, film

IMAGES = [encoded(film(seed)[::4, ::4]) for seed in range(5)]
NAMES = ["e.png", "d.png", "c.png", "b.png", "a.png"]


def embedded(names=NAMES, images=IMAGES):
    rows = [{"bytes": content, "path": name} for content, name in zip(images, names, strict=True)]
    return pl.Series(rows, dtype=pl.Struct({"bytes": pl.Binary, "path": pl.String}))


def as_parquet(columns, features=None):
    buffer = io.BytesIO()
    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if features else None
    pl.DataFrame(columns).write_parquet(buffer, row_group_size=2, metadata=metadata)
    return buffer.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()
