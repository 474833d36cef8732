"""Tells a file's format from its first bytes; the name never decides."""

import re
import zlib

HEAD_BYTES = 1024
RASTER_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "JPEG2000")

_SIGNATURES = {
    "DICOM": rb".{128}DICM|[\x02\x08]\x00[\x00-\x20]\x00(?:[A-Z]{2}|.\x00\x00\x00)",  # or a first tag, bare
    "PNG": rb"\x89PNG",
    "JPEG": rb"\xff\xd8\xff",
    "TIFF": rb"II[*+]\x00|MM\x00[*+]",
    "BMP": rb"BM.{4}\x00{4}",
    "WEBP": rb"RIFF.{4}WEBP",
    "GIF": rb"GIF8[79]a",
    "JPEG2000": rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51",
    "NIfTI": rb".{344}n\+1\x00|.{4}n\+2\x00",
}
_UNSUPPORTED = {
    rb"version https://git-lfs": "a Git LFS pointer, not the image; run 'git lfs pull'",
    rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|head|body|\?xml)": "a web page or XML saved in place of the image",
    rb"%PDF": "a PDF document, not an image",
    rb"NRRD": "an NRRD volume; convert it to NIfTI or DICOM",
    rb"ObjectType *=": "a MetaImage volume; convert it to NIfTI or DICOM",
    rb".{4}ftyp": "HEIF, AVIF or video; convert it to PNG",
    rb"\x93NUMPY": "a NumPy array; convert it to PNG or NIfTI",
    rb"\x1f\x8b|Rar!|7z\xbc\xaf|\xfd7zXZ|BZh|.{257}ustar": "an archive other than zip; unpack it first",
}


def image_format(head: bytes) -> str | None:
    if head.startswith(b"\x1f\x8b"):
        try:
            unpacked = zlib.decompressobj(wbits=31).decompress(head, HEAD_BYTES)
        except zlib.error:
            return None
        return "NIfTI" if re.match(_SIGNATURES["NIfTI"], unpacked, re.DOTALL) else None
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, head, re.DOTALL)), None)


def describe_other(head: bytes) -> str:
    """Why a file is no image that Hilum reads."""
    if not head:
        return "the file is empty"
    known = (reason for signature, reason in _UNSUPPORTED.items() if re.match(signature, head, re.DOTALL))
    return next(known, "the content is not a known image format")
