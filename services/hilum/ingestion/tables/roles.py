"""Decides which columns hold the label, the patient, the split and the attributes."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from hilum.domain.errors import InputError
from hilum.domain.specs import DatasetOptions
from hilum.domain.splits import Role
from hilum.domain.wording import quoted
from hilum.ingestion.files import IMAGE_SUFFIX
from hilum.ingestion.tables import columns
from hilum.ingestion.tables.grid import Sheet
from hilum.ingestion.tables.identities import identifies_people
from hilum.ingestion.tables.people import names_a_person, patient_columns
from hilum.ingestion.tables.split_columns import flagged_role, named_splits, split_flags
from hilum.ingestion.tables.values import (
    CODES,
    is_coded,
    is_free_text,
    is_one_hot,
    names_files,
    refuse_stray_value,
    restate_each_other,
)
from hilum.ingestion.vocabulary import fold, is_control


@dataclass(frozen=True)
class Roles:
    labels: list[str]
    normal: str | None
    """The column that marks normal images, beside a column for each finding."""
    patient: list[str]
    """Several when a name comes in parts."""
    split: str | None
    split_flags: dict[str, Role]
    """Columns of yes and no that each mark one split, in place of a column of names."""
    reader: str | None
    has_boxes: bool
    attributes: list[str]
    withheld: list[str]
    free_text: list[str]


def _asks_for_normals(options: DatasetOptions) -> bool:
    """Whether `--negative` names a class of its own, and not just the images that lack `--positive`."""
    negative = fold(options.negative or "")
    return bool(negative) and negative not in CODES and negative != fold(f"not {options.positive}")


def _normal_column(sheet: Sheet, free: list[str], labels: list[str], options: DatasetOptions) -> str | None:
    normal = next((column for column in columns.named(columns.NORMALS, free) if is_coded(sheet, column)), None)
    findings = [column for column in labels if column != normal]
    if not normal or not findings or not all(is_coded(sheet, column) for column in findings):
        return None
    if columns.named(columns.LABEL, findings) or (normal in labels and is_one_hot(sheet, labels)):
        return None
    return normal if len(labels) > 1 or _asks_for_normals(options) else None


def _labels(
    sheet: Sheet, free: list[str], key: str, options: DatasetOptions, own: list[str], *, has_class_folders: bool
) -> list[str]:
    if options.label_column:
        chosen = [columns.require(name, sheet.columns, "--label-column", sheet.name) for name in options.label_column]
        if len(chosen) > 1 and not all(is_coded(sheet, column) for column in chosen):
            raise InputError("--label-column can be repeated only for columns of 1, 0, -1 and blank")
        if is_free_text(sheet, chosen[0]):
            advice = "holds free text, which is never a class; choose a column of classes"
            raise InputError(f"--label-column: '{chosen[0]}' {advice}", anonymous=f"--label-column {advice}")
        return chosen
    if not sheet.headed:
        after = [column for column in sheet.columns[sheet.columns.index(key) + 1 :] if column in free]
        covidx = sheet.columns.index(key) == 1
        if len(free) <= 1 or (covidx and after):
            return (after or free)[:1]
        raise InputError(f"{sheet.name} has no header; choose the labels with --label-column, from {quoted(free)}")
    is_box = len(columns.named(columns.BOX, free)) >= 2
    candidates = [c for c in columns.named(columns.LABEL, free) if not (is_box and columns.squash(c) == "y")]
    candidates = [column for column in candidates if not names_files(sheet, column)]  # masks are called labels too
    candidates = [column for column in candidates if column in own] or candidates
    if len(candidates) > 1 and (options.positive or not restate_each_other(sheet, candidates)):
        raise InputError(
            f"{sheet.name} has several label columns, {quoted(candidates)}; choose one with --label-column"
        )
    if candidates:
        return [min(candidates, key=lambda column: is_coded(sheet, column))]
    coded = [c for c in free if is_coded(sheet, c) and not columns.is_acquisition(c) and not names_a_person(c)]
    findings = _finding_columns(sheet, free, options)
    if "_classes.csv" in sheet.name:  # Roboflow writes nothing else there
        return coded
    # AP and PA, or male and female, exclude each other too.
    may_be_classes = not has_class_folders or findings or columns.named(columns.NORMALS, coded)
    return coded if may_be_classes and is_one_hot(sheet, coded) else findings


def _finding_columns(sheet: Sheet, free: list[str], options: DatasetOptions) -> list[str]:
    normals = columns.named(columns.NORMALS, free)
    findings = [column for column in columns.named(columns.KNOWN_FINDINGS, free) if column not in normals]
    if options.positive and not _asks_for_normals(options) and (chosen := columns.look_up(options.positive, findings)):
        findings, normals = [chosen], []
    coded = [column for column in findings if is_coded(sheet, column)]
    if coded or len(sheet.columns) > 2:  # the second of two columns may hold grades
        for column in findings + normals:
            refuse_stray_value(sheet, column, beside_findings=bool(coded))
    return coded


def _holds_identities(sheet: Sheet, column: str) -> bool:
    return identifies_people(column, sheet.values(column))


def _only_other_column(sheet: Sheet, free: list[str]) -> list[str]:
    """The second of two columns is the label, whatever its name, unless it is plainly something else."""
    if len(sheet.columns) != 2 or not free:
        return []
    column = free[0]
    describes = (
        columns.is_identifying(column)
        or _holds_identities(sheet, column)
        or columns.is_acquisition(column)
        or re.search("sex|gender|^age|view|projection", columns.squash(column))
    )
    return [] if describes or len(set(map(fold, sheet.values(column)))) > max(sheet.height / 2, 2) else [column]


def _named_or_found(sheet: Sheet, wanted: str | None, option: str, found: list[str]) -> str | None:
    if wanted:
        return columns.require(wanted, sheet.columns, option, sheet.name)
    if len(found) > 1 and not restate_each_other(sheet, found):
        raise InputError(f"{sheet.name} has the columns {quoted(found)}; choose one with {option}")
    return next(iter(found), None)


def _split_columns(sheet: Sheet, options: DatasetOptions) -> tuple[str | None, dict[str, Role]]:
    split = _named_or_found(sheet, options.split_column, "--split-column", named_splits(sheet))
    if split is None:
        return None, split_flags(sheet)
    role = flagged_role(sheet, split)
    return (None, {split: role}) if role else (split, {})


def _patient_by_name(sheet: Sheet, candidates: list[str]) -> list[str]:
    """A column called `name` may as well hold classes or files, and one of 1 and 0 says who is a patient."""

    def holds_people(column: str) -> bool:
        values = set(sheet.values(column))
        if any(IMAGE_SUFFIX.search(value) or columns.is_diagnostic(value) for value in values):
            return False
        return not is_coded(sheet, column) and not any(fold(value) != "0" and is_control(value) for value in values)

    return patient_columns([column for column in candidates if names_a_person(column) and holds_people(column)])


def assign_roles(
    sheet: Sheet,
    key: str,
    options: DatasetOptions,
    own: list[str],
    *,
    has_class_folders: bool,
    key_names_files: bool,
    headers_name_patients: Callable[[], bool],
) -> Roles:
    """`own` are the columns of the first table, whose labels outrank those of tables joined to it."""
    split, flags = _split_columns(sheet, options)
    patients = [] if options.patient_pattern else columns.named(columns.PATIENT, sheet.columns)
    patients = [column for column in patients if columns.squash(column) != "caseid"] or patients
    if not sheet.headed and sheet.columns.index(key) == 1 and len(sheet.columns) > 2 and not options.patient_pattern:
        patients = sheet.columns[:1]
    patient = _named_or_found(sheet, options.patient_column, "--patient-column", patients)
    free = [column for column in sheet.columns if column not in {key, patient, split, *flags}]
    free_text = [column for column in free if not columns.is_acquisition(column) and is_free_text(sheet, column)]
    free = [column for column in free if column not in free_text]
    labels = _labels(sheet, free, key, options, own, has_class_folders=has_class_folders)
    if not labels and not has_class_folders:
        labels = _only_other_column(sheet, free)
    normal = _normal_column(sheet, free, labels, options)
    labels = [column for column in labels if column != normal]
    free = [column for column in free if column != normal]
    boxes = columns.named(columns.BOX, [column for column in free if column not in labels])
    has_boxes = len(boxes) >= 4 or any("box" in column.lower() for column in boxes)
    rest = [column for column in free if column not in labels and not (has_boxes and column in boxes)]
    withheld = [column for column in rest if columns.is_identifying(column) or _holds_identities(sheet, column)]
    reader = next(iter(columns.named(columns.READER, rest)), None)
    person = [patient] if patient else []
    if not patient and not options.patient_pattern:
        person = _patient_by_name(sheet, [*rest, *free_text] if key_names_files else [key, *rest, *free_text])
        if person and headers_name_patients():
            person = []
    attributes = [column for column in rest if column not in withheld]
    return Roles(labels, normal, person, split, flags, reader, has_boxes, attributes, withheld + free_text, free_text)
