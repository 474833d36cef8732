"""Each image's sex and age, as far as a table or a header plainly gives them."""

import json
import re

import polars as pl

from hilum.ingestion.tables.columns import squash

_SEX_COLUMN = re.compile(r"(patients?)?(sex|gender)|geschlecht|sexe|sexo|sesso")
_AGE_COLUMN = re.compile(r"(patients?)?age((in)?years)?|alter|edad|idade")
_SEXES = {
    "f": "F", "female": "F", "w": "F", "woman": "F", "weiblich": "F", "2": "F",
    "m": "M", "male": "M", "man": "M", "männlich": "M", "1": "M",
}  # fmt: skip
"""The codes are those of ISO 5218. Tables that swap them do no harm, since sexes are only compared."""
_YEARS = re.compile(r"(\d{1,3})([.,]\d+)? ?y?", re.IGNORECASE)
_OLDEST = 120
AGE_BANDS = {
    "under 2": 0,
    "2 to 11": 2,
    "12 to 17": 12,
    "18 to 39": 18,
    "40 to 64": 40,
    "65 to 79": 65,
    "80 or more": 80,
}
"""Each with its first year."""


def is_age(column: str) -> bool:
    return _AGE_COLUMN.fullmatch(squash(column)) is not None


def is_sex(column: str) -> bool:
    return _SEX_COLUMN.fullmatch(squash(column)) is not None


def _sex_and_age(values: str | None) -> tuple[str | None, int | None]:
    sex, age = None, None
    for name, value in json.loads(values or "{}").items():
        if is_sex(name):
            sex = _SEXES.get(value.casefold())
        elif is_age(name) and (years := _YEARS.fullmatch(value)) and int(years[1]) <= _OLDEST:
            age = int(years[1])
    return sex, age


def demographics(rows: pl.DataFrame) -> pl.DataFrame:
    """`sex` (F or M) and `age` (years), from the table or else from the header."""
    schema = {"sex": pl.String, "age": pl.Int64}
    sides = []
    for column in ("table_values", "header_values"):
        read = {values: _sex_and_age(values) for values in rows[column].unique()}
        sides.append(pl.DataFrame([read[values] for values in rows[column]], schema, orient="row"))
    table, header = sides
    return table.select(pl.col(name).fill_null(header[name]) for name in schema)


def age_bands(rows: pl.DataFrame) -> pl.Series:
    band_of = {age: band for band, first in AGE_BANDS.items() for age in range(first, _OLDEST + 1)}  # the last wins
    return demographics(rows)["age"].replace_strict(band_of, default=None, return_dtype=pl.String)
