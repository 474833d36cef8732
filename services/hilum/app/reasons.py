"""An error's two wordings, fit to be stored and sent."""

from collections.abc import Callable

from hilum.domain.errors import HilumError, explanation

_LONGEST_BYTES = 2000
"""gRPC may triple a message's bytes, and its clients accept 8 KiB."""


def clipped(text: str, most_bytes: int = _LONGEST_BYTES) -> str:
    """Also makes it valid UTF-8, which a file's name need not be."""
    return text[:most_bytes].encode(errors="replace")[:most_bytes].decode(errors="ignore")


def full_reason(error: BaseException, reword: Callable[[str], str] = str) -> str:
    """For a caller. It may name a patient."""
    return clipped(reword(explanation(error)))


def anonymous_reason(error: BaseException) -> str | None:
    """For anyone. None if the error has no wording that is known to be safe."""
    if isinstance(error, HilumError):
        return clipped(error.anonymous) if error.anonymous else None
    if isinstance(error, MemoryError):
        return "Hilum ran out of memory"
    return f"Hilum met an unexpected {type(error).__name__}; its log says where"
