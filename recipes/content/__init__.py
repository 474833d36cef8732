"""The network that tells what a picture shows."""
