"""Stands a keyed digest in for each patient identifier, since identifiers are only ever compared.

Without a key, a short record number could be recovered from `cache/` by trying them all. So the key lies outside it.
"""

import hmac
import re
import secrets

import polars as pl
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from hilum.domain.shard import digest
from hilum.engine import layout
from hilum.engine.store import Store


class Pseudonyms:
    """All steps of a job must use the same key, so the first one chooses it and passes on its `name`."""

    def __init__(self, store: Store, name: str | None = None) -> None:
        self.name = name or _choose_key(store)
        self._key = store.get(f"{layout.SECRETS}/{self.name}")

    def of(self, identifier: str | None) -> str | None:
        """Two digests: one that is the same for 'P-007' and 'p7', which may be one patient, and an exact one."""
        if not identifier:
            return None
        exact = " ".join(identifier.casefold().split())
        # A spreadsheet turns 0012 into 12, and a data frame with gaps turns it into 12.0.
        if number := re.fullmatch(r"(\d+)(\.0+)?", exact):
            exact = _without_zeros(number[1])
        loose = " ".join(map(_without_zeros, re.findall(r"[^\W\d_]+|\d+", exact)))
        return f"{digest(self._key, loose)}:{digest(self._key, exact)}"

    def encrypt(self, content: bytes) -> bytes:
        """For identifiers that a later step must spell out, to match them with a table's."""
        return self._cipher().encrypt(content, None)

    def decrypt(self, encrypted: bytes) -> bytes:
        return self._cipher().decrypt(encrypted, None)

    def _cipher(self) -> AESSIV:
        return AESSIV(hmac.digest(self._key, b"encryption", "sha512"))


def _without_zeros(part: str) -> str:
    return part.lstrip("0") or "0"


def alike(column: str) -> pl.Expr:
    """The part of a pseudonym that identifiers share when they differ only in spelling."""
    return pl.col(column).str.split(":").list.first()


def _choose_key(store: Store) -> str:
    """Two processes may each make one at once. Each gets its own name, so neither replaces the other's."""
    if names := store.names(layout.SECRETS):
        return min(names)
    name = secrets.token_hex(8)
    store.put(f"{layout.SECRETS}/{name}", secrets.token_bytes(32))
    return name
