"""Files that callers send: `uploads/ID/files/...`, and `upload.json` once all are there."""

import io
import tempfile
import uuid
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from typing import IO

from hilum.app.options.locations import UPLOAD, Upload
from hilum.domain.errors import InputError, TooLargeError
from hilum.engine import layout
from hilum.engine.places import is_plain_path
from hilum.engine.store import Store
from hilum.ingestion.source import MAX_ENTRIES

_IN_MEMORY = 8 * 2**20
_AT_ONCE = 4
_LONGEST_PATH, _LONGEST_NAME = 800, 255


def new_id() -> str:
    """It starts with the time, so that ids sort by age and tell it."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:16]}"


def time_of(generated_id: str) -> datetime | None:
    """None for a name that Hilum did not make."""
    try:
        return datetime.strptime(f"{generated_id[:15]}Z", "%Y%m%d-%H%M%S%z")
    except ValueError:
        return None


def over_the_limit(most_bytes: int) -> str:
    return f"the upload is over the limit of {most_bytes / 2**30:g} GiB (HILUM_MAX_UPLOAD_GIGABYTES)"


def _checked(path: str, seen: set[str]) -> str:
    parts = path.split("/")
    too_long = len(path.encode()) > _LONGEST_PATH or any(len(part.encode()) > _LONGEST_NAME for part in parts)
    if too_long or not is_plain_path(path):
        raise InputError("each file needs a plain relative path of at most 800 bytes, with forward slashes")
    folders = {"/".join(parts[:depth]) + "/" for depth in range(1, len(parts))}
    if path in seen or f"{path}/" in seen or {folder[:-1] for folder in folders} & seen:
        raise InputError("the upload has two entries under one path")
    if len(seen) >= MAX_ENTRIES:
        raise InputError(f"the upload is over the limit of {MAX_ENTRIES:,} files")
    seen |= {path, *folders}
    return path


def _whole_files(chunks: Iterable[tuple[str, bytes]], most_bytes: int) -> Iterator[tuple[str, IO[bytes]]]:
    """A large file waits on disk."""
    current: tuple[str, IO[bytes]] | None = None
    seen, total = set[str](), 0
    for path, content in chunks:
        if path or current is None:
            yield from [current] if current else []
            current = _checked(path, seen), tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        if (total := total + len(content)) > most_bytes:
            raise TooLargeError(over_the_limit(most_bytes))
        current[1].write(content)
    yield from [current] if current else []


def receive(store: Store, chunks: Iterable[tuple[str, bytes]], most_bytes: int) -> str:
    upload_id, files, total = new_id(), 0, 0
    folder, storing = layout.upload(upload_id), deque[Future[None]]()

    def keep(path: str, file: IO[bytes]) -> None:
        with file:
            store.put_file(f"{layout.upload_files(upload_id)}/{path}", file)

    try:
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            for path, file in _whole_files(chunks, most_bytes):
                files, total = files + 1, total + file.seek(0, io.SEEK_END)
                storing.append(pool.submit(keep, path, file))
                if len(storing) > _AT_ONCE:
                    storing.popleft().result()
        for future in storing:
            future.result()
        if not files:
            raise InputError("the upload holds no file")
        store.put(layout.upload_record(upload_id), Upload(files=files, bytes=total).model_dump_json().encode())
    except BaseException:
        store.delete_folder(folder)
        raise
    return UPLOAD + upload_id
