"""A model's probability under every row of a large design, from evaluating few of them.

A confident classifier answers nearly 1 to most rows, so LIME's fit hangs on the rare ones that change its mind. In
log-odds those are no surprise: a Gaussian process there predicts the rows not yet evaluated, and says which of them
could matter most. Evaluated rows keep their true answer, so with enough samples nothing is predicted.
"""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.special import expit, logit

from hilum.domain.arrays import Array

_ROUND = 16
"""Rows chosen between evaluations; later, a quarter of those known."""
_LEVEL, _JITTER = 100, 0.01
"""Prior variances of the overall level and of a single row, beside about 1 for the parts' effects."""
_CERTAIN = 1e-15
_SPREADS = 1.5


class _Process:
    """Conditioned row by row, as a Cholesky factor grows. A row narrows the variance before its answer is known."""

    def __init__(self, rows: Array, most: int) -> None:
        self._signs = (2.0 * rows - 1) / np.sqrt(rows.shape[1])
        self._factor, self._pivots = np.empty((most, len(rows))), np.empty(most)
        self._variance = np.full(len(rows), _LEVEL + np.e)
        self._surprises: list[float] = []
        self.chosen: list[int] = []
        self.mean = np.zeros(len(rows))

    def choose(self, row: int) -> None:
        known = self._factor[: len(self.chosen)]
        covariance = _LEVEL + np.exp(self._signs @ self._signs[row]) - known[:, row] @ known
        self._pivots[len(known)] = np.sqrt(covariance[row] + _JITTER)
        self._factor[len(known)] = covariance / self._pivots[len(known)]
        self._variance -= np.square(self._factor[len(known)])
        self.chosen.append(row)

    def learn(self, values: Iterable[float]) -> None:
        """Of the rows chosen since the last call."""
        for turn, value in enumerate(values, len(self._surprises)):
            self._surprises.append((value - self.mean[self.chosen[turn]]) / self._pivots[turn])
            self.mean += self._surprises[-1] * self._factor[turn]

    def spread(self) -> Array:
        return np.sqrt(self._variance.clip(0) * np.mean(np.square(self._surprises)))


def forecast(rows: Array, weights: Array, first: int, samples: int, evaluate: Callable[[Array], Array]) -> Array:
    """Each row's probability. `samples` of them are evaluated, beginning with the `first` ones."""
    process, answers = _Process(rows, max(samples, first)), list(evaluate(rows[:first]))
    for row in range(first):
        process.choose(row)

    def log_odds(probabilities: Iterable[float]) -> Array:
        return logit(np.clip(list(probabilities), _CERTAIN, 1 - _CERTAIN))

    level = log_odds(answers[:1])
    process.learn(log_odds(answers) - level)
    while (known := len(answers)) < samples:
        for _ in range(min(max(_ROUND, known // 4), samples - known)):
            middle, reach = process.mean + level, _SPREADS * process.spread()
            at_stake = weights * (expit(middle + reach) - expit(middle - reach))
            at_stake[process.chosen] = -1
            process.choose(int(at_stake.argmax()))
        answers += list(evaluate(rows[process.chosen[known:]]))
        process.learn(log_odds(answers[known:]) - level)
    probabilities: Array = expit(process.mean + level)
    probabilities[process.chosen] = expit(log_odds(answers))
    return probabilities
