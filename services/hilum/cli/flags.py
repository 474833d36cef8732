"""Flags that several commands share. Each is an option of `hilum.yaml` too."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer

Flags = dict[str, tuple[Any, str | None, str]]
"""By option: its type, the name of its value, and its help."""
Command = Callable[..., None]

READING: Flags = {
    "labels": (list[str], "FILE", "A label table. Repeat it to join or stack several."),
    "path_column": (str, "C", "The column that names each file."),
    "label_column": (list[str], "C", "The column of labels. Repeat it for several columns of 1 and 0."),
    "split_column": (str, "C", "The column of splits."),
    "patient_column": (str, "C", "The column of patient identifiers."),
    "patient_pattern": (str, "REGEX", "Finds the patient in each path, by its first group."),
    "positive": (str, "V", "The label of cases."),
    "negative": (str, "V", "The label of controls. Default: every other label."),
    "class_map": (list[str], "OLD=NEW", "Renames a label; with no NEW, leaves it out. Repeatable."),
    "where": (list[str], "C=V", "Use only rows with this value. Repeatable."),
    "blank": (Literal["exclude", "negative"], None, "What a blank label means. Default exclude."),
    "uncertain": (Literal["exclude", "positive", "negative"], None, "What -1 means. Default exclude."),
    "modality": (Literal["cxr", "ct"], None, "Default: judged from headers and pixels."),
    "config": (str, "FILE", "A hilum.yaml with options and the policy."),
}
SERVER: Flags = {"server": (str, "HOST:PORT", "Run on that Hilum server. Local input is uploaded.")}
SEED: Flags = {"seed": (int, "N", "Decides all that is random. Default 0.")}
CLEANED: Flags = {"cleaned": (bool, None, "Use what an images.csv, given with --labels, keeps.")}
REPORT: Flags = {
    "profile": (Literal["standard", "paper"], None, "Linear probes (the default), or networks trained as published."),
    "anonymous": (bool, None, "Leave pictures, and text that could name a person, out of the report."),
}
CARD: Flags = {"model_card": (str, "FILE", "The preprocessing and classes of models that have no card of their own.")}
HEATMAPS: Flags = {
    "methods": (list[str], "NAME,...", "Heatmap methods. Default: all seven."),
    "fdr_threshold": (float, "X", "Share of a heatmap's maximum that counts. Default 0.9."),
}
NETWORK: Flags = {
    "arch": (str, "NAME", "A timm architecture, in place of the recipe's."),
    "from_scratch": (bool, None, "Start from random weights, not ImageNet's."),
    "epochs": (int, "N", "Passes over the training images."),
    "size": (int, "PX", "The side of the network's input."),
    "batch_size": (int, "N", "Images in one step of training."),
    "learning_rate": (float, "X", "The highest learning rate."),
}
MODEL_HELP = "A model's folder, an ONNX file, ARCHITECTURE:WEIGHTS or triton://HOST:PORT/NAME."


def with_flags(*groups: Flags) -> Callable[[Command], Command]:
    """Adds the flags to a command, which receives them in its `**` parameter, as None unless given."""

    def add(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [parameter for parameter in signature.parameters.values() if parameter.kind is not parameter.VAR_KEYWORD]
        annotations = {
            name: Annotated[kind | None, typer.Option("--" + name.replace("_", "-"), metavar=metavar, help=text)]
            for group in groups
            for name, (kind, metavar, text) in group.items()
        }
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in annotations.items()
        ]
        command.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
        command.__annotations__ |= annotations
        return command

    return add
