"""Files as responses."""

import mimetypes
from collections.abc import Iterator
from itertools import chain
from typing import Any
from urllib.parse import quote

from fastapi.responses import StreamingResponse

_SANDBOX = "sandbox allow-downloads; frame-ancestors 'none'"
"""A report quotes a sender's text. Whatever it holds, it cannot act in the name of its reader."""
A_FILE: dict[str, Any] = {
    "response_class": StreamingResponse,
    "responses": {200: {"content": {"*/*": {}}}},
}
"""Describes a route that answers with one."""


def download(name: str, content: bytes | Iterator[bytes], saved_as: str | None = None) -> StreamingResponse:
    """The first part is read here, so that a refusal is still an error response."""
    parts = iter([content]) if isinstance(content, bytes) else chain([next(content, b"")], content)
    media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
    headers = {"Content-Security-Policy": _SANDBOX}
    if media_type != "text/html":
        headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{quote(saved_as or name, safe='')}"
    return StreamingResponse(parts, media_type=media_type, headers=headers)
