"""What a JPEG, JPEG-LS or JPEG 2000 stream says of itself, read without decoding it."""

import re
import struct
from collections.abc import Iterator

_START_OF_SCAN, _END_OF_IMAGE = 0xDA, b"\xff\xd9"
_START_OF_FRAME = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}
_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])")
"""One that a length follows. Decoders pass over stray bytes before it."""
_MOST_SEGMENTS = 10_000
_JPEG_2000_SIZE = b"\xff\x4f\xff\x51"
_JPEG_2000_STYLE = b"\xff\x52"
_REVERSIBLE = 1
_SCANS_PER_PASS = 16
_BLOCK_COST = 256
"""A block takes a JPEG 2000 decoder as long to set up as this many bytes of pixels take to decode."""


def _segments(stream: bytes) -> Iterator[tuple[int, int]]:
    """Each marker up to the first scan, and where its content starts. A thumbnail's own markers are passed over."""
    position = 0
    for _ in range(_MOST_SEGMENTS):
        if not (marker := _MARKER.search(stream, position)):
            return
        yield marker[1][0], marker.end() + 2
        if marker[1][0] == _START_OF_SCAN:
            return
        position = marker.end() + int.from_bytes(stream[marker.end() : marker.end() + 2])


def has_end(stream: bytes) -> bool:
    """Whether an end marker follows the first scan, with any padding after it."""
    return any(code == _START_OF_SCAN and stream.rfind(_END_OF_IMAGE) > start for code, start in _segments(stream))


def stated_samples(stream: bytes) -> int:
    """Rows times columns times components. Raises ValueError if the stream does not say."""
    if stream.startswith(b"\xff\xd8"):
        for code, start in _segments(stream):
            if code in _START_OF_FRAME:
                rows, columns, components = struct.unpack_from(">xHHB", stream, start)
                return int(rows * columns * components)
        raise ValueError("the JPEG stream has no frame")
    right, bottom, left, top, components = struct.unpack_from(">8x4I16xH", stream, stream.index(_JPEG_2000_SIZE))
    return int((right - left) * (bottom - top) * components)


def extra_passes(stream: bytes) -> int:
    """How many more times than usual a progressive JPEG has its decoder go over the whole picture."""
    return stream.count(bytes([0xFF, _START_OF_SCAN])) // _SCANS_PER_PASS


def block_cost(stream: bytes) -> int:
    """What a JPEG 2000 stream's code blocks cost, in bytes of pixels. They may be as small as its precincts."""
    start = stream.index(_JPEG_2000_STYLE, stream.index(_JPEG_2000_SIZE) + 42)  # past the size's fixed fields
    style, levels, width_power, height_power = struct.unpack_from(">4xB4xBBB", stream, start)
    power = width_power + height_power + 4
    if style & 1:
        finest = stream[start + 14 + levels]
        power = min(power, (finest & 15) + (finest >> 4))
    return int(_BLOCK_COST * stated_samples(stream) >> power)


def is_plain_lossless(stream: bytes, bits_allocated: int) -> bool:
    """Whether it is whole, bare JPEG 2000 with the reversible wavelet, and one full plane that fills 8 or 16 bits."""
    if not stream.startswith(_JPEG_2000_SIZE) or _END_OF_IMAGE not in stream[-3:] or len(stream) < 59:
        return False
    left, top, components, depth, across, down, marker, wavelet = struct.unpack_from(">16x2I16xH3B2s11xB", stream)
    is_one_plane = (left, top, components, across, down) == (0, 0, 1, 1, 1)
    fills_its_bytes = bits_allocated in {8, 16} and 0 < bits_allocated - (depth & 127) <= 8
    return is_one_plane and fills_its_bytes and marker == _JPEG_2000_STYLE and wavelet == _REVERSIBLE
