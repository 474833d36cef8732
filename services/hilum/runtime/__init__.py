"""The object store, the step runner and settings."""
