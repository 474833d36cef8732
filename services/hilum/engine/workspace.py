"""What a step works with: the store's tables, arrays and pictures, the settings, and what its process has loaded."""

import io
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import polars as pl
from pydantic import TypeAdapter, ValidationError

from hilum.domain.arrays import SIDE, Array
from hilum.domain.catalogue import MEASURE_PREFIX, Catalogue, conforming
from hilum.domain.errors import InputError
from hilum.domain.model import SEEN_FILE, Model
from hilum.domain.shard import MASK_BYTES, digest
from hilum.domain.values import Blob, Table
from hilum.engine import layout
from hilum.engine.settings import Settings, load_settings
from hilum.engine.shards import read_values
from hilum.engine.store import CacheLossError, Store, get_if_there

Shared = TypeVar("Shared")
_SEEN = TypeAdapter(dict[str, list[str]])


class Workspace:
    """When `serving`, callers decide what runs, so nothing that they name is unpickled or downloaded."""

    def __init__(self, store: Store, settings: Settings | None = None, *, serving: bool = False) -> None:
        self.store = store
        self.settings = settings or load_settings()
        self.serving = serving
        self._whole_table = lru_cache(maxsize=3)(self._read_table)
        self._shared: dict[object, Any] = {}
        self._lock = threading.RLock()

    def shared(self, make: Callable[..., Shared], *arguments: str) -> Shared:
        """`make(self, *arguments)`, made once. For what is costly to load, such as a network."""
        with self._lock:
            if (make, arguments) not in self._shared:
                self._shared[make, arguments] = make(self, *arguments)
            return self._shared[make, arguments]

    def close(self) -> None:
        for shared in list(self._shared.values()):
            if hasattr(shared, "close"):
                shared.close()

    def pictures(self, addresses: Iterable[str]) -> Array:
        """256 px square and 8-bit."""
        return np.frombuffer(b"".join(read_values(self.store, addresses)), np.uint8).reshape(-1, SIDE, SIDE)

    def masks(self, addresses: Iterable[str]) -> Array:
        """A value may go on after its mask."""
        packed = b"".join(value[:MASK_BYTES] for value in read_values(self.store, addresses))
        return np.unpackbits(np.frombuffer(packed, np.uint8)).reshape(-1, SIDE, SIDE).view(np.bool_)

    def put_blob(self, content: bytes) -> Blob:
        blob = Blob(digest=digest(content))
        if get_if_there(self.store, f"{layout.BLOBS}/{blob.digest}") != content:
            self.store.put(f"{layout.BLOBS}/{blob.digest}", content)
        return blob

    def blob(self, blob: Blob) -> bytes:
        key = f"{layout.BLOBS}/{blob.digest}"
        content = self.store.get(key)
        if digest(content) != blob.digest:
            self.store.delete(key)
            raise CacheLossError(key)
        return content

    def put_table(self, table: pl.DataFrame) -> Table:
        buffer = io.BytesIO()
        table.rechunk().write_parquet(buffer)
        measured = tuple(column for column in table.columns if column.startswith(MEASURE_PREFIX))
        return Table(digest=self.put_blob(buffer.getvalue()).digest, stop=table.height, measured=measured)

    def put_catalogue(self, catalogue: Catalogue, rows: pl.DataFrame) -> Catalogue:
        """The catalogue, with these rows in place of its own."""
        return catalogue.model_copy(update={"table": self.put_table(conforming(rows))})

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

    def stacked(self, blobs: Sequence[Blob]) -> dict[str, Array]:
        """The arrays of a mapped step, end to end."""
        parts = list(map(self.arrays, blobs))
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
