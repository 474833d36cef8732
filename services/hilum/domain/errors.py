"""Failures that Hilum can explain. Their messages are written for the user."""

from typing import Self


class HilumError(Exception):
    """Something went wrong, and the message says what.

    A message may quote a file's name or a table's cell, and those can name a patient. `anonymous` gives the reason
    without them. Only that may reach a page of deliveries or a webhook.
    """

    def __init__(self, message: str = "", *, anonymous: str | None = None) -> None:
        super().__init__(message)
        self.anonymous = anonymous

    @classmethod
    def naming_nobody(cls, message: str) -> Self:
        return cls(message, anonymous=message)


class InputError(HilumError):
    """The dataset, a table or an option cannot be used as given."""


class UnreadableImageError(InputError):
    """A file that should hold a picture does not yield one."""


class NotAnImageError(UnreadableImageError):
    """A sound file that holds something else, such as a DICOM report."""


class TooLargeError(InputError):
    """A request is past a stated limit."""


class UnavailableError(HilumError):
    """Something that Hilum needs, such as weights or its store, cannot be reached."""


class OutageError(UnavailableError):
    """A server does not answer now, and may again soon."""


class MissingObjectError(UnavailableError):
    """The store has nothing under a key."""


class UnreadableRecordError(UnavailableError):
    """A stored record is damaged, or of a later format."""


class NotFoundError(InputError):
    """A job, model or file that a caller names does not exist."""


class ConflictError(InputError):
    """A name is taken by something else."""


class NotReadyError(InputError):
    """The request is sound, but not in this state."""


class ForbiddenError(InputError):
    """A caller's role does not allow it, or the server was not configured to offer what it names."""


class UnauthenticatedError(InputError):
    """A caller has not shown who it is."""


class OverloadedError(HilumError):
    """A queue is full; the same request can be sent again later."""


class StoppedError(HilumError):
    """The work is no longer wanted here."""


def explanation(error: BaseException) -> str:
    """Another library's message may quote a table's cell, so only its kind is shown."""
    if isinstance(error, HilumError):
        return str(error)
    return f"unexpected {type(error).__name__}; set HILUM_DEBUG=1 to see where"
