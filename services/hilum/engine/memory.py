"""Hands freed memory back to the system. Polars has its own allocator, and cannot reuse what Python has freed."""

import ctypes
import gc
import platform

_MANY_ROWS = 150_000
"""With fewer, collecting garbage is not worth its tenth of a second."""


def release_freed_memory() -> None:
    """Takes a few milliseconds."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def release_memory_of(rows: int) -> None:
    if rows >= _MANY_ROWS:
        gc.collect()  # also empties Python's lists of spare objects, of which one can hold a megabyte in place
        release_freed_memory()
