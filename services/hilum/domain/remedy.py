"""The remedies that an audit can recommend, and what its `images.csv` says of them."""

from typing import Literal

from hilum.domain.values import Value

RemedyKind = Literal["weighting", "matching", "cropping", "normalising"]
APPARENT_SOURCE = "apparent source"


class EarlierRemedy(Value):
    """What the `images.csv` of a `--cleaned` job says was recommended."""

    kinds: tuple[RemedyKind, ...] = ()
    weights_from: tuple[str, ...] = ()
