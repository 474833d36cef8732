"""Reduces table columns, headers and file traits to a few levels that are safe to print."""

import json
from collections import defaultdict
from itertools import pairwise
from typing import Literal

import numpy as np
import polars as pl

from hilum.domain.catalogue import MIN_PATIENTS_TO_PRINT, RARE, USABLE, Attribute
from hilum.domain.hiding import stand_ins
from hilum.domain.identities.text import signs_in
from hilum.domain.safe_words import looks_like_full_name
from hilum.ingestion.tables.columns import is_acquisition, is_diagnostic, is_numbering
from hilum.ingestion.vocabulary import fold

MAX_LEVELS = 30
_MAX_NUMBERS_AS_LEVELS = 8
_NUMBER_BINS = 5
_DESCRIBES_THE_PATIENT = {"age", "sex", "view"}
_DATE = (
    r"\b\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}(\b|T)|^(19|20)\d\d((0\d|1[0-2])[0-3]\d)?$"
    r"|(?i)\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b.*\b(19|20)\d\d\b"
)

Source = Literal["origin", "table", "header", "file"]


def _unpacked(column: pl.Series) -> dict[str, pl.Series]:
    """A series for each name in a column of JSON objects. Each different object is parsed once."""
    filled = column.fill_null("{}")
    texts = filled.unique()
    values: defaultdict[str, list[str | None]] = defaultdict(lambda: [None] * len(texts))
    for number, text in enumerate(texts):
        for name, value in json.loads(text).items():
            values[name][number] = value
    numbers = filled.replace_strict(texts, pl.int_range(len(texts), eager=True), return_dtype=pl.UInt32)
    return {name: pl.Series(values[name], dtype=pl.String).gather(numbers) for name in sorted(values)}


def _file_traits(rows: pl.DataFrame) -> dict[str, pl.Series]:
    traits = rows.select(
        pl.col("format").alias("file format"),
        pl.max_horizontal("width", "height").alias("image size"),
        (pl.col("width") / pl.col("height")).round(2).alias("aspect ratio"),
        "colour",
        pl.col("bits").alias("bit depth"),
    )
    return traits.cast(pl.String).to_dict()


def _binned(numbers: pl.Series) -> pl.Series:
    """Fifths, with rounded edges so that no one's exact value is printed. A very common value stands alone."""
    present = numbers.drop_nulls().to_numpy()
    values, counts = np.unique(present, return_counts=True)
    alone = values if len(values) <= _MAX_NUMBERS_AS_LEVELS else values[counts > len(present) / _NUMBER_BINS]
    names = {value: f"{value:g}" for value in alone}
    rest = present[~np.isin(present, alone)]
    if len(rest):
        cuts = np.quantile(rest, np.arange(1, _NUMBER_BINS) / _NUMBER_BINS)
        decimals = 1 - int(np.floor(np.log10(max(cuts[-1] - cuts[0], np.ptp(rest) / 100, 1e-9))))
        edges = np.unique(cuts.round(decimals))
        spans = [f"under {edges[0]:g}", *(f"{a:g} to {b:g}" for a, b in pairwise(edges)), f"{edges[-1]:g} or more"]
        names |= {value: spans[np.searchsorted(edges, value, side="right")] for value in np.unique(rest)}
    return numbers.replace_strict(names, default=None, return_dtype=pl.String)


def _levels(values: pl.Series, people: pl.Series, source: Source) -> pl.Series | None:
    """None for a column that names rows or people rather than describing them."""
    stated, distinct = values.drop_nulls(), values.drop_nulls().n_unique()
    nearly_unique = distinct > max(people.filter(values.is_not_null()).n_unique() / 2, _MAX_NUMBERS_AS_LEVELS)
    if source == "table" and stated.str.contains(_DATE).sum() > 0.9 * len(stated):
        years = values.str.extract(r"((?:19|20)\d\d)")
        return _levels(years, people, "header") if years.count() else None
    numbers = values.str.replace(r"^(-?\d+),(\d{1,2})$", "$1.$2").cast(pl.Float64, strict=False)
    numbers = numbers.set(~numbers.is_finite().fill_null(True), None)
    if numbers.count() > 0.9 * len(stated):
        present = numbers.drop_nulls().to_numpy()
        counts_rows = distinct == len(stated) > 20 and np.ptp(present) < 1.5 * distinct
        serial = (
            source == "table" and nearly_unique and (present % 1 == 0).all() and (present.max() >= 1000 or counts_rows)
        )
        return None if serial else _binned(numbers)
    if nearly_unique and source == "table":
        return None
    by_use = sorted(stated.value_counts().rows(), key=lambda item: (item[1], item[0]))
    spelling = {fold(value): value for value, _ in by_use}
    return values.replace({value: spelling[fold(value)] for value, _ in by_use})


