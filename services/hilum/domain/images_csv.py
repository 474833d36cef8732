"""The format of `images.csv`, which audits both write and read."""

import re

COLUMNS = (
    "path", "frame", "status", "reason", "label", "patient", "split", "duplicate_group", "keep", "weight",
    "suggested_split", "dataset", "mask_problem", "shortcut_score", "apparent_source", "mask_fault", "notes",
)  # fmt: skip
MARKS_OWN_TABLE = frozenset(COLUMNS[:11])
REMEDY, WEIGHTS_FROM = "remedy", "weights_from"
"""They follow the checks' columns, and have one value in every row."""
IN_PIXELS = "remedy_in_pixels"
"""It follows them where the files are an export's, and already cropped or equalised."""
REMEDY_SEPARATOR = "|"
FINDING_PREFIX = "finding:"
ATTRIBUTE_PREFIX = "attribute:"
FOR_EXPORT = ("image_id", "dropped_by", "series")
"""They follow the checks' columns and the findings. The first two tell an export what changed since the audit."""
FLAG_SEPARATOR = "|"
MARKS_EXPORT = "export_version"
"""Only the `images.csv` inside an export has this column."""

_FORMULA = re.compile(r"'*(?!-\d+$)[=+\-@\t\r]")


def column_name(heading: str) -> str:
    """As Hilum spells it. What follows `finding:` or `attribute:` is the dataset's own word."""
    name, colon, rest = heading.partition(":")
    return name.casefold().replace(" ", "_") + colon + rest


def guard(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
