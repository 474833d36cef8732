"""Grouped folds, probes and intervals."""
