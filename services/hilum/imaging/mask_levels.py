"""Where a mask's values are cut into lung and background."""

_MOST_LABELS = 8
_HIGHEST_LABEL = 63
_ROUNDING_ERROR = 1e-3


def mask_threshold(highest: float, distinct_values: int) -> float:
    """Values above it are lung: every label but 0, or the upper half of a probability or a soft edge."""
    is_fraction = _ROUNDING_ERROR < highest < 1
    # Many values up to white mean compression noise or soft edges, not labels.
    is_soft = highest > _HIGHEST_LABEL and distinct_values > _MOST_LABELS
    return highest / 2 if is_fraction or is_soft else 0.5
