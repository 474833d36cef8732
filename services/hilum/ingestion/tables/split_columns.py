"""Finds the columns that say which split a row is in, and reads them."""

import re
from collections.abc import Sequence

from hilum.domain.splits import Role, role_of
from hilum.ingestion.tables import columns
from hilum.ingestion.tables.grid import Row, Sheet
from hilum.ingestion.tables.values import CODES, is_coded, names_files
from hilum.ingestion.vocabulary import fold, is_placeholder, split_as_called, split_name

_MOST_SPLITS = 10
_FLAG = re.compile(r"(?P<prefix>is|in|for)?(?P<word>train(ing)?|val(id|idation)?|test|holdout)(set|split)?")


def _names_splits(sheet: Sheet, column: str) -> bool:
    """As 'tr' and 'te' do, or 'training cohort' and 'test cohort'."""
    values = {value for value in set(sheet.values(column)) if value}
    if len(values) > _MOST_SPLITS or columns.is_diagnostic(column) or names_files(sheet, column):
        return False
    roles = [role_of(fold(value)) for value in values]
    placed = list(filter(None, roles))
    return "train" in placed and len(set(placed)) > 1 and len(placed) > len(roles) / 2


def named_splits(sheet: Sheet) -> list[str]:
    """The columns that hold the names of splits, by the surest sign that any column has."""
    return (
        columns.named(columns.SPLIT, sheet.columns)
        or [column for column in sheet.columns if all(map(split_name, set(sheet.values(column))))]
        or [column for column in sheet.columns if _names_splits(sheet, column)]
    )


def flagged_role(sheet: Sheet, column: str) -> Role | None:
    """The split that a column of yes and no, such as `is_test`, marks."""
    flag = _FLAG.fullmatch(columns.squash(column))
    return role_of(flag["word"]) if flag and is_coded(sheet, column) else None


def split_flags(sheet: Sheet) -> dict[str, Role]:
    flags = {column: role for column in sheet.columns if (role := flagged_role(sheet, column))}
    if "train" in flags.values():
        return flags
    return {column: role for column, role in flags.items() if _is_plainly_a_split(sheet, column)}


def _is_plainly_a_split(sheet: Sheet, column: str) -> bool:
    """A column `test` may hold a laboratory result, and an `is_valid` that most rows have may mark sound images."""
    name = columns.squash(column)
    if name == "isvalid":
        marked = sum(CODES.get(fold(value)) == "1" for value in sheet.values(column))
        return 0 < marked < sheet.height / 2
    return name not in {"test", "val", "valid"}


def splits_of(row: Row, column: str | None, flags: dict[str, Role]) -> Sequence[str]:
    if not flags:
        value = row.get(column or "", "")
        return [split_as_called(value) or fold(value)] if value and not is_placeholder(value) else []
    marks = {role: CODES.get(fold(row[flag])) for flag, role in flags.items()}
    if "1" in marks.values():
        return [role for role, mark in marks.items() if mark == "1"]
    if set(marks.values()) != {"0"}:
        return []
    # Rows that no flag marks make up the split that has none.
    return [role for role in ("train", "test") if role not in marks][:1]
