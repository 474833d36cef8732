"""Trains the networks that Hilum ships. Run from a checkout; it is not in the wheel."""
