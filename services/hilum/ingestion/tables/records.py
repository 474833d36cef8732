"""The lines of a table in JSON: a list of records, JSON Lines, COCO, or lists by split."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from hilum.ingestion.files import IMAGE_SUFFIX
from hilum.ingestion.tables.delimited import decoded
from hilum.ingestion.tables.limits import Line, check_shape, collect, over_limit, table_error
from hilum.ingestion.vocabulary import is_control, split_name

MAX_VALUES = 5_000_000

Record = dict[str, Any]

# Numbers stay as they were typed, as in every other format.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_SPACE = re.compile(r"[\s\ufeff]*")
_NOT_ABOUT_THE_IMAGE = {"id", "width", "height", "license", "coco_url", "flickr_url", "date_captured", "extra"}
_NOT_A_TABLE = "is JSON, but no table; it must hold a record for each image, or be in the COCO format"


def _documents(name: str, text: str) -> list[Any]:
    """One, or one a line."""
    if sum(map(text.count, ",[{")) > MAX_VALUES:
        raise over_limit(name, f"{MAX_VALUES:,} values in JSON")
    documents: list[Any] = []
    at = 0
    try:
        while (space := _SPACE.match(text, at)) and space.end() < len(text):
            document, at = _DECODER.raw_decode(text, space.end())
            documents.append(document)
            check_shape(name, len(documents), 1)
    except json.JSONDecodeError as error:
        raise table_error(name, f"is not valid JSON at line {error.lineno}") from None
    except RecursionError:
        raise table_error(name, "is nested too deeply to be a table") from None
    return documents


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _from_coco(document: Record) -> tuple[list[Record], list[str]]:
    """A row for each annotation, and one for each image that has none."""
    names = {category["id"]: category["name"] for category in document["categories"]}
    found = defaultdict(list)
    for annotation in document.get("annotations") or []:
        found[annotation["image_id"]].append(names[annotation["category_id"]])
    if len({image["id"] for image in document["images"]}) < len(document["images"]):
        raise ValueError("two images share an id")
    # Annotations may have been withheld, or normal films may have a category of their own.
    means_normal = bool(found) and not any(map(is_control, {name for kinds in found.values() for name in kinds}))
    records = []
    for image in document["images"]:
        traits = {key: value for key, value in image.items() if key not in _NOT_ABOUT_THE_IMAGE}
        labels = dict.fromkeys(found.get(image["id"]) or ["No Finding" if means_normal else ""])
        records += [traits | {"category": label, "box": ""} for label in labels]
    bare = any(image["id"] not in found for image in document["images"])
    outcome = "counts as 'No Finding'" if means_normal else "has a blank label"
    return records, [f"In a COCO file, an image with no annotation {outcome}."] if bare else []


def _from_mapping(name: str, document: Record) -> list[Record]:
    lists = {key: value for key, value in document.items() if value and _is_records(value)}
    if lists and all(map(split_name, lists)):
        return [{"split": split} | record for split, records in lists.items() for record in records]
    if len(lists) == 1:
        return next(iter(lists.values()))
    if document and all(map(IMAGE_SUFFIX.search, document)):
        by_file = document.items()
        return [{"file": file} | (value if isinstance(value, dict) else {"label": value}) for file, value in by_file]
    if any(isinstance(value, str) and IMAGE_SUFFIX.search(value) for value in document.values()):
        return [document]  # JSON Lines of one line
    raise table_error(name, _NOT_A_TABLE)


def _cell_text(value: Any) -> str:
    """A list is written as several findings are. Anything deeper, such as boxes, is left out."""
    if isinstance(value, list):
        items = [item.get("name") or item.get("label") if isinstance(item, dict) else item for item in value]
        return "|".join(item for item in items if isinstance(item, str))
    if isinstance(value, bool):
        return str(value).lower()
    return value if isinstance(value, str) else ""


def _flattened(record: Record) -> dict[str, str]:
    cells: dict[str, str] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            cells |= {f"{key}.{inner}": _cell_text(item) for inner, item in value.items()}
        else:
            cells[key] = _cell_text(value)
    return cells


def _lines(name: str, records: list[Record]) -> Iterator[Line]:
    check_shape(name, len(records), 1)
    columns: dict[str, str] = {}
    for record in records:
        columns |= _flattened(record)
        check_shape(name, len(records), len(columns))
    yield 0, list(columns)
    for number, record in enumerate(records, 1):
        cells = _flattened(record)
        yield number, [cells.get(column, "") for column in columns]


def json_lines(name: str, content: bytes) -> tuple[list[Line], list[str]]:
    """The header and a line for each record; and what was assumed."""
    documents = _documents(name, decoded(name, content))
    notes: list[str] = []
    records: Any = documents[0] if len(documents) == 1 else documents
    if isinstance(records, dict) and records.keys() >= {"images", "categories"}:
        try:
            records, notes = _from_coco(records)
        except (LookupError, TypeError, AttributeError, ValueError):
            problem = "is not a sound COCO file; each image needs an id of its own, and each annotation a category"
            raise table_error(name, problem) from None
    elif isinstance(records, dict):
        records = _from_mapping(name, records)
    if not _is_records(records):
        raise table_error(name, _NOT_A_TABLE)
    try:
        lines = collect(name, _lines(name, records))
        for _, cells in lines:
            "".join(cells).encode()
    except UnicodeEncodeError:
        raise table_error(name, "holds half of a Unicode character; export it again") from None
    return lines, notes
