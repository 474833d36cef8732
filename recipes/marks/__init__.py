"""The network that finds artificial marks."""
