"""Reads a dataset with the `images.csv` of an earlier audit.

That file has only coarse attributes, and no row for images that were added since. Both come from the dataset's own
labels. An export has no other labels, so there the file says all.
"""

from collections.abc import Callable, Sequence

from hilum.domain.errors import InputError
from hilum.domain.images_csv import ATTRIBUTE_PREFIX, MARKS_EXPORT
from hilum.domain.specs import Dataset, DatasetOptions
from hilum.domain.wording import count
from hilum.ingestion.classes import names_in, resolve_classes
from hilum.ingestion.entries import NO_ROW, Reading
from hilum.ingestion.tables.columns import squash
from hilum.ingestion.tables.grid import Row, Sheet
from hilum.ingestion.tables.keys import plain
from hilum.ingestion.tables.own import read_own_table
from hilum.ingestion.tables.selecting import LEFT_OUT, Selection, column_of
from hilum.ingestion.vocabulary import fold


def _has_other_labels(reading: Reading, original: Reading, options: DatasetOptions) -> bool:
    """Whether `--label-column` gives classes that have nothing in common with those of `images.csv`."""
    renamed = {fold(old): new for old, new in options.class_map.items() if new}
    earlier = {
        fold(renamed.get(fold(name), name))
        for entry in reading.entries
        if entry.earlier_split
        for name in entry.findings
    }
    now = set(map(fold, names_in([original])))
    return bool(options.label_column and earlier and now) and earlier.isdisjoint(now)


def _add_new_images(reading: Reading, original: Reading) -> None:
    """`images.csv` numbers its patients anew, so a new image of an earlier patient takes that number."""
    originals = {entry.path: entry for entry in original.entries}
    new = [entry for entry in reading.entries if entry.unlisted]
    if not new:
        return
    numbers = {}
    for entry in reading.entries:
        if entry.patient and (patient := originals[entry.path].patient):
            numbers[plain(patient)] = entry.patient
    for entry in new:
        its = originals[entry.path]
        entry.findings, entry.unknown, entry.split = its.findings, its.unknown, its.split
        entry.conflict, entry.unlisted, entry.reason = its.conflict, its.unlisted, its.reason
        if its.patient:
            entry.patient = numbers.get(plain(its.patient), f"new {plain(its.patient)}")
        if not original.has_table and not its.findings:
            entry.unlisted, entry.reason = True, NO_ROW
    if added := [entry for entry in new if not entry.unlisted]:
        where = "the dataset's table" if original.has_table else "their folders"
        reading.understanding.append(
            f"Labels for {count(len(added), 'image')} that it does not list come from {where}."
        )


def _take_from_original(reading: Reading, original: Reading) -> None:
    originals = {entry.path: entry for entry in original.entries}
    for entry in reading.entries:
        if its := originals.get(entry.path):
            entry.attributes = its.attributes
            if its.status == "excluded" and entry.status == "usable":
                entry.status, entry.reason = its.status, its.reason
    reading.withheld = original.withheld
    reading.filtered_by = set(original.filtered_by)
    reading.warnings += [warning for warning in original.warnings if warning.startswith("--where")]
    reading.quoted |= original.quoted
    if original.has_table:
        reading.understanding.append("Attributes come from the dataset's other table.")


def _select(reading: Reading, rows: Sequence[Row], selection: Selection, labels: dict[str, tuple[str, ...]]) -> None:
    """`labels` are those before any renaming, which a condition in `hilum.yaml` speaks of."""
    for position, entry in enumerate(reading.entries):
        row = rows[position] if position < len(rows) else {"split": entry.split or ""}
        label = "|".join((*entry.findings, *labels.get(entry.path, ())))
        if not selection.accepts(row | {"label": label or row.get("label", "")}) and entry.status != "excluded":
            entry.status, entry.reason = "excluded", LEFT_OUT
    selection.record(reading)


def _read_export(reading: Reading, rows: Sequence[Row], sheet: Sheet, options: DatasetOptions) -> Reading:
    """Its `metadata.csv` files repeat this table, and their weights and findings would pass for attributes."""
    if any(squash(column) != "label" for column in options.label_column):
        raise InputError.naming_nobody("an export has one column of labels; leave out --label-column")
    columns = [column for column in sheet.columns if column.startswith(ATTRIBUTE_PREFIX)]
    names = {column: column.removeprefix(ATTRIBUTE_PREFIX) for column in columns}
    for entry, row in zip(reading.entries, rows, strict=False):
        entry.series = row.get("series") or None
        entry.attributes = {name: row[column] for column, name in names.items() if row[column]}
    if selection := Selection(options.where, [*sheet.columns, *names.values()]):
        described = [{**entry.attributes, **row} for entry, row in zip(reading.entries, rows, strict=False)]
        _select(reading, described, selection, {})
    return reading


def read_with_earlier_audit(
    sheet: Sheet,
    images: Sequence[str],
    dataset: Dataset,
    read_original: Callable[[DatasetOptions], Reading],
    *,
    adds_images: bool,
) -> Reading:
    options = dataset.options
    is_resplit = squash(options.split_column or "") == squash("suggested_split")
    if is_resplit:  # the dataset's other table has no such column
        options = options.model_copy(update={"split_column": None})
    reading, rows = read_own_table(sheet, images, dataset.name, cleaned=options.cleaned, is_resplit=is_resplit)
    if MARKS_EXPORT in sheet.columns:
        return _read_export(reading, rows, sheet, options)
    # The user may have corrected a label or a split in images.csv.
    of_original = tuple(c for c in options.where if squash(column_of(c)) not in {"label", "split"})
    labels, has_other_labels = {}, False
    try:
        original = read_original(options.model_copy(update={"where": of_original}))
        if options.class_map or options.positive or options.negative:
            labels = {entry.path: entry.findings for entry in original.entries}
        _take_from_original(reading, original)
        resolve_classes([original], [options])  # as the earlier labels were
        has_other_labels = _has_other_labels(reading, original, options)
        if adds_images and not options.cleaned:
            _add_new_images(reading, original)
    except InputError as error:
        reason = error.anonymous or "it cannot be read with these options"
        reading.understanding.append(f"The dataset's other labels could not be used: {reason}.")
    if has_other_labels:
        raise InputError.naming_nobody(
            "--label-column gives other classes than the earlier images.csv has; leave out one of the two"
        )
    remaining = [condition for condition in options.where if squash(column_of(condition)) not in reading.filtered_by]
    if selection := Selection(remaining, sheet.columns):
        _select(reading, rows, selection, labels)
    return reading
