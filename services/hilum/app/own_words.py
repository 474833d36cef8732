"""The user's own datasets, options and folders, as far as a report may print them in its next command."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl

from hilum.app.options.locations import UPLOAD, Location
from hilum.domain.identities.paths import WITHHELD_NOTE, judge_paths
from hilum.domain.option import Flag, listed
from hilum.domain.report import Report
from hilum.domain.safe_words import is_known_safe
from hilum.domain.specs import LOCATION_OPTIONS, AuditSpec, DatasetOptions, Job
from hilum.ingestion.reading import is_table
from hilum.report.command import Options, Words

_FIELDS = AuditSpec.model_fields | DatasetOptions.model_fields
_WITH_FLAGS = {name for name, field in _FIELDS.items() if any(isinstance(note, Flag) for note in field.metadata)}
_AUDIT_FLAGS = {*_WITH_FLAGS, "config", "server"} - {"preset", "snapshots_above"}


@dataclass(frozen=True)
class Typed:
    """What the user gave to a command or a function."""

    datasets: Sequence[Location]
    options: Mapping[str, Any]


def _are_printable(words: Iterable[str], report: Report) -> bool:
    """None has a control character, or may identify someone."""
    texts = list(words)
    if not all(text.isprintable() for text in texts):
        return False
    paths = pl.Series([*texts, ""], dtype=pl.String)  # with the empty one, no folder is excused for holding them all
    return not judge_paths(paths, shared=[*report.dataset.names, *report.dataset.classes]).count()


def _is_harmless_condition(condition: str, report: Report) -> bool:
    """`--where` can name a patient by an identifier that no screen would know."""
    value = condition.partition("=")[2]
    return value in report.dataset.classes or (is_known_safe(value) and not any(map(str.isdigit, value)))


def _options(given: Mapping[str, Any], report: Report) -> Options | None:
    """None if one of them has no flag, such as a policy or a torch module, or may not be printed."""
    options: dict[str, list[str] | None] = {}
    for spelt, value in given.items():
        name, values = spelt.replace("-", "_"), listed(value)
        if value is None or value is False or not values:
            continue
        printable = str | os.PathLike if name in LOCATION_OPTIONS else str | int | float | os.PathLike
        if name not in _AUDIT_FLAGS or not all(isinstance(each, printable) for each in values):
            return None
        options[name] = None if value is True else list(map(str, values))
    if not all(_is_harmless_condition(condition, report) for condition in options.get("where") or []):
        return None
    words = [word for values in options.values() for word in values or []]
    return options if _are_printable(words, report) else None


def _as_argument(path: Location) -> str:
    text = os.fspath(path)
    return f"./{text}" if text.startswith("-") else text


def _unused(folder: Path) -> str:
    """`audit-2` after `audit`, so that the next command replaces nothing."""
    folder = folder if folder.name not in {"", ".."} else folder / "audit"
    stem, _, number = folder.name.rpartition("-")
    stem = stem if stem and number.isdecimal() and len(number) < 3 else folder.name
    candidates = (folder.with_name(f"{stem}-{number}") for number in count(2))
    return _as_argument(next(path for path in candidates if path != folder and not os.path.lexists(path)))


def _training_set(job: Job, out: Path) -> str:
    """In the audit's folder if that will do, since an export must lie apart from its datasets."""
    here = [dataset.location for dataset in job.datasets if "://" not in dataset.location]
    roots = [(Path(location).parent if is_table(location) else Path(location)).resolve() for location in here]
    beside = [Path(os.path.relpath(f"{root}-training-set")) for root in roots]
    for folder in (out / "training-set", *beside):
        place = folder.resolve()
        if not any(place.is_relative_to(root) or root.is_relative_to(place) for root in roots):
            return _as_argument(folder)
    return Words.training_set


def own_words(typed: Typed, job: Job, out: Path, report: Report) -> Words:
    """With a blank for whatever may identify someone. An anonymous report keeps all its blanks."""
    if report.anonymous or WITHHELD_NOTE in report.dataset.understanding:
        return Words()
    datasets = tuple(map(_as_argument, typed.datasets))
    is_out_of_reach = report.next_action == "export" and any(dataset.startswith(UPLOAD) for dataset in datasets)
    folders = {
        "audit": _as_argument(out),
        "next_audit": _unused(out),
        "training_set": _training_set(job, out),
        "model": _as_argument(out / "model"),
    }
    return Words(
        datasets=datasets if _are_printable(datasets, report) and not is_out_of_reach else Words.datasets,
        options=_options(typed.options, report),
        has_checks_in_file=bool(job.spec(AuditSpec).checks) and not typed.options.get("checks"),
        **{name: folder for name, folder in folders.items() if _are_printable([folder], report)},
    )
