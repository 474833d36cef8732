"""Stands a keyed digest in for each patient identifier, since identifiers are only ever compared.

Without a key, a short record number could be recovered from `cache/` by trying them all. So the key lies outside it.
"""

import secrets

from hilum.domain.shard import digest
from hilum.runtime.store import Store

_FOLDER = "secrets"


class Pseudonyms:
    """All steps of a job must use the same key, so the first one chooses it and passes on its `name`."""

    def __init__(self, store: Store, name: str | None = None) -> None:
        self.name = name or _choose_key(store)
        self._key = store.get(f"{_FOLDER}/{self.name}")

    def of(self, identifier: str | None) -> str | None:
        if not identifier:
            return None
        return digest(self._key, " ".join(identifier.casefold().split()))


def _choose_key(store: Store) -> str:
    """Two processes may each make one at once. Each gets its own name, so neither replaces the other's."""
    if names := store.names(_FOLDER):
        return min(names)
    name = secrets.token_hex(8)
    store.put(f"{_FOLDER}/{name}", secrets.token_bytes(32))
    return name
