"""The store as services see it: tables, arrays and the shards that they all read."""

import io
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np
import polars as pl
from pydantic import TypeAdapter, ValidationError

from hilum.domain.arrays import Array
from hilum.domain.errors import InputError
from hilum.domain.model import SEEN_FILE, Framing, Model
from hilum.domain.shard import MASK, NATIVE, PICTURE, digest, unpack_masks
from hilum.domain.steps import Blob, Table
from hilum.runtime.cache import ContentCache, RecordCache
from hilum.runtime.store import CacheLossError, Store, get_if_there

_SEEN = TypeAdapter(dict[str, list[str]])


class Workspace:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.picture_shards = RecordCache(store, "pictures", PICTURE)
        self.native_shards = RecordCache(store, "native", NATIVE)
        self.mask_shards = RecordCache(store, "masks", MASK)
        self.colour_previews = ContentCache(store, "colour-previews")
        """A 256 px JPEG of each picture that has coloured marks."""
        self.framed_shards = ContentCache(store, "framed")
        """Files at the size of a model's input, as .npy."""
        self._whole_table = lru_cache(maxsize=3)(self._read_table)

    def pictures(self, keys: Iterable[str]) -> Array:
        return self.picture_shards.get(keys)["pixels"]

    def masks(self, keys: Iterable[str]) -> Array:
        return unpack_masks(self.mask_shards.get(keys))

    def framed(self, keys: Iterable[str], framing: Framing) -> Array:
        return framing.pixels([np.load(io.BytesIO(npy)) for npy in self.framed_shards.get(framing.keys(keys))])

    def put_blob(self, content: bytes) -> Blob:
        blob = Blob(digest=digest(content))
        if get_if_there(self.store, f"cache/blobs/{blob.digest}") != content:
            self.store.put(f"cache/blobs/{blob.digest}", content)
        return blob

    def blob(self, blob: Blob) -> bytes:
        key = f"cache/blobs/{blob.digest}"
        content = self.store.get(key)
        if digest(content) != blob.digest:
            self.store.delete(key)
            raise CacheLossError(key)
        return content

    def put_table(self, table: pl.DataFrame) -> Table:
        buffer = io.BytesIO()
        table.rechunk().write_parquet(buffer)
        return Table(digest=self.put_blob(buffer.getvalue()).digest, stop=table.height)

    def table(self, table: Table) -> pl.DataFrame:
        return self._whole_table(table.digest).slice(table.start, len(table))

    def tables(self, parts: Sequence[Table]) -> pl.DataFrame:
        return pl.concat([self.table(part) for part in parts], rechunk=True)

    def put_arrays(self, arrays: Mapping[str, Array]) -> Blob:
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        return self.put_blob(buffer.getvalue())

    def arrays(self, blob: Blob) -> dict[str, Array]:
        with np.load(io.BytesIO(self.blob(blob))) as archive:
            return dict(archive)

    def stacked(self, blobs: Sequence[Blob], rows: int | None = None) -> dict[str, Array]:
        """The arrays of a mapped step, end to end; at least the first `rows` of them."""
        parts: list[dict[str, Array]] = []
        for blob in blobs:
            parts.append(self.arrays(blob))
            if rows is not None and sum(len(next(iter(part.values()))) for part in parts) >= rows:
                break
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def seen_by(self, model: Model) -> dict[str, list[str]]:
        """The pixel digests of the images that a model learnt from (`train`) and was chosen on (`val`)."""
        try:
            seen = _SEEN.validate_json(self.blob(model.seen)) if model.seen else {}
            return {role: seen.get(role, []) + seen.get(f"{role}_files", []) for role in ("train", "val")}
        except ValidationError:
            raise InputError(f"the model {model.name} has a damaged {SEEN_FILE}") from None

    def _read_table(self, name: str) -> pl.DataFrame:
        return pl.read_parquet(self.blob(Blob(digest=name)))
