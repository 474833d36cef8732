"""The remedies that an audit can recommend, and what its `images.csv` says of them."""

from collections.abc import Iterable
from typing import Literal

from hilum.domain.values import Value
from hilum.domain.wording import listing

RemedyKind = Literal["weighting", "matching", "cropping", "normalising"]
PixelRemedy = Literal["cropping", "normalising"]

# What `weights_from` may hold, besides the names of attributes.
APPARENT_SOURCE = "apparent source"
MAYBE_APPARENT_SOURCE = "possibly apparent source"
UNKNOWN_SOURCE = "unknown"
_NO_ATTRIBUTES = (APPARENT_SOURCE, MAYBE_APPARENT_SOURCE, UNKNOWN_SOURCE)
_INFERRED = " (inferred)"

_DONE: dict[PixelRemedy, str] = {"cropping": "cropped to the lungs", "normalising": "equalised in tone"}


def as_done(remedies: Iterable[PixelRemedy]) -> str:
    """Completes "The pictures are ..."."""
    return " and then ".join(_DONE[remedy] for remedy in remedies)


class EarlierRemedy(Value):
    """What the `images.csv` of a `--cleaned` job says was recommended."""

    kinds: tuple[RemedyKind, ...] = ()
    weights_from: tuple[str, ...] = ()
    in_pixels: tuple[PixelRemedy, ...] = ()
    """What an export has already done to the files."""

    @property
    def to_apply(self) -> tuple[PixelRemedy, ...]:
        """What is still to be done to the files, in order."""
        return tuple(kind for kind in self.kinds if kind in _DONE and kind not in self.in_pixels)

    @property
    def of_pixels(self) -> tuple[PixelRemedy, ...]:
        """All that lies between an original and the picture that a model learns from, in order."""
        return self.in_pixels + self.to_apply

    @property
    def confirms_itself(self) -> bool:
        """Whether the weights were, or may have been, fitted to the labels and the pixels together."""
        return APPARENT_SOURCE in self.weights_from or MAYBE_APPARENT_SOURCE in self.weights_from

    @property
    def records_balanced(self) -> list[str]:
        """The names of the recorded attributes that the weights balance."""
        return [name for name in self.weights_from if name not in _NO_ATTRIBUTES and not name.endswith(_INFERRED)]

    def joined(self, later: "EarlierRemedy") -> "EarlierRemedy":
        """A later remedy is found on top of this one, and weights multiply, so both hold."""
        return EarlierRemedy(
            kinds=tuple(dict.fromkeys(self.kinds + later.kinds)),
            weights_from=tuple(dict.fromkeys(self.weights_from + later.weights_from)),
            in_pixels=tuple(dict.fromkeys(self.in_pixels + later.in_pixels)),
        )

    def describe_weights(self) -> str:
        """Where they came from, in whole sentences. Empty if there are none."""
        balanced = []
        for name in self.weights_from:
            if name == APPARENT_SOURCE:
                balanced.append("apparent sources, which Hilum drew from these same pictures and their labels")
            elif name.endswith(_INFERRED):
                balanced.append(f"{name.removesuffix(_INFERRED)}, which was read from the pictures")
            elif name not in {UNKNOWN_SOURCE, MAYBE_APPARENT_SOURCE}:
                balanced.append(name)
        sentences = []
        if balanced:
            has_clause = any("," in each for each in balanced)
            sentences.append(f"The weights balance {'; and '.join(balanced) if has_clause else listing(balanced)}.")
        if len(balanced) < len(self.weights_from):
            sentences.append(f"The table does not say where its {'earlier ' if balanced else ''}weights came from.")
        if MAYBE_APPARENT_SOURCE in self.weights_from:
            sentences.append("They may balance apparent sources, which Hilum drew from these pictures and labels.")
        return " ".join(sentences)

    def describe(self) -> list[str]:
        """For any job that reads the table."""
        sentences = [self.describe_weights()] if self.weights_from else []
        if self.in_pixels:
            sentences.append(f"The pictures were {as_done(self.in_pixels)} when they were exported.")
        if self.to_apply:
            sentences.append(
                f"The table asks for the pictures to be {as_done(self.to_apply)}. 'hilum export' and 'hilum train' "
                "do that; an audit judges the files as they are."
            )
        return sentences
