"""A stratified split that stays put as the dataset grows.

Each class's groups stand in a seeded order, which is cut in three. A new image can only move the groups at a cut.
"""

import numpy as np

from hilum.domain.arrays import Array
from hilum.stats.grouping import seeded_ranks

TRAIN, VAL, TEST = 0, 1, 2
FREE = 3
"""In place of an earlier part, for an item that has none."""
_TEST_SHARE, _VAL_SHARE = 0.2, 0.1


def _cut(sizes: Array, test_size: float, val_size: float, *, none_empty: bool) -> Array:
    """The parts of groups that stand in this order. A group goes where its middle lies."""
    middles = sizes.cumsum() - sizes / 2
    in_test = int(np.searchsorted(middles, test_size))
    in_both = int(np.searchsorted(middles, test_size + val_size))
    if none_empty and len(sizes) >= 3:
        in_test = min(max(in_test, 1), len(sizes) - 2)
        in_both = min(max(in_both, in_test + 1), len(sizes) - 1)
    return np.repeat([TEST, VAL, TRAIN], [in_test, in_both - in_test, len(sizes) - in_both])


def _split_stratum(sizes: Array, order: Array, earlier: Array) -> Array:
    """Free groups make up what the earlier parts lack."""
    total, parts = sizes.sum(), earlier.copy()
    free = np.flatnonzero(earlier == FREE)
    # A group that would overfill the test set goes last, and so into training.
    free = free[np.lexsort((order[free], sizes[free] > 2 * _TEST_SHARE * total))]
    test_size = max(_TEST_SHARE * total - sizes[earlier == TEST].sum(), 0)
    val_size = max(_VAL_SHARE * total - sizes[earlier == VAL].sum(), 0)
    parts[free] = _cut(sizes[free], test_size, val_size, none_empty=len(free) == len(sizes))
    return parts


def stable_split(groups: Array, strata: Array, ranks: Array, earlier: Array) -> Array:
    """Each item's part: 70% TRAIN, 10% VAL and 20% TEST of every stratum, with groups whole.

    `strata` has a row for each item, and a column of 0 and 1 for each class; a row of zeros does not count. Items keep
    their `earlier` part. A group that had several takes the lowest, so that nothing once learnt from is tested on.
    """
    names, member_of = np.unique(groups, return_inverse=True)
    contents = np.zeros((len(names), strata.shape[1]))
    np.add.at(contents, member_of, strata)
    earlier_part = np.full(len(names), FREE)
    np.minimum.at(earlier_part, member_of, earlier)
    first_rank = np.full(len(names), np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(first_rank, member_of, ranks)
    order = seeded_ranks(map(str, first_rank), 0)  # the lowest of many ranks is low, so large groups would come first

    # Each group is dealt with its first class. Its rarest would change as images are added, and move many groups.
    stratum_of = (contents > 0).argmax(1)
    counted = contents.any(1)
    parts = np.where(earlier_part == FREE, TRAIN, earlier_part)
    for stratum in np.unique(stratum_of[counted]):
        here = np.flatnonzero(counted & (stratum_of == stratum))
        parts[here] = _split_stratum(contents[here].max(1), order[here], earlier_part[here])
    return parts[member_of]
