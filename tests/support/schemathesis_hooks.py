"""Schemathesis cannot make a STOW-RS body by itself."""

import schemathesis


@schemathesis.serializer("multipart/related")
def as_it_is(context, value):
    return getattr(value, "data", str(value).encode(errors="replace"))