def _pool_rare(levels: pl.Series, people: pl.Series) -> pl.Series:
    sizes = (
        pl.DataFrame({"level": levels, "person": people})
        .drop_nulls()
        .group_by("level")
        .agg(pl.col("person").n_unique())
    )
    common = (
        sizes.filter(pl.col("person") >= MIN_PATIENTS_TO_PRINT)
        .sort("person", "level", descending=True)
        .head(MAX_LEVELS)
    )
    return levels.set((~levels.is_in(common["level"].implode())).fill_null(False), RARE)


def _may_be_a_name(level: str, patients: int, *, acquisition: bool) -> bool:
    """Hospitals are named as people are. So are origins and diseases, but many patients share those."""
    if "^" in level:  # as DICOM writes a person's name
        return True
    if any(sign.sure for sign in signs_in(level)):  # such as a doctor's practice among the sites
        return True
    return looks_like_full_name(level) and not acquisition and patients < MIN_PATIENTS_TO_PRINT


def _printable(levels: pl.Series, patients: pl.Series, *, acquisition: bool, anonymous: bool) -> pl.Series:
    """With stand-ins for the levels that may not be printed. They are analysed all the same."""
    sizes = (
        pl.DataFrame({"level": levels, "patient": patients})
        .drop_nulls("level")
        .group_by("level", maintain_order=True)
        .agg(pl.col("patient").drop_nulls().n_unique())
    )
    doubtful = [
        level for level, size in sizes.rows() if anonymous or _may_be_a_name(level, size, acquisition=acquisition)
    ]
    return levels.replace(stand_ins("value", doubtful))


def derive_attributes(rows: pl.DataFrame, *, anonymous: bool) -> tuple[pl.DataFrame, list[Attribute], list[str]]:
    """The catalogue with a column for each attribute, the attributes, and the columns that identify rows."""
    usable = rows.select(USABLE).to_series()
    people = rows.select(pl.coalesce("patient", "study", "series", "key")).to_series()
    raw: dict[Source, dict[str, pl.Series]] = {
        "origin": {"origin": rows["dataset"]} if rows["dataset"].n_unique() > 1 else {},
        "table": _unpacked(rows["table_values"]),
        "header": _unpacked(rows["header_values"]),
        "file": _file_traits(rows),
    }
    attributes: dict[str, Attribute] = {}
    identifying = []
    for source, columns in raw.items():
        for name, everything in columns.items():
            values = everything.set(~usable, None)
            if not values.count():
                continue
            levels = values if source == "origin" else _levels(values, people, source)
            # A few values of "hospital ID" are sites; many are people.
            if levels is None or (source == "table" and is_numbering(name) and values.n_unique() > MAX_LEVELS):
                identifying.append(name)
                continue
            acquisition = is_acquisition(name) if source == "table" else name not in _DESCRIBES_THE_PATIENT
            attribute = Attribute(
                name=f"{name} ({source})" if name in attributes else name,
                source=source,
                acquisition=acquisition,
                diagnostic=is_diagnostic(name),
            )
            attributes[attribute.name] = attribute
            if source != "origin":
                levels = _pool_rare(levels, people)
            if source in {"table", "header"}:
                levels = _printable(levels, rows["patient"], acquisition=acquisition, anonymous=anonymous)
            rows = rows.with_columns(levels.alias(attribute.column))
    return rows.drop("table_values", "header_values"), list(attributes.values()), identifying
