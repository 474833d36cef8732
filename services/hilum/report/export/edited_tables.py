"""Reads an audit's `images.csv` and `flags.csv` after people have typed in them and saved them from a spreadsheet."""

import re
from collections.abc import Callable, Collection
from typing import Any, get_args

import polars as pl

from hilum.domain.catalogue import USABLE
from hilum.domain.errors import InputError
from hilum.domain.flags import Action
from hilum.domain.images_csv import ATTRIBUTE_PREFIX, FINDING_PREFIX, FOR_EXPORT, MARKS_OWN_TABLE, column_name, unguard
from hilum.domain.remedy import EarlierRemedy
from hilum.domain.wording import quoted
from hilum.engine.places import Place
from hilum.ingestion.tables.grid import Sheet, line_error, read_sheet
from hilum.ingestion.tables.limits import Allowance
from hilum.ingestion.tables.remedy import read_remedy
from hilum.ingestion.tables.values import CODES
from hilum.ingestion.vocabulary import fold, is_control, is_placeholder, split_name

IMAGES, FLAGS = "images.csv", "flags.csv"
_IMAGE_COLUMNS = {*MARKS_OWN_TABLE, "dataset", *FOR_EXPORT}
_FLAG_COLUMNS = {"path", "frame", "flag", "action", "dataset"}
_STATUSES = ("usable", "unreadable", "missing", "excluded", "ignored")
_NO_ROWS = "has a header but no rows"


def _open(place: Place, columns: Collection[str]) -> Sheet:
    allowance = Allowance()
    try:
        with place.open("rb") as file:
            content = file.read(allowance.bytes_left + 1)
        return read_sheet(place.name, content, lambda cell: column_name(cell) in columns, lambda _: False, allowance)
    except OSError as error:
        raise InputError(f"--audit: cannot read {place}: {error.strerror}") from error
    except InputError as error:
        if place.name == FLAGS and str(error).endswith(_NO_ROWS):  # nothing was found
            return Sheet(FLAGS, dict.fromkeys(columns, ()), ())
        raise


def _read(sheet: Sheet, columns: Collection[str]) -> pl.DataFrame:
    """Those columns, the findings and the attributes, as text with null for a blank; and each row's `line`."""
    cells = {column_name(heading): values for heading, values in sheet.cells.items()}
    if absent := sorted(set(columns) - cells.keys()):
        problem = f"{sheet.name} has no column {quoted(absent, last='or')}"
        raise InputError(f"{problem}; if an earlier Hilum wrote it, audit the dataset again, and else put it back")
    table = [pl.Series("line", sheet.lines, pl.Int64)]
    for name, values in cells.items():
        if name in columns or name.startswith((FINDING_PREFIX, ATTRIBUTE_PREFIX)):
            table.append(pl.Series(name, [unguard(value) or None for value in values], pl.String))
    return pl.DataFrame(table)


def refuse(name: str, wrong: pl.DataFrame, problem: str) -> None:
    """Raises for the first of these rows, if there is one."""
    if wrong.height:
        raise line_error(name, wrong["line"].sort()[0], problem)


def _parsed(name: str, table: pl.DataFrame, column: str, parse: Callable[[str], Any], wanted: str) -> pl.Series:
    """`parse` answers None for a cell that it cannot read, which is refused."""
    values = {text: parse(text) for text in table[column].drop_nulls().unique()}
    unread = [text for text, value in values.items() if value is None]
    refuse(name, table.filter(pl.col(column).is_in(unread)), f"needs {wanted} under '{column}'")
    return pl.Series(column, [values.get(text) for text in table[column]])


def _one_of(words: Collection[str]) -> Callable[[str], str | None]:
    return lambda text: fold(text) if fold(text) in words else None


def _whole(text: str) -> int | None:
    return int(fold(text)) if re.fullmatch(r"[0-9]{1,9}", fold(text)) else None


def _weight(text: str) -> float | None:
    is_number = re.fullmatch(r"([0-9]{1,9}[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]{1,2})?", text, re.IGNORECASE)
    return float(text.replace(",", ".")) if is_number else None


def _yes_or_no(text: str) -> bool | None:
    return {"1": True, "0": False}.get(CODES.get(fold(text), ""))


def _image_id(text: str) -> str | None:
    return text.lower() if re.fullmatch(r"[0-9a-f]{32}", text.lower()) else None


def finding_columns(images: pl.DataFrame) -> list[str]:
    """None unless the labels are multi-label."""
    return [column for column in images.columns if column.startswith(FINDING_PREFIX)]


def _classes(images: pl.DataFrame) -> pl.DataFrame:
    """Each label in its commonest spelling, so that a typed 'Normal' is no new class."""
    by_use = sorted(images["label"].drop_nulls().value_counts().rows(), key=lambda item: (item[1], item[0]))
    spelling = {fold(label): label for label, _ in by_use}
    labels = {label: None if is_placeholder(label) else spelling[fold(label)] for label, _ in by_use}
    return images.with_columns(pl.col("label").replace_strict(labels, default=None, return_dtype=pl.String))


