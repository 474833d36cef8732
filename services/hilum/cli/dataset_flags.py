"""The flags of every command that reads a dataset."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer

_FLAGS: dict[str, tuple[Any, str | None, str]] = {
    "labels": (list[str], "FILE", "A label table. Repeat it to join or stack several."),
    "path_column": (str, "C", "The column that names each file."),
    "label_column": (list[str], "C", "The column of labels. Repeat it for several columns of 1 and 0."),
    "split_column": (str, "C", "The column of splits."),
    "patient_column": (str, "C", "The column of patient identifiers."),
    "patient_pattern": (str, "REGEX", "Finds the patient in each path, by its first group."),
    "positive": (str, "V", "The label of cases."),
    "negative": (str, "V", "The label of controls. Default: every other label."),
    "where": (list[str], "C=V", "Use only rows with this value. Repeatable."),
    "blank": (Literal["exclude", "negative"], None, "What a blank label means. Default exclude."),
    "uncertain": (Literal["exclude", "positive", "negative"], None, "What -1 means. Default exclude."),
    "modality": (Literal["cxr", "ct"], None, "Default: judged from headers and pixels."),
    "config": (str, "FILE", "A hilum.yaml with options and the policy."),
}


def reads_datasets(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags to a command, which receives them in its `**` parameter."""
    signature = inspect.signature(command)
    own = [parameter for parameter in signature.parameters.values() if parameter.kind is not parameter.VAR_KEYWORD]
    annotations = {
        name: Annotated[kind | None, typer.Option(metavar=metavar, help=text)]
        for name, (kind, metavar, text) in _FLAGS.items()
    }
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=a)
        for name, a in annotations.items()
    ]
    command.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
    command.__annotations__ |= annotations
    return command
