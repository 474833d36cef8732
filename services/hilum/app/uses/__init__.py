"""The use cases: plain methods that take the caller."""
