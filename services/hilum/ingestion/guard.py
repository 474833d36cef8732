"""Tries files in a process that may die, since a decoder's native crash cannot be caught.

The pools of the standard library run the user's script again. loky's imports from the working directory, which may be a
delivery, and outlives a parent that is killed. So this starts its own child.
"""

import subprocess
import sys
import threading
from contextlib import suppress

from hilum.domain.errors import UnavailableError, UnreadableImageError
from hilum.imaging.decode import decode

CRASHES = "the file crashes or hangs its decoder"
_LENGTH_BYTES = 8
_PATIENCE_SECONDS = 300


class CrashGuard:
    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None

    def close(self) -> None:
        if self._child:
            self._child.kill()
            with suppress(BrokenPipeError):
                self._child.communicate()
            self._child = None

    def _survives(self, content: bytes) -> bool:
        command = [sys.executable, "-P", "-m", __name__]
        child = self._child = self._child or subprocess.Popen(  # noqa: S603
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        assert child.stdin and child.stdout  # noqa: S101
        timer = threading.Timer(_PATIENCE_SECONDS, child.kill)
        timer.start()
        try:
            with suppress(BrokenPipeError):
                child.stdin.write(len(content).to_bytes(_LENGTH_BYTES) + content)
                child.stdin.flush()
            answered = bool(child.stdout.read(1))
        finally:
            timer.cancel()
        if not answered:
            self.close()
        return answered

    def is_deadly(self, content: bytes) -> bool:
        """Only if it kills twice, and an empty file does not, so that no image is blamed for a full machine."""
        if self._survives(content):
            return False
        if not self._survives(b""):
            raise UnavailableError("a process for decoding cannot be started")
        return not self._survives(content)


def _serve() -> None:
    while length := sys.stdin.buffer.read(_LENGTH_BYTES):
        with suppress(UnreadableImageError):
            for _ in decode(sys.stdin.buffer.read(int.from_bytes(length))):
                pass
        sys.stdout.buffer.write(b".")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
