"""Limits on every field of a request. They hold for fields that are added later, too."""

from collections.abc import Iterator

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from hilum.app.options.locations import MOST_LOCATIONS
from hilum.domain.errors import InputError
from hilum.domain.specs import LOCATION_OPTIONS

LONGEST_NAME = 1024
_LONGEST_TEXT = 4096
_NAMES = {"name", "collection"}
_LONGEST_LIST = 10_000
_LOCATIONS = {*LOCATION_OPTIONS, "model"}
_MOST_BYTES = 2**20
"""Of all but a file's content."""


def _fields(message: Message) -> Iterator[tuple[FieldDescriptor, list[object]]]:
    """At any depth, each with its values. A Struct is a document, such as a model card, and only its size counts."""
    for field, value in message.ListFields():
        if field.message_type and field.message_type.GetOptions().map_entry:
            values = [*value.keys(), *value.values()]
        else:
            values = list(value) if field.is_repeated else [value]
        yield field, values
        for item in values:
            if isinstance(item, Message) and item.DESCRIPTOR.name != "Struct":
                yield from _fields(item)


def _content_bytes(request: Message) -> int:
    return len(getattr(getattr(request, "image", request), "content", b""))


def check_limits(request: Message) -> None:
    if request.ByteSize() - _content_bytes(request) > _MOST_BYTES:
        raise InputError("the request's names and options are over the limit of 1 MiB")
    for field, values in _fields(request):
        most_items = MOST_LOCATIONS if field.name in _LOCATIONS else _LONGEST_LIST
        if len(values) > most_items:
            raise InputError(f"'{field.name}' is over the limit of {most_items:,} items")
        longest = LONGEST_NAME if field.name in _NAMES else _LONGEST_TEXT
        if any(isinstance(value, str) and len(value) > longest for value in values):
            raise InputError(f"'{field.name}' is over the limit of {longest:,} characters")
