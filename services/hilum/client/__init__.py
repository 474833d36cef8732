"""Talks to a Hilum server."""
