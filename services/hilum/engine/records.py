"""Reads the JSON records that lie outside the cache, and keeps track of those that cannot be read."""

import logging
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from hilum.domain.errors import UnreadableRecordError
from hilum.engine.store import ClosedObjectError, Store, get_if_there

Stored = TypeVar("Stored", bound=BaseModel)

_unreadable: dict[tuple[str, str], type[BaseModel]] = {}
"""Those that this process has met, by their store's location and their key."""


def unreadable(key: str) -> UnreadableRecordError:
    """A record's key is made of ids and digests, so it names nobody."""
    return UnreadableRecordError.naming_nobody(
        f"{key} in the store is damaged, was written by a newer Hilum, or may not be read by this user"
    )


def log_unreadable(key: str) -> None:
    logging.getLogger("hilum").error(str(unreadable(key)), extra={"fields": {"record": key}})


def read_record(store: Store, key: str, kind: type[Stored]) -> Stored | None:
    """None if there is none. One that cannot be read raises `UnreadableRecordError`, and is logged the first time."""
    try:
        content = get_if_there(store, key)
        record = None if content is None else kind.model_validate_json(content)
    except (ValidationError, ClosedObjectError):
        if (store.location, key) not in _unreadable:
            _unreadable[store.location, key] = kind
            log_unreadable(key)
        raise unreadable(key) from None
    _unreadable.pop((store.location, key), None)
    return record


def record_if_readable(store: Store, key: str, kind: type[Stored]) -> Stored | None:
    try:
        return read_record(store, key, kind)
    except UnreadableRecordError:
        return None


def unreadable_records() -> list[str]:
    return sorted(key for _, key in list(_unreadable))


def read_unreadable_again(store: Store) -> None:
    """Forgets those that have since been restored or deleted."""
    for (location, key), kind in list(_unreadable.items()):
        if location == store.location:
            record_if_readable(store, key, kind)
