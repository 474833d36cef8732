"""Array vocabulary."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
Rng = np.random.Generator

SIDE = 256
"""Every stored image and mask is this many pixels square."""
