"""Reads back the `images.csv` that an audit wrote."""

from collections.abc import Sequence

from hilum.domain.errors import InputError
from hilum.domain.images_csv import FINDING_PREFIX, MARKS_EXPORT, MARKS_OWN_TABLE, unguard
from hilum.domain.remedy import EarlierRemedy
from hilum.ingestion.entries import NO_FILE, NO_ROW, Entry, Reading
from hilum.ingestion.tables.grid import Row, Sheet
from hilum.ingestion.tables.labels import NO_FINDING
from hilum.ingestion.tables.remedy import read_remedy
from hilum.ingestion.tables.values import CODES
from hilum.ingestion.vocabulary import fold


def is_own_table(sheet: Sheet) -> bool:
    return set(sheet.columns) >= MARKS_OWN_TABLE


def _number(row: Row, column: str, where: str) -> float:
    try:
        value = float(row[column].replace(",", "."))
    except ValueError:
        value = -1
    if not 0 <= value < float("inf"):
        raise InputError(f"{where}: '{column}' must be a number, 0 or more")
    return value


def _entry(row: Row, findings: Sequence[str], where: str, split_column: str, *, cleaned: bool) -> Entry:
    entry = Entry(row["path"], patient=row["patient"] or None, split=row[split_column] or None)
    if not cleaned:
        entry.earlier_split = row["suggested_split"] or None
    entry.frame = int(_number(row, "frame", where)) if row["frame"] else None
    if row["label"] and findings:
        marks = {column.removeprefix(FINDING_PREFIX): fold(row[column]) for column in findings}
        entry.findings = tuple(name for name, mark in marks.items() if mark == "1") or (NO_FINDING,)
        entry.unknown = tuple(name for name, mark in marks.items() if not mark)
    elif row["label"]:
        entry.findings = (row["label"],)
    if row["status"] == "excluded":
        entry.status, entry.reason = "excluded", row["reason"]
    elif cleaned:
        if row["keep"] and fold(row["keep"]) not in CODES:
            raise InputError(f"{where}: 'keep' must be true or false")
        if CODES.get(fold(row["keep"])) != "1":
            entry.status, entry.reason = "excluded", "not kept"
        elif row["weight"]:
            entry.weight = _number(row, "weight", where)
    return entry


def read_own_table(
    sheet: Sheet, images: Sequence[str], dataset: str, *, cleaned: bool, is_resplit: bool = False
) -> tuple[Reading, list[Row]]:
    """The reading, and the rows of its first entries. The later entries are of images without a row.

    `is_resplit` takes the suggested split without the rest of `cleaned`, to train a model that lacks the remedy.
    """
    split_column = "suggested_split" if cleaned or is_resplit else "split"
    findings = [column for column in sheet.columns if column.startswith(FINDING_PREFIX)]
    datasets = sorted({unguard(name) for name in sheet.values("dataset")})
    if len(datasets) > 1 and dataset not in datasets:
        raise InputError(f"{sheet.name} describes the datasets {', '.join(datasets)}, and not {dataset}")
    if (cleaned or is_resplit) and not any(sheet.values(split_column)):
        flag = "--cleaned" if cleaned else "--split-column"
        raise InputError(
            f"{flag}: the audit that wrote {sheet.name} did not search for copies; run it with the duplicates check"
        )
    present = set(images)
    # An export may have been zipped with its folder.
    folder = (sheet.folder or "") if MARKS_EXPORT in sheet.columns else ""
    entries, rows = [], []
    for position, line in enumerate(sheet.lines):
        row = {column: unguard(cell) for column, cell in sheet.row(position).items()}
        row["path"] = folder + row["path"]
        if len(datasets) > 1 and row["dataset"] != dataset:
            continue
        entry = _entry(row, findings, f"{sheet.name}, line {line}", split_column, cleaned=cleaned)
        if entry.path in present:
            entries.append(entry)
            rows.append(row)
        elif row["status"] == "usable" and entry.status == "usable":
            entries.append(Entry(entry.path, "missing", NO_FILE))
            rows.append(row)
    if not any(entry.path in present for entry in entries):
        raise InputError(f"{sheet.name} names no file of the dataset {dataset}")
    status = "excluded" if cleaned else "usable"
    unlisted = sorted(present - {entry.path for entry in entries})
    entries += [Entry(path, status, NO_ROW, unlisted=True) for path in unlisted]
    used = (
        "only rows with 'keep', weighted by 'weight', in their 'suggested_split'"
        if cleaned
        else f"labels, patients and {'suggested ' if is_resplit else ''}splits"
    )
    remedy = read_remedy(sheet)
    # Without --cleaned the weights are not used. But an export's pixels, and its choice of images, are what they are.
    is_matched_export = MARKS_EXPORT in sheet.columns and "matching" in remedy.kinds
    if not cleaned and not is_matched_export:
        remedy = EarlierRemedy(in_pixels=remedy.in_pixels)
    reading = Reading(
        entries,
        [f"{sheet.name} is a table that Hilum wrote: {used}.", *remedy.describe()],
        has_table=True,
        is_own_table=True,
        remedy=remedy,
        several_findings=bool(findings),
        quoted={sheet.name},
    )
    return reading, rows
