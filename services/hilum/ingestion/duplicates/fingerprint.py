"""A short vector that stays put when a picture is cropped, turned, mirrored, inverted or retouched."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import expit

from hilum.domain.arrays import Array
from hilum.imaging.filters import content_box, local_contrast, orientations, shrink
from hilum.models.network import Network

WEIGHTS = Path(__file__).parents[1] / "weights/fingerprint.onnx"
INPUT_SIDE = 64
LENGTH = 128
OUTLINE_SIDE = 16
_UNTURNED = np.arange(8) % 4 == 0
_BATCH = 16
_SURELY_UPRIGHT = 5
"""A logit."""
_CLOSE_CALL = 1.15
FINGERPRINT = np.dtype(
    [
        ("vector", np.float16, LENGTH),
        ("by_orientation", np.float16, (8, LENGTH)),  # zero for one that was not looked at
        ("is_ct", np.bool_),
        ("outline", np.uint8, OUTLINE_SIDE**2),
    ]
)


def _compositions() -> Array:
    """Entry [g, o] is the orientation reached by applying g, then o."""
    once = orientations(np.arange(4).reshape(2, 2))
    return np.array(
        [[[np.array_equal(twice, other) for other in once].index(True) for twice in orientations(g)] for g in once]
    )


_COMPOSED = _compositions()


def network_input(picture: Array) -> Array:
    return local_contrast(shrink(picture[content_box(picture)].astype(np.float32), INPUT_SIDE), 0, 2.5)


def fingerprints(network: Network, pictures: Sequence[Array] | Array) -> Array:
    """Orientations vote as far as they look upright, so turns and mirroring vanish.

    The network is asked about the six turned ones only if a picture may not be upright already.
    """
    every = [orientations(network_input(picture)) for picture in pictures]
    vectors, (is_ct, upright) = np.zeros((len(every), 8, LENGTH)), np.zeros((2, len(every), 8))

    def ask(wanted: Array) -> None:
        if wanted.any():
            found, logits = network.run(np.stack([every[n][turn] for n, turn in np.argwhere(wanted)]), at_once=_BATCH)
            vectors[wanted] = found / np.linalg.norm(found, axis=1, keepdims=True)
            is_ct[wanted], upright[wanted] = logits.T

    ask(np.tile(_UNTURNED, (len(every), 1)))
    ask(np.outer(upright[:, _UNTURNED].min(1) <= _SURELY_UPRIGHT, ~_UNTURNED))
    votes = np.einsum("no,nov->nv", expit(upright), vectors)
    records = np.empty(len(every), FINGERPRINT)
    records["vector"], records["by_orientation"] = votes / np.linalg.norm(votes, axis=1, keepdims=True), vectors
    records["is_ct"] = is_ct.sum(1) > 0
    records["outline"] = [shrink(shrink(picture, INPUT_SIDE), OUTLINE_SIDE).ravel() for picture in pictures]
    return records


def likely_orientations(first: Array, second: Array) -> list[int]:
    """The orientation of the second picture that is most like the first, and the next if it comes close."""
    ours, theirs = (record["by_orientation"].astype(np.float32) for record in (first, second))
    known = ours.any(1) & np.any(theirs[_COMPOSED], axis=2)
    totals = np.square(theirs[_COMPOSED] - ours).sum(2).sum(1, where=known)
    distances = np.where(known.any(1), totals / known.sum(1).clip(min=1), np.inf)
    best, runner_up = map(int, np.argsort(distances, kind="stable")[:2])
    return [best, runner_up] if distances[runner_up] < _CLOSE_CALL * distances[best] else [best]
