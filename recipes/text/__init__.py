"""Training of the network that finds lines of text."""
