"""One JSON object a line, on standard error. No line holds a file's name or a table's cell."""

import json
import logging
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

from hilum.domain.errors import HilumError

_job: ContextVar[str | None] = ContextVar("job", default=None)
_logger = logging.getLogger("hilum")


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        own = record.name == _logger.name
        # Another library's arguments, and any exception's text, may quote the input.
        line = {"time": time, "level": record.levelname.lower(), "event": str(record.msg)[: None if own else 80]}
        line |= getattr(record, "fields", {}) if own else {"logger": record.name}
        return json.dumps(line | ({"job": job} if (job := _job.get()) else {}), default=str)


def start_logging() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    _logger.setLevel(logging.INFO)


def quieten_logging() -> None:
    """From here on, only errors."""
    _logger.setLevel(logging.ERROR)


@contextmanager
def about_job(job_id: str) -> Iterator[None]:
    before = _job.set(job_id)
    try:
        yield
    finally:
        _job.reset(before)


def log(event: str, **fields: object) -> None:
    _logger.info(event, extra={"fields": fields})


def log_error(event: str, error: BaseException, **fields: object) -> None:
    """Says what was raised and where. Of its message, it gives only the anonymous wording."""
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    fields["error"] = type(error).__name__
    fields["at"] = [f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in frames]
    if isinstance(error, HilumError) and error.anonymous:
        fields["reason"] = error.anonymous
    _logger.error(event, extra={"fields": fields})
