"""Groups, seeded orders and stratified partitions that depend on content, not on the order of files."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hilum.domain.arrays import Array


def seeded_ranks(keys: Iterable[str], seed: int) -> Array:
    """A random-looking number for each key, the same wherever the key turns up."""
    digests = b"".join(hashlib.blake2b(f"{seed}:{key}".encode(), digest_size=8).digest() for key in keys)
    return np.frombuffer(digests, "<u8")


def components(size: int, pairs: Array) -> Array:
    """For each item, the lowest item that `pairs` connect it to."""
    first, second = np.asarray(pairs, np.int64).reshape(-1, 2).T
    _, labels = connected_components(coo_array((np.ones(len(first)), (first, second)), (size, size)), directed=False)
    lowest: Array = np.unique(labels, return_index=True)[1][labels]
    return lowest


def pairs_sharing(values: Sequence[object]) -> Array:
    """Pairs that connect all items with the same value; None connects nothing."""
    first: dict[object, int] = {}
    pairs = [(first.setdefault(value, item), item) for item, value in enumerate(values) if value is not None]
    return np.array(pairs, np.int64).reshape(-1, 2)


def partition(groups: Array, strata: Array, ranks: Array, shares: Sequence[float]) -> Array:
    """Give each item a part, keeping groups whole and every stratum near `shares`.

    `strata` has a row for each item, and a column of 0 and 1 for each class. Large groups go first,
    each to the part where it does least to upset the balance.
    """
    names, member_of = np.unique(groups, return_inverse=True)
    contents = np.zeros((len(names), strata.shape[1]))
    np.add.at(contents, member_of, strata)
    first_rank = np.full(len(names), np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(first_rank, member_of, ranks)
    contents /= np.maximum(contents.sum(0), 1)

    wanted = np.array(shares)
    filled = np.zeros((len(shares), strata.shape[1]))
    part_of = np.zeros(len(names), np.int64)
    for group in np.lexsort((first_rank, -contents.max(1, initial=0))):
        content = contents[group]
        part_of[group] = np.argmin((filled + content / 2) @ content / wanted)
        filled[part_of[group]] += content
    return part_of[member_of]
