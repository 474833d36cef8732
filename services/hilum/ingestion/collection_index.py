"""The index beside a collection's parts, with which a search reads no picture but those of its candidates.

It is cut into sections of a few parts. Each has two objects: the fingerprints, which every search reads, and the
rows, which say where each PNG lies. Both follow from the parts, so one that is missing or damaged is built again.
"""

import io
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from hilum.domain.arrays import Array
from hilum.domain.shard import digest
from hilum.domain.values import Value
from hilum.engine.progress import report_progress
from hilum.engine.store import Store, get_if_there
from hilum.engine.workspace import Workspace
from hilum.ingestion.collection_parts import as_picture, cannot_compare, read_part, read_range
from hilum.ingestion.duplicates.fingerprint import LENGTH
from hilum.ingestion.measures import Fingerprint

PREFIX = "index-"
PARTS_PER_SECTION = 10
_FORMAT_VERSION = "1"
_FINGERPRINTS, _ROWS = ".fingerprints", ".rows"
_CHECKSUM_BYTES = 8


class Section(Value):
    folder: str
    parts: tuple[str, ...]


class Fingerprints(NamedTuple):
    """Of some remembered images. A section stores these arrays end to end."""

    pixels: Array
    """Each `pixel_digest`, as `numbered` gives it."""
    images: Array
    """Each `image_id`, likewise."""
    vectors: Array
    is_taken: Array

    @classmethod
    def parse(cls, content: memoryview) -> "Fingerprints":
        size = len(content) // (8 + 8 + 2 * LENGTH + 1)
        return cls(
            np.frombuffer(content, "<u8", size),
            np.frombuffer(content, "<u8", size, 8 * size),
            np.frombuffer(content, "<f2", size * LENGTH, 16 * size).reshape(size, LENGTH),
            np.frombuffer(content, np.bool_, size, len(content) - size),
        )


class Entries(NamedTuple):
    """What the index holds of one part."""

    rows: pl.DataFrame
    vectors: Array


def numbered(digests: Iterable[str]) -> Array:
    """The first 64 bits of each, which compare much faster than text does."""
    return np.frombuffer(bytes.fromhex("".join(text[:16] for text in digests)), "<u8")


def sections_of(folder: str, parts: tuple[str, ...]) -> list[Section]:
    starts = range(0, len(parts), PARTS_PER_SECTION)
    return [Section(folder=folder, parts=parts[start : start + PARTS_PER_SECTION]) for start in starts]


def entries_of(name: str, content: bytes, rows: pl.DataFrame, vectors: Array) -> Entries:
    """`content` is the part as it is stored."""
    pngs = rows["png"].to_list()
    placed = rows.drop("png").with_columns(
        pl.col("group").cast(pl.Int64),
        part=pl.lit(name),
        png_offset=pl.Series([content.index(png) for png in pngs], dtype=pl.Int64),
        png_length=pl.Series(map(len, pngs), dtype=pl.Int64),
        png_checksum=pl.Series(map(xxh3_64_intdigest, pngs), dtype=pl.UInt64),
    )
    return Entries(placed, vectors)


def read_picture(store: Store, row: dict[str, str | int]) -> Array:
    """Of a row of the index, with its collection's `folder`."""
    folder = str(row["folder"])
    png = read_range(store, folder, str(row["part"]), int(row["png_offset"]), int(row["png_length"]))
    if xxh3_64_intdigest(png) != row["png_checksum"]:
        raise cannot_compare(folder)
    return as_picture(png)


class Index:
    """Of any collection, for the fingerprint network that is installed."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._store = workspace.store
        self._kind = digest(_FORMAT_VERSION, str(Fingerprint.version), Fingerprint().made_with(workspace))

    def _name(self, section: Section, suffix: str) -> str:
        return f"{PREFIX}{digest(self._kind, *section.parts)}{suffix}"

    def names(self, sections: Iterable[Section]) -> set[str]:
        return {self._name(section, suffix) for section in sections for suffix in (_FINGERPRINTS, _ROWS)}

    def _read(self, section: Section, suffix: str) -> memoryview | None:
        name = self._name(section, suffix)
        stored = memoryview(get_if_there(self._store, f"{section.folder}/{name}") or b"")
        content = stored[_CHECKSUM_BYTES:]
        return content if stored[:_CHECKSUM_BYTES] == _checksum(name, content) else None

    def write(self, section: Section, entries: Sequence[Entries]) -> tuple[Fingerprints, pl.DataFrame]:
        rows = pl.concat([part.rows for part in entries], how="diagonal_relaxed")
        vectors = np.concatenate([part.vectors for part in entries]).astype("<f2")
        ids = numbered(rows["pixel_digest"]), numbered(rows["image_id"])
        fingerprints = Fingerprints(*ids, vectors, rows["is_taken"].to_numpy())
        table = io.BytesIO()
        rows.write_parquet(table)
        contents = {_ROWS: table.getvalue(), _FINGERPRINTS: b"".join(array.tobytes() for array in fingerprints)}
        for suffix, content in contents.items():
            name = self._name(section, suffix)
            self._store.put(f"{section.folder}/{name}", _checksum(name, content) + content)
        return fingerprints, rows

    def build(self, section: Section) -> tuple[Fingerprints, pl.DataFrame]:
        """From the pictures in its parts."""
        entries = []
        for name in section.parts:
            report_progress()
            rows, content = read_part(self._store, section.folder, name)
            records = Fingerprint().of_pictures(self._workspace, [as_picture(png) for png in rows["png"]])
            entries.append(entries_of(name, content, rows, records["vector"]))
        return self.write(section, entries)

    def fingerprints(self, section: Section) -> Fingerprints | None:
        """None if the section must be built."""
        content = self._read(section, _FINGERPRINTS)
        return None if content is None else Fingerprints.parse(content)

    def rows(self, section: Section) -> pl.DataFrame | None:
        """In the order of the fingerprints. None if the section must be built."""
        content = self._read(section, _ROWS)
        return None if content is None else pl.read_parquet(bytes(content))


def _checksum(name: str, content: bytes | memoryview) -> bytes:
    """It covers the name, so that no section passes for another."""
    return xxh3_64_digest(content, seed=xxh3_64_intdigest(name.encode()))
