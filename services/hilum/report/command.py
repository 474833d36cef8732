"""Spells the next command. A job knows no path of its user's, so it leaves blanks, which `api.py` fills in."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath

from hilum.domain.report import NextAction
from hilum.domain.specs import DatasetOptions

BLANKS = {
    "DATASET": "the dataset's location",
    "OTHER_DATASET": "another hospital's images",
    "OPTIONS": "the options of this audit",
    "AUDIT": "the folder with this audit's files",
    "NEW_FOLDER": "a new folder",
}
Options = Mapping[str, list[str] | None]
"""By name, the values of each option. A switch has None."""

_OF_A_MODEL = ("model", "model_card", "server")
_OF_TRAINING = {*DatasetOptions.model_fields, "config", "server", "modality", "seed"} - {"masks"}


@dataclass(frozen=True)
class Words:
    """The user's part of a command."""

    datasets: tuple[str, ...] = ("DATASET",)
    options: Options | None = None
    """None is a blank."""
    has_checks_in_file: bool = False
    audit: str = "AUDIT"
    next_audit: str = "NEW_FOLDER"
    training_set: str = "NEW_FOLDER"
    model: str = "NEW_FOLDER"


def _flags(options: Options | None) -> list[str]:
    if options is None:
        return ["OPTIONS"]
    words = []
    for name, values in options.items():
        flag = f"--{name.replace('_', '-')}"
        words += [flag] if values is None else [word for value in values for word in (flag, value)]
    return words


def _options_for(action: NextAction, words: Words) -> Options | None:
    if (options := words.options) is None:
        return None
    if action == "train":
        return {name: values for name, values in options.items() if name in _OF_TRAINING}
    if action == "audit_elsewhere":
        return {name: values for name, values in options.items() if name in _OF_A_MODEL} if "model" in options else None
    if action == "audit_in_full":
        return {**options, "checks": [""] if words.has_checks_in_file else []}  # an empty flag outranks the file
    # --cleaned would leave out every image that is added.
    kept = {name: values for name, values in options.items() if name != "cleaned"}
    if action == "audit_with_labels":
        kept["labels"] = [table for table in kept.get("labels") or [] if PurePath(table).name != "images.csv"]
    return kept


def command_for(action: NextAction | None, words: Words) -> str:
    if action is None:
        return ""
    if action == "export":
        return shlex.join(["hilum", "export", *words.datasets, "--audit", words.audit, "--out", words.training_set])
    flags = _flags(_options_for(action, words))
    if action == "train":
        return shlex.join(["hilum", "train", *words.datasets, *flags, "--out", words.model])
    if action == "audit_with_labels":
        flags += ["--labels", str(PurePath(words.audit, "images.csv"))]
    datasets = ["OTHER_DATASET"] if action == "audit_elsewhere" else words.datasets
    return shlex.join(["hilum", "audit", *datasets, *flags, "--out", words.next_audit])


def explain_blanks(command: str) -> str:
    """A sentence that says what to put in them, or nothing if the command has none."""
    used = {word.partition("/")[0] for word in shlex.split(command)}
    meanings = [f"{blank} is {meaning}" for blank, meaning in BLANKS.items() if blank in used]
    return f"Fill in the words in capitals: {'; '.join(meanings)}." if meanings else ""
