"""Heatmaps and their scores."""
