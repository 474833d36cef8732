"""Failures that Hilum can explain. Their messages are written for the user and name no patient."""


class HilumError(Exception):
    """Something went wrong, and the message says what."""


class InputError(HilumError):
    """The dataset, a table or an option cannot be used as given."""


class UnreadableImageError(InputError):
    """A file that should hold a picture does not yield one."""


class NotAnImageError(UnreadableImageError):
    """A sound file that holds something else, such as a DICOM report."""


class UnavailableError(HilumError):
    """Something that Hilum needs, such as weights or its store, cannot be reached."""
