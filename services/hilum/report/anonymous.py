"""Takes out of a finished report whatever could name a person, so that `--anonymous` changes no figure."""

from collections.abc import Callable, Iterator
from typing import Any

from hilum.checks.context import Context
from hilum.domain.hiding import HIDDEN_NOTE, Hider, stand_ins_for_splits
from hilum.domain.identities.paths import WITHHELD_NOTE, private_stand_ins
from hilum.domain.report import Report

_FIXED_WORDS = {
    "status",
    "decision",
    "verdict",
    "next_action",
    "next_command",
    "kind",
    "style",
    "tone",
    "size",
    "image",
    "modality",
    "hilum_version",
    "policy",
    "sha256",
    "claim",
}
"""Fields that hold nothing of the dataset. A folder may be called 'small' or 'pass'."""
_KEYED_BY_NAME = {"classes", "splits"}


def _hidden(value: Any, hide: Callable[[str], str], field: str = "") -> Any:
    if field in _FIXED_WORDS or (field == "images" and isinstance(value, dict)):
        return value
    if isinstance(value, dict) and field in _KEYED_BY_NAME:
        return {hide(name): size for name, size in value.items()}
    if isinstance(value, dict):
        return {name: _hidden(item, hide, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_hidden(item, hide) for item in value]
    return hide(value) if isinstance(value, str) else value


def reworded(report: Report, reword: Callable[[str], str]) -> Report:
    """With every sentence, name and caption put through `reword`."""
    return Report.model_validate(_hidden(report.model_dump(), reword))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from _texts([*value, *value.values()])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value


def _hides_values(context: Context) -> bool:
    """Attributes have had their stand-ins from the start."""
    columns = (context.rows[attribute.column] for attribute in context.catalogue.attributes)
    return any(column.n_unique() > 1 and column.str.starts_with("[value ").any() for column in columns)


def without_private_paths(report: Report, context: Context) -> Report:
    """For every report, anonymous or not: no file or folder whose name identifies someone."""
    fields = report.model_dump()
    private = private_stand_ins(context.rows, "\n".join(_texts(fields | {"images": {}})))
    if not private:
        return report
    hidden = reworded(report, Hider(private))
    hidden.dataset.understanding.append(WITHHELD_NOTE)
    return hidden


def without_names(report: Report, context: Context, from_checks: dict[str, str]) -> Report:
    hide = Hider(stand_ins_for_splits(context.rows) | from_checks | context.catalogue.labelling.stand_ins)
    hidden = reworded(report, hide)
    if hidden != report or _hides_values(context):
        hidden.dataset.understanding.append(HIDDEN_NOTE)
    return hidden
