"""A pydicom plugin that decodes JPEG with libjpeg-turbo, including its 12-bit and lossless kinds."""

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

from hilum.imaging.codestream import has_end

PLUGIN = "hilum"
DECODER_DEPENDENCIES = dict.fromkeys(uid.JPEGTransferSyntaxes, ("imagecodecs",))


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decode_frame(stream: bytes, runner: DecodeRunner) -> bytes:
    if not has_end(stream):  # the library would pad the rest in silence
        raise ValueError("the JPEG stream has no end")
    # Naming one colour space twice leaves any conversion to pydicom, which goes by the header.
    untouched = "RGB" if runner.samples_per_pixel == 3 else None
    pixels = imagecodecs.jpeg8_decode(stream, colorspace=untouched, outcolorspace=untouched)
    runner.set_option("planar_configuration", 0)
    return pixels.astype(f"<u{runner.bits_allocated // 8}").tobytes()


for _syntax in DECODER_DEPENDENCIES:
    get_decoder(_syntax).add_plugin(PLUGIN, (__name__, "decode_frame"))
