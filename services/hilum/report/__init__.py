"""The files that an audit and an explanation write."""
