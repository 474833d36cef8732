"""Decoding images, and the geometry of lung regions."""
