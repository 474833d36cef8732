"""Which way a CT frame lies in the patient."""

from enum import IntFlag

import numpy as np

from hilum.domain.arrays import Array

_PLANES = ("sagittal", "coronal", "axial")
_MIN_COSINE = 0.8
"""37 degrees, where a gantry tilts by 30 at most."""


class Turn(IntFlag):
    """What takes stored pixels to a slice seen from the feet, with the spine below. Transposing comes first."""

    NONE = 0
    TRANSPOSE = 1
    MIRROR = 2
    FLIP = 4


def plane_and_turn(cosines: list[float]) -> tuple[str | None, Turn]:
    """From Image Orientation (Patient), whose x points to the patient's left and y to the back. None if malformed."""
    if len(cosines) != 6:
        return None, Turn.NONE
    across, down = np.array(cosines[:3]), np.array(cosines[3:])
    normal = np.abs(np.cross(across, down))
    if not 0.9 < np.linalg.norm(normal) < 1.1:
        return None, Turn.NONE
    plane = _PLANES[normal.argmax()] if normal.max() >= _MIN_COSINE else "oblique"
    turn = Turn.NONE
    if plane != "axial":
        return plane, turn
    if abs(across[1]) > abs(across[0]):
        across, down = down, across
        turn |= Turn.TRANSPOSE
    if across[0] < 0:
        turn |= Turn.MIRROR
    if down[1] < 0:
        turn |= Turn.FLIP
    return plane, turn


def turned(pixels: Array, turn: int) -> Array:
    if not turn:
        return pixels
    if turn & Turn.TRANSPOSE:
        pixels = pixels.swapaxes(0, 1)
    if turn & Turn.MIRROR:
        pixels = pixels[:, ::-1]
    if turn & Turn.FLIP:
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def turned_back(pixels: Array, turn: int) -> Array:
    """As the file stores it."""
    return turned(turned(pixels, turn & (Turn.MIRROR | Turn.FLIP)), turn & Turn.TRANSPOSE)
