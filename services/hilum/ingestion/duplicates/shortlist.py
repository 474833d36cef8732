"""Candidate pairs: each picture's nearest fingerprints."""

from typing import NamedTuple

import faiss
import numpy as np

from hilum.domain.arrays import Array

NEIGHBOURS = 10
NOBODY = -1

_CROWD = 2 * NEIGHBOURS
"""Among no more pictures than this, the last neighbour says nothing of how alike strangers are."""
ENOUGH_TO_JUDGE = _CROWD + 1
"""So many neighbours show that there is a crowd."""
_MIN_LIKENESS = 0.55
_STANDS_OUT = 0.68
"""A neighbour this much nearer than the last one is a candidate. A ratio holds as the dataset grows."""
_ALWAYS = np.array([0.9] * 2 + [0.95] * (NEIGHBOURS - 1))
"""So is one this alike, by its rank, since in a crowd of copies none stands out. The first is the picture itself."""
_AT_ONCE = 8192


class Neighbours(NamedTuple):
    """A row for each query, the nearest first. Where there is none, the likeness is minus infinity."""

    found: Array
    likeness: Array

    @classmethod
    def none(cls, queries: int, most: int, kind: type = np.int64) -> "Neighbours":
        return cls(np.zeros((queries, most), kind), np.full((queries, most), -np.inf, np.float32))

    @property
    def sizes(self) -> Array:
        return np.isfinite(self.likeness).sum(1)

    def without(self, unwanted: Array) -> "Neighbours":
        """It is in order again after `merged`."""
        return Neighbours(self.found, np.where(unwanted, -np.inf, self.likeness))

    def merged(self, others: "Neighbours", most: int) -> "Neighbours":
        found, likeness = np.hstack([self.found, others.found]), np.hstack([self.likeness, others.likeness])
        order = np.argsort(-likeness, axis=1, kind="stable")[:, :most]
        return Neighbours(np.take_along_axis(found, order, 1), np.take_along_axis(likeness, order, 1))


def _single_precision(vectors: Array) -> Array:
    if vectors.dtype != np.float16:
        return np.ascontiguousarray(vectors, np.float32)
    halves = faiss.ScalarQuantizer(vectors.shape[1], faiss.ScalarQuantizer.QT_fp16)  # three times NumPy's speed
    return halves.decode(np.ascontiguousarray(vectors).view(np.uint8))


def nearest(vectors: Array, queries: Array, most: int) -> Neighbours:
    """The places in `vectors` of each query's `most` nearest, found by comparing with all."""
    faiss.omp_set_num_threads(1)  # it holds for this thread, and steps run side by side
    asking = _single_precision(queries)
    best = Neighbours.none(len(asking), most)
    for start in range(0, len(vectors), _AT_ONCE):
        block = _single_precision(vectors[start : start + _AT_ONCE])
        likeness, found = faiss.knn(asking, block, min(most, len(block)), faiss.METRIC_INNER_PRODUCT)
        best = best.merged(Neighbours(found + start, likeness), most)
    return best


def exactly(neighbours: Neighbours, vectors: Array, queries: Array) -> Neighbours:
    """With likenesses that do not depend on how the search was cut, as the rounding of a matrix product does."""
    asking = queries.astype(np.float64)
    likeness = np.column_stack([(asking * vectors[column]).sum(1) for column in neighbours.found.T]).astype(np.float32)
    likeness[np.isinf(neighbours.likeness)] = -np.inf
    order = np.lexsort((neighbours.found, -likeness))
    return Neighbours(np.take_along_axis(neighbours.found, order, 1), np.take_along_axis(likeness, order, 1))


def is_promising(likeness: Array, pictures: Array | int) -> Array:
    """For each query, which of its nearest `NEIGHBOURS + 1`, itself among them, are candidates among so many."""
    last = np.where(np.reshape(pictures, (-1, 1)) > _CROWD, likeness[:, -1:], -1)
    promising = (1 - likeness <= _STANDS_OUT * (1 - last)) | (likeness >= _ALWAYS)
    return promising & (likeness >= _MIN_LIKENESS)


def candidate_pairs(queries: Array, neighbours: Neighbours, pictures: Array | int) -> tuple[Array, Array]:
    """Distinct pairs (lower, higher) in which one is a query, and their likeness."""
    found, likeness = neighbours
    asking = np.broadcast_to(queries[:, None], found.shape)
    close = is_promising(likeness, pictures) & (found != asking) & (found != NOBODY)
    pairs, first = np.unique(np.sort(np.stack([asking[close], found[close]], 1), 1), axis=0, return_index=True)
    return pairs, likeness[close][first]


def shortlist(vectors: Array, queries: Array) -> tuple[Array, Array]:
    """The `candidate_pairs` of a few vectors, in one go."""
    return candidate_pairs(queries, nearest(vectors, vectors[queries], NEIGHBOURS + 1), len(vectors))
