"""A plan for each kind of job. A plan only awaits steps: no I/O, clock or randomness, so it can be replayed."""
