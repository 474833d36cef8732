"""Why a mask that the user gave is not used."""

from enum import StrEnum


class MaskFault(StrEnum):
    """Each value is printed in reports, anonymous ones too."""

    UNREADABLE = "unreadable"
    FRAMES = "another number of slices than the image"
    EMPTY = "empty"
    FULL = "the whole frame"
    INVERTED = "inverted"
    MIRRORED = "mirrored"
    UPSIDE_DOWN = "upside down"
    TURNED = "turned"
    TRANSPOSED = "rows and columns swapped"
    SHIFTED = "shifted"
    REVERSED = "slices in reverse order"
    BOX = "a box"
    ONE_LUNG = "one lung only"
    SMALLER = "something smaller than the lungs"
    LARGER = "far more than the lungs"
    OTHER_LUNGS = "another image's, or out of place"
    WRONG_VIEW = "on an image of another view or body part"
    SUSPECT = "a loose fit among wrong masks"
    FOLLOWS_LABEL = "sound, but one class has more of them"
