"""STOW-RS: DICOM files in the parts of one request (DICOM PS3.18, section 10.5)."""

from collections.abc import Iterable, Iterator
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse
from python_multipart.exceptions import MultipartParseError
from python_multipart.multipart import MultipartParser, parse_options_header

from hilum.app.access.caller import Caller
from hilum.app.deliveries.dicom_files import Instance, RefusedFileError
from hilum.domain.errors import InputError, TooLargeError
from hilum.ingestion.source import MAX_FILE_BYTES
from hilum.server.dicom.statuses import CANNOT_UNDERSTAND
from hilum.server.http.asking import Server, Serving, Who, chunks_of, takes_bytes

router = APIRouter(tags=["DICOM"])
_STUDIES = "/sites/{site}/dicom-web/studies"
_MEDIA_TYPE = "application/dicom+json"
_ANSWER: dict[str, Any] = {"content": {_MEDIA_TYPE: {}}}
_DESCRIBED: dict[str, Any] = {
    "openapi_extra": takes_bytes("multipart/related"),
    "response_class": JSONResponse,
    "responses": {
        200: _ANSWER | {"description": "All were stored."},
        202: _ANSWER | {"description": "Some were."},
        409: _ANSWER | {"description": "None was."},
    },
}
_SOP_CLASS, _SOP_INSTANCE, _FAILURE_REASON, _FAILED, _STORED = (
    "00081150",
    "00081155",
    "00081197",
    "00081198",
    "00081199",
)
_NOT_PARTS = 'send the files as multipart/related; type="application/dicom", with a boundary'


def _boundary(request: Request) -> bytes:
    media_type, parameters = parse_options_header(request.headers.get("Content-Type"))
    is_dicom = parameters.get(b"type", b"application/dicom").lower() == b"application/dicom"
    if media_type.lower() != b"multipart/related" or not is_dicom or not parameters.get(b"boundary"):
        raise InputError(_NOT_PARTS)
    return parameters[b"boundary"]


def _parts(chunks: Iterable[bytes], boundary: bytes) -> Iterator[bytes]:
    """Each as soon as it is whole, so that a request of any size holds one file in memory."""
    part, whole, has_ended = bytearray(), list[bytes](), False

    def on_part_data(data: bytes, start: int, end: int) -> None:
        part.extend(data[start:end])
        if len(part) > MAX_FILE_BYTES:
            raise TooLargeError(f"a file is over the limit of {MAX_FILE_BYTES // 2**30} GiB")

    def on_part_end() -> None:
        whole.append(bytes(part))
        part.clear()

    def on_end() -> None:
        nonlocal has_ended
        has_ended = True

    parser = MultipartParser(boundary, {"on_part_data": on_part_data, "on_part_end": on_part_end, "on_end": on_end})
    for chunk in chunks:
        try:
            parser.write(chunk)
        except MultipartParseError:
            raise InputError(_NOT_PARTS) from None
        yield from whole
        whole.clear()
    if not has_ended:
        raise InputError("the request ends before its last boundary; send it again")


def _referenced(instance: Instance) -> dict[str, Any]:
    return {
        _SOP_CLASS: {"vr": "UI", "Value": [instance.sop_class]},
        _SOP_INSTANCE: {"vr": "UI", "Value": [instance.uid]},
    }


def _store(caller: Caller, server: Serving, request: Request, site: str, study: str | None) -> JSONResponse:
    """If the store fails, so does the whole request. Senders then try again, and nothing is doubled."""
    stored, failed = [], []
    with server.uses.dicom.transfer(caller, site):
        for content in _parts(chunks_of(request, server.settings.largest_upload), _boundary(request)):
            try:
                stored.append(_referenced(server.uses.dicom.receive(caller, site, content, study)))
            except RefusedFileError as error:
                named = _referenced(error.instance) if error.instance else {}
                failed.append(named | {_FAILURE_REASON: {"vr": "US", "Value": [CANNOT_UNDERSTAND]}})
    if not stored and not failed:
        raise InputError("the request holds no file")
    body = {tag: {"vr": "SQ", "Value": items} for tag, items in ((_FAILED, failed), (_STORED, stored)) if items}
    status = 200 if not failed else 202 if stored else 409
    return JSONResponse(body, status, media_type=_MEDIA_TYPE)


@router.post(_STUDIES, **_DESCRIBED)
def store_instances(caller: Who, server: Server, request: Request, site: str) -> JSONResponse:
    """A file is listed as stored only once it is in the store for good."""
    return _store(caller, server, request, site, None)


@router.post(_STUDIES + "/{study}", **_DESCRIBED)
def store_instances_of_study(caller: Who, server: Server, request: Request, site: str, study: str) -> JSONResponse:
    """The same. A file of another study fails."""
    return _store(caller, server, request, site, study)
