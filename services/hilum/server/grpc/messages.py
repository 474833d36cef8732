"""Reads the messages that the services share."""

from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from hilum.app.options.building import NamedDataset
from hilum.app.uses.images import NamedImage
from hilum.app.uses.models import NamedModel
from hilum.domain.errors import InputError
from hilum.v1 import common_pb2


def _whole_numbers(value: Any) -> Any:
    """A Struct holds every number as a float, so the class 1 would become '1.0'."""
    if isinstance(value, dict):
        return {name: _whole_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_whole_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def fields_of(message: Message) -> dict[str, Any]:
    try:
        return _whole_numbers(MessageToDict(message, preserving_proto_field_name=True))
    except ValueError:
        raise InputError("an option is not a finite number") from None


def image_of(image: common_pb2.Image) -> NamedImage:
    return NamedImage(image.content, image.location, image.frame)


def model_of(model: common_pb2.Model) -> NamedModel:
    return NamedModel(model.location, fields_of(model.card))


def dataset_of(dataset: common_pb2.Dataset) -> NamedDataset:
    options = fields_of(dataset.options)
    options["class_map"] = {old: new or None for old, new in dataset.options.class_map.items()} or None
    return NamedDataset(dataset.location, dataset.name, options, dataset.ignore_config)
