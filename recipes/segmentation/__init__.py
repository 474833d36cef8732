"""The recipe that trained the shipped lung segmenters; see docs/segmentation.md."""
