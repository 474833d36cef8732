"""Lung masks and their quality."""
