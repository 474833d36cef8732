"""How copies of one image differ."""

from enum import IntFlag, auto

from hilum.domain.wording import listing


class Difference(IntFlag):
    MIRRORED = auto()
    TURNED = auto()
    INVERTED = auto()
    TILTED = auto()
    CROPPED = auto()
    RESIZED = auto()
    RETONED = auto()
    ANNOTATED = auto()
    REENCODED = auto()


WORDS = {
    Difference.MIRRORED: "mirrored",
    Difference.TURNED: "turned",
    Difference.INVERTED: "inverted",
    Difference.TILTED: "tilted",
    Difference.CROPPED: "cropped or padded",
    Difference.RESIZED: "resized",
    Difference.RETONED: "changed in tone",
    Difference.ANNOTATED: "marked differently",
    Difference.REENCODED: "re-encoded",
}


def describe(differences: int) -> str:
    return listing(word for flag, word in WORDS.items() if differences & flag) or "identical pixels"
