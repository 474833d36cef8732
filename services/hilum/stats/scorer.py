"""A fitted probe without its training data. It is a few arrays, so other steps can score other images with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hilum.domain.arrays import Array

CLIP = 4
"""Standard deviations beyond which a feature counts no further."""


class Term(NamedTuple):
    """A weighted sum of some columns of one matrix of features."""

    columns: Array
    centres: Array
    spreads: Array
    """Each column is standardised and clipped. With no spreads, it is 1 above its centre and else 0."""
    coefficients: Array
    """A row for each fold."""
    constants: Array

    def used(self) -> "Term":
        """Most thresholds get no vote."""
        is_used = self.coefficients.any(0)
        spreads = self.spreads[is_used] if len(self.spreads) else self.spreads
        return Term(
            self.columns[is_used], self.centres[is_used], spreads, self.coefficients[:, is_used], self.constants
        )

    def scores(self, features: Array) -> Array:
        """By each fold's fit. In double precision, or a score would depend on which rows are scored with it."""
        chosen = features[:, self.columns].astype(np.float32)
        values = (
            ((chosen - self.centres) / self.spreads).clip(-CLIP, CLIP) if len(self.spreads) else chosen > self.centres
        )
        return values.astype(np.float64) @ self.coefficients.T.astype(np.float64) + self.constants


@dataclass(frozen=True)
class Scorer:
    terms: Sequence[tuple[str, Term]]
    """Each with the name of the features that it reads."""

    def score(self, features: Mapping[str, Array], folds: Array) -> Array:
        """Each row by the fit that left out the fold given for it."""
        scores = np.zeros(len(folds))
        for name, term in self.terms:
            scores += term.scores(features[name])[np.arange(len(folds)), folds]
        return scores.astype(np.float32)

    def as_arrays(self) -> dict[str, Array]:
        arrays = {"names": np.array([name for name, _ in self.terms], str)}
        for number, (_, term) in enumerate(self.terms):
            arrays |= {f"{field} {number}": values for field, values in term._asdict().items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Scorer":
        def term(number: int) -> Term:
            return Term(*(arrays[f"{field} {number}"] for field in Term._fields))

        return cls([(str(name), term(number)) for number, name in enumerate(arrays["names"])])
