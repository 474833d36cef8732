"""Finds the slices that a series lacks, from the places of those that it has."""

from typing import NamedTuple

import numpy as np

from hilum.domain.arrays import Array

FEWEST_SLICES = 10
_WIDEST_STEP = 20.5
"""Millimetres. A high-resolution scan may take one thin slice every 20."""
_REGULAR = 0.4
"""In a scan, at least this share of the steps are the smallest, or the same as the one before."""
_GAP = 1.6
"""Times the spacing. A missing slice makes it 2, and rounding up to 1.5."""
_NEARBY = 4
_PATTERN = 4
"""So many gaps at even distances are the scan's design."""


class Gap(NamedTuple):
    after: int
    """The slice below it, counted from 0."""
    missing: int


def is_continuous(z: Array) -> bool:
    """Whether ascending places are those of a scan, and not of slices that someone chose from it."""
    if len(z) < FEWEST_SLICES:
        return False
    steps = np.diff(z)
    as_before = np.abs(np.diff(steps, prepend=np.inf)) < 0.25 * steps
    regular = as_before | (steps < 1.25 * steps.min())
    return bool(regular.mean() >= _REGULAR and np.median(steps[regular]) <= _WIDEST_STEP)


def _spacing_around(steps: Array, at: int) -> float:
    """The wider of the spacings on the two sides, so that a change from thin slices to thick ones is no gap."""
    sides = (steps[max(at - _NEARBY, 0) : at], steps[at + 1 : at + 1 + _NEARBY])
    return max(float(side.min()) for side in sides if len(side))


def _interleaved(instances: Array) -> Array:
    """The steps where two acquisitions overlap: slices take turns, and the numbers of each run on."""
    runs_on = np.abs(instances[2:] - instances[:-2]) == 1
    both_run_on = runs_on[1:] & runs_on[:-1]
    return np.convolve(both_run_on, np.ones(3)) > 0  # four slices have three steps


def _by_place(steps: Array, numbered: Array, interleaved: Array) -> Array:
    spacings = np.array([_spacing_around(steps, at) for at in range(len(steps))])
    multiples = steps / spacings
    # Where the scanner itself left room, the numbers run on; and the room repeats, or is no whole number of slices.
    alike = np.isclose(steps[1:], steps[:-1], rtol=0.05)
    repeats = np.append(alike, False) | np.append(False, alike)
    is_room = (numbered == 1) & (repeats | (np.abs(multiples - np.rint(multiples)) > 0.2))
    missing = np.where((multiples > _GAP) & ~is_room & ~interleaved, np.rint(multiples) - 1, 0)
    at = np.flatnonzero(missing)
    is_pattern = len(at) >= _PATTERN and np.ptp(np.diff(at)) == 0 and np.ptp(missing[at]) == 0
    return np.zeros(len(steps)) if is_pattern else missing


def _by_number(steps: Array, numbered: Array) -> Array:
    """Where numbers and places skip alike. This also finds a stretch that lacks every other slice."""
    if np.mean(numbered == 1) < 1 / 3:
        return np.zeros(len(steps))
    spacings = np.unique(steps[numbered == 1].round(1))
    per_number = steps / np.maximum(numbered, 1)
    fits = (np.abs(per_number[:, None] / spacings - 1) < 0.15).any(1)
    return np.where(fits & (numbered > 1) & (steps > _GAP * np.median(steps[numbered == 1])), numbered - 1, 0)


def find_gaps(z: Array, instances: Array) -> list[Gap]:
    """`z` ascends and is continuous. `instances` has the slices' numbers, or NaN."""
    steps = np.diff(z)
    numbered = np.nan_to_num(np.abs(np.diff(instances)).round())
    by_number = _by_number(steps, numbered)
    missing = np.where(by_number > 0, by_number, _by_place(steps, numbered, _interleaved(instances)))
    return [Gap(int(at), int(missing[at])) for at in np.flatnonzero(missing)]
