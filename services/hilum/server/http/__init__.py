"""The HTTP API. Each route only translates to and from `app/`."""
