"""Derives a command's flags from the options of its job."""

import inspect
from collections.abc import Callable, Collection
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from hilum.domain.option import Flag
from hilum.domain.values import Value

Command = Callable[..., None]


class ConfigFlag(Value):
    config: Annotated[str | None, Flag("A hilum.yaml with options and the policy.", "FILE")] = None


class ServerFlag(Value):
    server: Annotated[str | None, Flag("Run on that Hilum server. Local input is uploaded.", "HOST:PORT")] = None


def _as_typed(field: FieldInfo, flag: Flag) -> Any:
    """A list or a mapping is typed by repeating its flag, unless a file holds it."""
    kind = field.annotation
    if get_origin(kind) in {Union, UnionType}:
        (kind,) = set(get_args(kind)) - {NoneType}
    if get_origin(kind) is dict and flag.metavar == "FILE":
        return str
    return list[str] if get_origin(kind) in {tuple, dict} else kind


def _annotation(name: str, field: FieldInfo, flag: Flag) -> Any:
    text = f"{flag.help} Default: {field.default}." if type(field.default) in {str, int, float} else flag.help
    option = typer.Option("--" + (flag.name or name).replace("_", "-"), metavar=flag.metavar, help=text)
    return Annotated[_as_typed(field, flag) | None, option]


def with_flags(*kinds: type[Value], without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Adds those options' flags to a command, which receives them in its `**` parameter, as None unless given."""
    kinds = (*kinds, ServerFlag)
    annotations = {
        name: _annotation(name, field, flag)
        for kind in kinds
        for name, field in kind.model_fields.items()
        for flag in field.metadata
        if isinstance(flag, Flag) and name not in without
    }

    def add(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [parameter for parameter in signature.parameters.values() if parameter.kind is not parameter.VAR_KEYWORD]
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in annotations.items()
        ]
        command.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
        command.__annotations__ |= annotations
        return command

    return add
