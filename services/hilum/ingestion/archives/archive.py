"""What a source asks of a file that it reads as a folder."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from typing import IO, NamedTuple, Protocol

Opener = Callable[[], AbstractContextManager[IO[bytes]]]
"""Lends the archive's own file for a moment, so that a thousand archives need not hold a thousand open files."""

Admit = Callable[[int, int], None]
"""Is told of more files, and of more unpacked bytes, before they cost time or memory. It raises past a limit."""


class Sizes(NamedTuple):
    unpacked: int
    packed: int
    """The bytes that it takes where it is stored."""


class Archive(Protocol):
    def names(self) -> Collection[str]: ...

    def sizes(self, name: str) -> Sizes: ...

    def open(self, name: str) -> AbstractContextManager[IO[bytes]]: ...