def _findings(images: pl.DataFrame) -> pl.DataFrame:
    """A multi-label table says everything twice, and nothing tells which of the two a person has changed."""
    columns = finding_columns(images)
    marks = [_parsed(IMAGES, images, column, _yes_or_no, "1, 0 or nothing").cast(pl.Int8) for column in columns]
    images = images.with_columns(marks)
    names = {fold(column.removeprefix(FINDING_PREFIX)): column for column in columns}
    labels = images.filter(USABLE)["label"].drop_nulls().unique()
    listed = {label: [name.strip() for name in label.split("|") if name.strip()] for label in labels}
    strays = [label for label, its in listed.items() if any(fold(n) not in names and not is_control(n) for n in its)]
    problem = "has a label with no 'finding:' column; correct its spelling, or add the column"
    refuse(IMAGES, images.filter(USABLE, pl.col("label").is_in(strays)), problem)
    for name, column in names.items():
        is_listed = pl.col("label").is_in([label for label, its in listed.items() if name in map(fold, its)])
        problem = f"says one thing under 'label' and another under '{column}'; change both"
        refuse(IMAGES, images.filter(USABLE, is_listed.fill_null(False) != (pl.col(column) == 1)), problem)
        mark = pl.when(is_listed).then(1).when(~is_listed).then(pl.col(column))  # null without a label
        images = images.with_columns(mark.cast(pl.Int8).alias(column))
    spelling = {name: column.removeprefix(FINDING_PREFIX) for name, column in names.items()}
    tidy = {label: "|".join(sorted({spelling.get(fold(n), n) for n in its})) for label, its in listed.items()}
    return images.with_columns(pl.col("label").replace_strict(tidy, default=None, return_dtype=pl.String))


def read_images(audit: Place) -> tuple[pl.DataFrame, EarlierRemedy]:
    """With typed columns, in an order that no sorting in a spreadsheet changes, and numbered as `row`."""
    sheet = _open(audit / IMAGES, _IMAGE_COLUMNS)
    images = _read(sheet, _IMAGE_COLUMNS)
    images = images.with_columns(
        _parsed(IMAGES, images, "status", _one_of(_STATUSES), quoted(_STATUSES, last="or")).cast(pl.String),
        _parsed(IMAGES, images, "frame", _whole, "a whole number").cast(pl.Int64),
        _parsed(IMAGES, images, "patient", _whole, "a serial number, and never an identifier,").cast(pl.Int64),
        _parsed(IMAGES, images, "duplicate_group", _whole, "a whole number").cast(pl.Int64),
        _parsed(IMAGES, images, "series", _whole, "a whole number").cast(pl.Int64),
        _parsed(IMAGES, images, "keep", _yes_or_no, "true or false").cast(pl.Boolean).fill_null(False),
        _parsed(IMAGES, images, "weight", _weight, "a number, 0 or more,").cast(pl.Float64).fill_null(1),
        _parsed(IMAGES, images, "suggested_split", split_name, "train, val or test").cast(pl.String),
        _parsed(IMAGES, images, "image_id", _image_id, "what the audit wrote").cast(pl.String),
    )
    for column in ("path", "status", "dataset"):
        refuse(IMAGES, images.filter(pl.col(column).is_null()), f"has nothing under '{column}'")
    usable = images.filter(USABLE)
    for column in ("frame", "image_id"):
        problem = f"calls an image usable, but has nothing under '{column}'; audit the dataset again to add an image"
        refuse(IMAGES, usable.filter(pl.col(column).is_null()), problem)
    repeated = usable.filter(~pl.struct("dataset", "path", "frame").is_first_distinct())
    refuse(IMAGES, repeated, "repeats the image of an earlier line; keep one of them")
    images = _classes(images)
    if finding_columns(images):
        images = _findings(images)
    return images.sort("dataset", "path", "frame").with_row_index("row"), read_remedy(sheet)


def read_flags(audit: Place, images: pl.DataFrame) -> pl.DataFrame:
    """`row`, `flag` and `action`. A row that a person adds needs only a path and an action."""
    flags = _read(_open(audit / FLAGS, _FLAG_COLUMNS), _FLAG_COLUMNS)
    actions = quoted(get_args(Action), last="or")
    flags = flags.with_columns(
        _parsed(FLAGS, flags, "action", _one_of(get_args(Action)), actions).cast(pl.String),
        _parsed(FLAGS, flags, "frame", _whole, "a whole number").cast(pl.Int64),
        pl.col("flag").str.to_lowercase(),
    )
    refuse(FLAGS, flags.filter(pl.col("action").is_null()), f"needs {actions} under 'action'")
    if images["dataset"].n_unique() == 1:
        flags = flags.with_columns(dataset=pl.lit(None, pl.String))
    path = pl.col("path").str.replace_all("\\", "/", literal=True)
    named = images.select("row", path, its_frame="frame", its_dataset="dataset")
    # A blank stands for all frames, or for the one dataset that has the path.
    matched = flags.with_columns(path).join(named, on="path")
    matched = matched.filter(
        (pl.col("frame") == pl.col("its_frame")).fill_null(True),
        (pl.col("dataset") == pl.col("its_dataset")).fill_null(True),
    )
    in_several = matched.filter(pl.col("its_dataset").n_unique().over("line") > 1)
    refuse(FLAGS, in_several, "has a path that several datasets have; say which under 'dataset'")
    # Passing over a mistyped path would export the image that a person meant to drop.
    unmatched = flags.join(matched, on="line", how="anti").filter(action="drop")
    problem = f"drops an image that {IMAGES} does not have; copy its path and frame from there, or delete the line"
    refuse(FLAGS, unmatched, problem)
    return matched.select("row", "flag", "action")
