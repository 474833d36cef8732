"""Tries files in a process that may die, since a decoder's native crash cannot be caught."""

import os
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from typing import Any

from hilum.domain.errors import UnavailableError, UnreadableImageError
from hilum.imaging.decode import decode

CRASHES = "the file crashes or hangs its decoder"
_PATIENCE_SECONDS = 300


def _silence() -> None:
    """A crash's message may quote the file."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _decode_all(content: bytes) -> None:
    with suppress(UnreadableImageError):
        for _ in decode(content):
            pass


class CrashGuard:
    def __init__(self) -> None:
        self._child: Any = None

    def close(self) -> None:
        if self._child:
            self._child.shutdown(kill_workers=True)
            self._child = None

    def _survives(self, content: bytes) -> bool:
        from loky import ProcessPoolExecutor  # the standard library's pools would run the user's script again

        self._child = self._child or ProcessPoolExecutor(1, initializer=_silence)
        try:
            self._child.submit(_decode_all, content).result(_PATIENCE_SECONDS)
        except (BrokenExecutor, TimeoutError, MemoryError):
            self.close()
            return False
        return True

    def is_deadly(self, content: bytes) -> bool:
        """Only if it kills twice, and an empty file does not, so that no image is blamed for a full machine."""
        if self._survives(content):
            return False
        if not self._survives(b""):
            raise UnavailableError("a process for decoding cannot be started")
        return not self._survives(content)
