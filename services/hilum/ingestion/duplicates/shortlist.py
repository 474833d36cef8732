"""Candidate pairs: each picture's nearest fingerprints."""

import faiss
import numpy as np

from hilum.domain.arrays import Array

NEIGHBOURS = 10
EXACT_SEARCH_UP_TO = 30_000

_MIN_LIKENESS = 0.55
_STANDS_OUT = 0.68
"""A neighbour this much nearer than the last one is a candidate. A ratio holds as the dataset grows."""
_ALWAYS = np.array([0.9] * 2 + [0.95] * (NEIGHBOURS - 1))
"""So is one this alike, by its rank, since in a crowd of copies none stands out. The first is the picture itself."""


def _index(vectors: Array) -> faiss.Index:
    size, length = vectors.shape
    if size <= EXACT_SEARCH_UP_TO:
        index: faiss.Index = faiss.IndexFlatIP(length)
    else:
        cells = faiss.IndexIVFFlat(faiss.IndexFlatIP(length), length, int(2 * size**0.5), faiss.METRIC_INNER_PRODUCT)
        cells.cp.niter, cells.cp.max_points_per_centroid, cells.nprobe = 8, 64, 64
        cells.train(vectors)
        index = cells
    index.add(vectors)
    return index


def shortlist(vectors: Array, queries: Array) -> tuple[Array, Array]:
    """Distinct pairs (lower, higher) in which one is a query, and their likeness."""
    vectors = np.ascontiguousarray(vectors, np.float32)
    likeness, found = _index(vectors).search(vectors[queries], min(NEIGHBOURS + 1, len(vectors)))
    asking = np.broadcast_to(queries[:, None], found.shape)
    last = likeness[:, -1:] if len(vectors) > 2 * NEIGHBOURS else -1
    promising = (1 - likeness <= _STANDS_OUT * (1 - last)) | (likeness >= _ALWAYS[: found.shape[1]])
    close = promising & (likeness >= _MIN_LIKENESS) & (found != asking) & (found >= 0)
    pairs, first = np.unique(np.sort(np.stack([asking[close], found[close]], 1), 1), axis=0, return_index=True)
    return pairs, likeness[close][first]
