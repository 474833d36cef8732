"""Takes out of a finished report whatever could name a person, so that `--anonymous` changes no figure."""

from typing import Any

from hilum.domain.hiding import HIDDEN_NOTE, Hider, stand_ins, stand_ins_for_splits
from hilum.domain.report import Report
from hilum.orchestrator.context import Context

_FIXED_WORDS = {"status", "verdict", "kind", "style", "tone", "size", "image", "modality", "hilum_version", "policy"}
"""Fields that hold nothing of the dataset. A folder may be called 'small' or 'pass'."""
_KEYED_BY_NAME = {"classes", "splits"}


def _hidden(value: Any, hide: Hider, field: str = "") -> Any:
    if field in _FIXED_WORDS or (field == "images" and isinstance(value, dict)):
        return value
    if isinstance(value, dict) and field in _KEYED_BY_NAME:
        return {hide(name): size for name, size in value.items()}
    if isinstance(value, dict):
        return {name: _hidden(item, hide, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_hidden(item, hide) for item in value]
    return hide(value) if isinstance(value, str) else value


def _replacements(context: Context) -> dict[str, str]:
    earlier_labels: set[str] = set()
    if context.materials.drift is not None:  # a collection does not say where its labels came from
        earlier_labels = set(context.workspace.table(context.materials.drift)["label"].drop_nulls())
    return (
        stand_ins_for_splits(context.rows)
        | stand_ins("earlier class", sorted(earlier_labels - set(context.rows["label"])))
        | context.manifest.labelling.stand_ins
    )


def _hides_values(context: Context) -> bool:
    """Attributes have had their stand-ins from the start."""
    columns = (context.rows[attribute.column] for attribute in context.manifest.attributes)
    return any(column.n_unique() > 1 and column.str.starts_with("[value ").any() for column in columns)


def without_names(report: Report, context: Context) -> Report:
    fields = report.model_dump()
    hidden = Report.model_validate(_hidden(fields, Hider(_replacements(context))))
    if hidden != report or _hides_values(context):
        hidden.dataset.understanding.append(HIDDEN_NOTE)
    return hidden
