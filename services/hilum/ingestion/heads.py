"""What a survey must learn from the first bytes of files. It reads a few itself, and leaves more to parallel steps."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from hilum.domain.errors import UnreadableImageError
from hilum.imaging.sniff import HEAD_BYTES, image_format
from hilum.ingestion.source import Source

Question = Literal["format", "join_keys"]
Answers = Mapping[str, str]
"""By path. An answer is empty where the file has nothing to say."""

MOST_READ_IN_SURVEY = 500
_DICOM_HEADER_BYTES = 2**20
_NEVER_DICOM = re.compile(r"\.(png|jpe?g)$", re.IGNORECASE)


class UnreadHeadsError(Exception):
    """The survey must start again, once these files have answered."""

    def __init__(self, heads: "Heads", question: Question, paths: Sequence[str]) -> None:
        self.heads, self.question, self.paths = heads, question, paths


def answer(source: Source, question: Question, path: str) -> str:
    try:
        format = image_format(source.read(path, HEAD_BYTES))
        if question == "format":
            return format or ""
        if format == "DICOM":
            from hilum.imaging.dicom_header import join_keys

            return json.dumps(join_keys(source.read(path, _DICOM_HEADER_BYTES)))
    except UnreadableImageError:
        pass  # an image is listed with its reason when it is decoded
    return ""


def _may_be_dicom(paths: Sequence[str]) -> list[str]:
    return [path for path in paths if not _NEVER_DICOM.search(path)]


class Heads:
    """Of one dataset's files. With `answered`, which is what steps have read, it may raise `UnreadHeadsError`."""

    def __init__(self, source: Source, answered: Mapping[Question, Answers] | None = None) -> None:
        self.source = source
        self.images: Sequence[str] = ()
        """All that tables may ask about, so that many small tables start the survey again only once."""
        self._answered = answered
        self._keys_asked_for = 0

    def images_among(self, paths: Sequence[str]) -> list[str]:
        if len(paths) > MOST_READ_IN_SURVEY and self._can_wait_for("format"):
            raise UnreadHeadsError(self, "format", paths)
        return [path for path in paths if self._answer("format", path)]

    def join_keys(self, paths: Sequence[str]) -> Iterator[dict[str, str]]:
        self._keys_asked_for += len(_may_be_dicom(paths))
        if self._keys_asked_for > MOST_READ_IN_SURVEY and self._can_wait_for("join_keys"):
            raise UnreadHeadsError(self, "join_keys", _may_be_dicom(self.images))
        return map(self.join_keys_of, paths)

    def join_keys_of(self, path: str) -> dict[str, str]:
        """The identifiers by which a label table may name the file."""
        return {} if _NEVER_DICOM.search(path) else json.loads(self._answer("join_keys", path) or "{}")

    def _can_wait_for(self, question: Question) -> bool:
        return self._answered is not None and question not in self._answered

    def _answer(self, question: Question, path: str) -> str:
        known = (self._answered or {}).get(question, {})
        return known[path] if path in known else answer(self.source, question, path)
