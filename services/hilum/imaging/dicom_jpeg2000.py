"""A pydicom plugin for lossless grey JPEG 2000. pylibjpeg holds Python's lock, so its threads would take turns.

Both are built on OpenJPEG. Lossless streams are decoded in whole numbers, so the two agree on every pixel.
"""

import imagecodecs
import pydicom
from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

from hilum.imaging.codestream import is_plain_lossless
from hilum.imaging.dicom_header import first

PLUGIN = "hilum"
DECODER_DEPENDENCIES = dict.fromkeys((uid.JPEG2000Lossless, uid.JPEG2000), ("imagecodecs",))


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def suits(dataset: pydicom.Dataset) -> bool:
    if not is_available(dataset.file_meta.TransferSyntaxUID):
        return False
    streams = generate_frames(dataset.PixelData, number_of_frames=int(first(dataset, "NumberOfFrames") or 1))
    return all(is_plain_lossless(stream, int(dataset.BitsAllocated)) for stream in streams)


def decode_frame(stream: bytes, runner: DecodeRunner) -> bytearray:
    if not is_plain_lossless(stream, runner.bits_allocated):  # pydicom tries every plugin on a damaged stream
        raise ValueError("the JPEG 2000 stream is not for this plugin")
    pixels = imagecodecs.jpeg2k_decode(stream)
    # pydicom corrects a wrong sign in place.
    return bytearray(pixels.astype(pixels.dtype.newbyteorder("<"), copy=False).data)


for _syntax in DECODER_DEPENDENCIES:
    get_decoder(_syntax).add_plugin(PLUGIN, (__name__, "decode_frame"))
