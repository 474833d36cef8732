"""What decoding may cost. A decoder asks here before it unpacks anything.

Each limit depends on one file alone, so whether a file is read never depends on the others, or on their order.
"""

from collections.abc import Callable

from hilum.domain.errors import UnreadableImageError

MAX_PIXELS = 100_000_000
MAX_PICTURE_BYTES = 100_000_000
LARGE_PICTURE_BYTES = 40_000_000
"""Reading and measuring a picture takes about six times its bytes."""
MAX_VOXELS = 600_000_000
MAX_HELD_BYTES = 1_500_000_000
MIN_SIDE = 16
MAX_FRAMES = 10_000
MAX_FRAMES_PER_PIXEL = 20
"""For each pixel of a slice's shorter side. No scan is longer and thinner than that."""

FREE_BYTES = 2**25
"""Any file may unpack to this much, as a 16-bit film of 4,096 x 4,096 pixels does."""
MAX_PIXEL_EXPANSION = 250
"""Bytes of pixels for each byte of the file. Chest images compress less, even with loss. Blank ones compress more."""
MAX_FILE_EXPANSION = 50
"""The same for a whole file that is packed without loss: a zip's entry, or deflated DICOM."""
FREE_FRAMES = 16
MIN_BYTES_PER_FRAME = 500
"""A slice, however small, costs as much to measure and store as a film does."""

_WIDEST_VALUE_BYTES = 8


class TooCompressedError(UnreadableImageError):
    """The file is far too small for what it says it holds. Masks are like that, and images are not."""


class Budget:
    """What one file may still unpack to. It grows with the file's size, so that work stays in proportion."""

    def __init__(
        self,
        file_bytes: int,
        *,
        free_bytes: int = FREE_BYTES,
        free_frames: int = FREE_FRAMES,
        before_large_picture: Callable[[], object] = lambda: None,
    ) -> None:
        self._before_large_picture = before_large_picture
        self._free_bytes = free_bytes
        self._file_bytes = file_bytes
        self._bytes_left = free_bytes + MAX_PIXEL_EXPANSION * file_bytes
        self._most_frames = free_frames + file_bytes // MIN_BYTES_PER_FRAME

    def spend(self, pixel_bytes: int) -> None:
        """Other work is counted as the bytes of pixels that take as long."""
        self._bytes_left -= pixel_bytes
        if self._bytes_left < 0:
            raise TooCompressedError(
                f"it would decode to more than the limit of {MAX_PIXEL_EXPANSION} times its size, so it is nearly "
                "blank, cut short or damaged"
            )

    def spend_on_frames(self, width: int, height: int, frames: int, bytes_per_pixel: int) -> None:
        check_size(width, height, frames)
        if frames > self._most_frames:
            raise TooCompressedError(
                f"it has more frames than the limit of one for each {MIN_BYTES_PER_FRAME} bytes of the file"
            )
        picture_bytes = width * height * bytes_per_pixel
        if picture_bytes > MAX_PICTURE_BYTES:
            raise UnreadableImageError(
                f"its pixels take more than the limit of {MAX_PICTURE_BYTES // 10**6} MB; save it smaller, or in grey"
            )
        self.spend(picture_bytes * frames)
        if picture_bytes > LARGE_PICTURE_BYTES:
            self._before_large_picture()

    def hold(self, pixel_bytes: int) -> None:
        """For what a decoder keeps in memory at once: a NIfTI volume, or a TIFF's tile."""
        if pixel_bytes > MAX_HELD_BYTES:
            raise UnreadableImageError(f"its pixels take more than the limit of {MAX_HELD_BYTES / 10**9} GB at once")
        if pixel_bytes > MAX_HELD_BYTES / 4:
            self._before_large_picture()

    def check_unpacked_file(self, unpacked_bytes: int) -> None:
        check_expansion(unpacked_bytes, self._file_bytes, self._free_bytes)


def check_expansion(unpacked_bytes: int, packed_bytes: int, free_bytes: int) -> None:
    if unpacked_bytes > free_bytes + MAX_FILE_EXPANSION * packed_bytes:
        raise TooCompressedError(f"it unpacks to more than the limit of {MAX_FILE_EXPANSION} times its size")


def free_bytes_of_mask(image_pixels: int) -> int:
    """A mask is nearly blank by nature, so it is measured against its image. It may be drawn at a larger size."""
    return 2 * FREE_BYTES + _WIDEST_VALUE_BYTES * image_pixels


def most_frames(width: int, height: int) -> int:
    return min(MAX_FRAMES, MAX_FRAMES_PER_PIXEL * min(width, height))


def check_size(width: int, height: int, frames: int = 1) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableImageError(
            f"{width:,} x {height:,} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels"
        )
    if width * height * frames > MAX_VOXELS:
        raise UnreadableImageError(
            f"{frames:,} frames of {width} x {height} is over the limit of {MAX_VOXELS:,} voxels"
        )
    if min(width, height) < MIN_SIDE:
        raise UnreadableImageError(f"{width} x {height} pixels is too small to be a chest image")
    if frames > (most := most_frames(width, height)):
        raise UnreadableImageError(f"it has more than the limit of {most:,} frames of {width} x {height}")
