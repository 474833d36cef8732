"""Parses a DICOM file within limits. pydicom would inflate any amount, and parse any number of fields."""

import io
import warnings
import zlib
from collections.abc import Iterable
from typing import Any

import pydicom
from pydicom import filereader, uid
from pydicom.dataset import FileMetaDataset
from pydicom.tag import Tag

from hilum.domain.errors import UnreadableImageError
from hilum.imaging.limits import Budget

LONGEST_FIELD = 1024
"""Bytes. Every field that Hilum reads holds a few words or numbers."""
MAX_INFLATED_BYTES = 2**30
MAX_SEQUENCE_BYTES = 2**25
MAX_READS = 1_000_000
"""An enhanced CT needs about 200 for each frame."""

_HEADER_BYTES = 2**18
_PIECE_BYTES = 2**14
_READS_PER_PAYMENT = 1000
_READ_COST = 1000
"""A read takes as long as decoding this many bytes of pixels."""
_SMALLEST_FIELD_BYTES = 8
_META_GROUP, _PIXELS_GROUP = 0x0002, 0x7FE0
_PIXEL_FIELDS = [Tag(0x0028, element) for element in (0x2, 0x4, 0x6, 0x8, 0x10, 0x11, 0x100, 0x101, 0x102, 0x103)]
_TOO_MANY_FIELDS = "the DICOM header is over the limit on its number of fields"

# pydicom quotes malformed values in its warnings, and those may be names or identifiers.
warnings.filterwarnings("ignore", module=r"pydicom\.")


class _PaidReads(io.BytesIO):
    """pydicom reads once or twice for each field."""

    def __init__(self, content: bytes, budget: Budget) -> None:
        super().__init__(content)
        self._budget = budget
        self._reads = 0

    def read(self, size: int | None = -1) -> bytes:
        self._reads += 1
        if self._reads % _READS_PER_PAYMENT == 0:
            self._budget.spend(_READS_PER_PAYMENT * _READ_COST)
            if self._reads > MAX_READS:
                raise UnreadableImageError(_TOO_MANY_FIELDS)
        return super().read(size)


def _past_meta(tag: Any, *_: object) -> bool:
    return bool(tag.group != _META_GROUP)


def _at_pixels(tag: Any, *_: object) -> bool:
    return bool(tag.group >= _PIXELS_GROUP)


def _inflate(packed: bytes, budget: Budget) -> bytes:
    """Its size is checked piece by piece, before any of it is kept."""
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    size = 0
    for start in range(0, len(packed), _PIECE_BYTES):
        size += len(inflater.decompress(packed[start : start + _PIECE_BYTES]))
        if size > MAX_INFLATED_BYTES:
            raise UnreadableImageError("the deflated DICOM file unpacks to more than the limit of 1 GiB")
        budget.check_unpacked_file(size)
        if inflater.eof:
            break
    return zlib.decompress(packed, -zlib.MAX_WBITS, max(size, 1))


def _meta(stream: _PaidReads) -> FileMetaDataset:
    filereader.read_preamble(stream, force=True)
    return FileMetaDataset(filereader.read_dataset(stream, False, True, stop_when=_past_meta))


def _parse(content: bytes, budget: Budget, *, pixels: bool) -> pydicom.Dataset:
    stream = _PaidReads(content, budget)
    meta = _meta(stream)
    if meta.get("TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
        stream.seek(0)
        return pydicom.dcmread(stream, force=True, stop_before_pixels=not pixels)
    packed = stream.read()
    if pixels:
        inflated = _inflate(packed, budget)
    else:
        inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, _HEADER_BYTES)
    stop_when = None if pixels else _at_pixels
    dataset = filereader.read_dataset(_PaidReads(inflated, budget), False, True, stop_when=stop_when)
    dataset.file_meta = meta
    return dataset


def pay_for_sequences(dataset: pydicom.Dataset, keywords: Iterable[str | int], budget: Budget) -> None:
    """pydicom parses a sequence of known length only when it is asked for, and then from bytes of its own."""
    elements = [dataset.get_item(keyword) for keyword in keywords if keyword in dataset]
    size = sum(map(_unparsed_bytes, elements))
    if size > MAX_SEQUENCE_BYTES:
        raise UnreadableImageError(_TOO_MANY_FIELDS)
    budget.spend(size // _SMALLEST_FIELD_BYTES * _READ_COST)


def _unparsed_bytes(element: Any) -> int:
    if isinstance(element.value, pydicom.Sequence):
        return sum(_unparsed_bytes(inner) for item in element.value for inner in item.values())
    return len(element.value) if isinstance(element.value, bytes) else 0


def read_dataset(content: bytes, budget: Budget, *, pixels: bool = True) -> pydicom.Dataset:
    dataset = _parse(content, budget, pixels=pixels)
    # pydicom converts these itself, however many values they hold.
    if any(getattr(dataset.get_item(tag), "length", 0) > LONGEST_FIELD for tag in _PIXEL_FIELDS if tag in dataset):
        raise UnreadableImageError("the DICOM header is damaged")
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
    return dataset
