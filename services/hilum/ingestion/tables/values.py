"""What a column holds, going by its values."""

import re
from collections import Counter
from functools import cache

from hilum.ingestion.files import IMAGE_SUFFIX
from hilum.ingestion.tables.grid import Sheet, line_error
from hilum.ingestion.vocabulary import fold, is_placeholder

CODES = {"1": "1", "yes": "1", "y": "1", "true": "1", "0": "0", "no": "0", "n": "0", "false": "0", "-1": "-1"}

_TICKS = {"+", "✓", "✔", "√"}
_MOST_GRADES = 4
_SAMPLE = 2_000
_WORD = re.compile(r"[^\W\d_]+")
_SENTENCE_END = re.compile(r"\w\w[.!?](\s|$)|\d[.!?]$")
_VECTOR = re.compile(r"[\[(]?[01]([ ,|]+[01])+[\])]?")
_OUTLINE = re.compile(r"[\[({]*\d[\d.]*([\s,;\[\](){}]+\d[\d.]*){3,}[\])}]*|\d+ \d+")


def _is_code(value: str) -> bool:
    return not value or fold(value) in CODES or (is_placeholder(value) and value not in _TICKS)


def is_coded(sheet: Sheet, column: str) -> bool:
    """Holds only 1, 0 and -1, or yes and no."""
    return all(map(_is_code, set(sheet.values(column))))


def refuse_stray_value(sheet: Sheet, column: str, *, beside_findings: bool) -> None:
    """A mistyped cell, grades or ticks must not drop a finding's column, since its cases would have no finding."""
    if is_coded(sheet, column):
        return
    uses = Counter(filter(None, sheet.values(column)))
    strays = {value for value in uses if not _is_code(value)}
    is_measured = sum(value[0].isdigit() for value in strays) > _MOST_GRADES  # a column 'Mass' may hold kilograms
    are_few = sum(uses[value] for value in strays) <= uses.total() / 2
    if strays and (are_few or (beside_findings and not is_measured)):
        line = next(line for line, value in zip(sheet.lines, sheet.values(column), strict=True) if value in strays)
        advice = "correct it, or choose the columns to use with --label-column"
        raise line_error(sheet.name, line, f"has a value other than 1, 0, -1 or blank under '{column}'; {advice}")


def _combinations(sheet: Sheet, names: list[str]) -> set[tuple[str, ...]]:
    return {tuple(map(fold, row)) for row in set(zip(*map(sheet.values, names), strict=True))}


def is_one_hot(sheet: Sheet, coded: list[str]) -> bool:
    """A column for each class, and exactly one 1 in every row."""
    if len(coded) < 2:
        return False
    code_of = cache(lambda cell: CODES.get(fold(cell)))
    marks = (list(map(code_of, row)) for row in zip(*map(sheet.values, coded), strict=True))
    return all(row.count("1") == 1 and "-1" not in row for row in marks)


def restate_each_other(sheet: Sheet, candidates: list[str]) -> bool:
    """As class_name and class_id do."""
    combinations = _combinations(sheet, candidates)
    return all(len(set(values)) == len(combinations) for values in zip(*combinations, strict=True))


def list_items(text: str) -> list[str]:
    if re.fullmatch(r"\[.*\]", text):  # PadChest writes a Python list
        text = re.sub(r"""[\[\]'"]""", "", text)
    return [item for item in map(str.strip, re.split(r"[|;]|,(?!\d)", text)) if item]


def names_files(sheet: Sheet, column: str) -> bool:
    values = set(sheet.values(column)) - {""}
    return bool(values) and all(map(IMAGE_SUFFIX.search, values))


def is_outline(text: str) -> bool:
    """A run-length encoding, or the corners of a box."""
    return bool(_OUTLINE.fullmatch(text))


def holds_outlines(values: set[str]) -> bool:
    """Two numbers, as in '1 2', may as well be two classes."""
    return any(is_outline(value) and len(re.findall(r"[\d.]+", value)) >= 4 for value in values)


def are_vectors(values: set[str]) -> bool:
    """As '[0, 1, 0]' is, with a place for each class."""
    stated = values - {""}
    lengths = {len(re.findall("[01]", value)) for value in stated}
    return len(lengths) == 1 and all(map(_VECTOR.fullmatch, stated))


def is_free_text(sheet: Sheet, column: str) -> bool:
    """Whether a third of its different values are sentences, or phrases that no other row repeats."""
    values = sheet.values(column)
    sample = [value[:500] for value in values[:: len(values) // _SAMPLE + 1] if value]
    uses = Counter(item for value in sample for item in list_items(value))

    def is_prose(value: str) -> bool:
        # 'Susp. pulmonary TB' only abbreviates.
        if _SENTENCE_END.search(value) and len(value.split()) >= (3 if value[-1] in ".!?" else 6):
            return True
        for item in list_items(value):
            words = len(list(filter(_WORD.search, item.split())))
            if words > 10 or (words >= 4 and uses[item] == 1 and len(uses) > 5):
                return True
        return False

    distinct = set(sample)
    return sum(map(is_prose, distinct)) > len(distinct) / 3
