"""Cuts the files to decode into steps."""

from collections.abc import Sequence

from hilum.domain.shard import IMAGES_PER_SHARD

FEWEST_STEPS = 16
"""Small jobs are cut finer, to keep every worker busy to the end."""
MOST_BYTES = 2**29
"""Of files in one step. That is about 30 large films, or 1,000 to 4,000 CT slices."""


def cut_by_size(sizes: Sequence[int]) -> list[int]:
    """Where each step's files end. Sizes stand in for pixels, which only opening every file would tell."""
    most_files = min(IMAGES_PER_SHARD, len(sizes) // FEWEST_STEPS + 1)
    # Twice an even share, so that files of about one size are cut by their number alone.
    most_bytes = min(MOST_BYTES, 2 * sum(sizes) // FEWEST_STEPS)
    stops = []
    start = held = 0
    for position, size in enumerate(sizes):
        if position - start == most_files or (position > start and held + size > most_bytes):
            stops.append(position)
            start = position
            held = 0
        held += size
    return [*stops, len(sizes)]
