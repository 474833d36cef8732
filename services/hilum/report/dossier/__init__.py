"""The evidence that a journal or a regulator asks of a model."""
