"""The analyses behind the checks."""
