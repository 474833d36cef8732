"""The format of an export, and what a user is told of one."""

from hilum.domain.remedy import PixelRemedy
from hilum.domain.values import Value

FORMAT_VERSION = 1

METADATA = "metadata.csv"
DATALIST = "datalist.json"
OWN_TABLE = "images.csv"
OWN_CONFIG = "hilum.yaml"
CLAIM = ".hilum-export"

EXPORTED, LEFT_OUT = "exported.csv", "left_out.csv"
"""These two name the originals, so they lie beside the audit."""
SUMMARY = "export.json"
"""The one file of a server's job that exports."""

# Why an image is left out.
NOT_USABLE = "its status is {}"
DROPPED = "flags.csv drops it"
NOT_KEPT = "its 'keep' was set to false"
DISPUTED = "its copies have different labels"
GONE = "the file is gone or cannot be read"
CHANGED = "the file changed after the audit"
TEXT_REMAINS = "its identifying text could not be covered"
NO_MASK = "it has no valid lung mask to be cropped to"


class ExportSummary(Value):
    """The counts are of exported images, but for `left_out`."""

    images: int
    splits: dict[str, int]
    classes: dict[str, int]
    covered: int
    brought_back: int
    for_review: int
    left_out: dict[str, int]
    """By reason."""
    applied: list[PixelRemedy]
    """What was done to the pictures, in order, and so must be done to every image at prediction."""
    notes: list[str]
    warnings: list[str]
