"""Opens the store that the settings name."""

from hilum.domain.errors import InputError, UnavailableError
from hilum.engine import layout
from hilum.engine.checksums import ChecksummedStore
from hilum.engine.places import BucketPath, locate
from hilum.engine.settings import Settings
from hilum.engine.store import FolderStore, Store, get_if_there


def open_store(location: str, scratch_bytes: int = 0) -> Store:
    """`scratch_bytes` of this machine's disk may hold copies from a bucket."""
    place = locate(location)
    if isinstance(place, BucketPath):
        from hilum.engine.bucket_store import BucketStore

        opened: Store = BucketStore(place, scratch_bytes)
    elif "://" in location:
        raise InputError(f"HILUM_STORE must be a folder or s3://bucket/prefix, not {location}")
    else:
        opened = FolderStore(place.expanduser().absolute())
    if not (version := get_if_there(opened, layout.VERSION_KEY)):
        opened.put(layout.VERSION_KEY, layout.VERSION)
    elif version.strip() != layout.VERSION.strip():
        raise UnavailableError(f"the store {location} was written by a newer Hilum; upgrade, or set HILUM_STORE")
    return ChecksummedStore(opened)


def store_of(settings: Settings) -> Store:
    return open_store(settings.store, settings.scratch_megabytes * 2**20)
