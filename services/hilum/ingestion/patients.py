"""Decides which images are of one patient, after checking the identifiers for sense.

`patient` is the answer. `may_be_patient` is wider: it also joins images that something suggests are one person's,
against what the table says or across two sources. The suggested split keeps those together, and `leakage` warns when
the dataset's own split does not.
"""

import math

import numpy as np
import polars as pl

from hilum.domain.catalogue import USABLE
from hilum.ingestion.demographics import demographics
from hilum.ingestion.pseudonyms import alike
from hilum.stats.grouping import components, pairs_sharing

_MOST_EXAMS = 250
"""The most films of one patient in the large public sets is under 200."""
_MOST_EXAMS_UNCHECKED = 20
_MOST_YEARS = 25
_AGES = f"ages over {_MOST_YEARS} years apart"
_MOST_LIFETIMES = 2
"""If more identifiers span that many years, the ages are more likely in months or days."""
_FEWEST_EXAMS = 6
"""With fewer, it is safer to keep the images together than to doubt their identifier."""
_MOST_IDENTITIES = 20
"""A header's identifier that covers more of the table's patients is a placeholder."""


def _contradiction(unit: str, most_years: float = _MOST_YEARS) -> pl.Expr:
    """For each row, why its `unit` cannot be one person, if it cannot. One mistyped sex or age proves nothing."""
    exams = pl.col("exam").n_unique()
    women = pl.col("exam").filter(pl.col("sex") == "F").n_unique()
    men = pl.col("exam").filter(pl.col("sex") == "M").n_unique()
    both_sexes = pl.min_horizontal(women, men) >= exams / 5
    ages = pl.col("age").filter(pl.col("exam").is_first_distinct())
    years = ages.quantile(0.9, "lower") - ages.quantile(0.1, "higher")
    # With no age to go by, most of a dataset is not one person.
    most_of_dataset = (exams >= _MOST_EXAMS_UNCHECKED) & (exams > pl.col("all_exams").max() / 2) & (ages.count() == 0)
    reason = (
        pl.when(exams < _FEWEST_EXAMS).then(None)
        .when(both_sexes).then(pl.lit("both sexes"))
        .when(years > most_years).then(pl.lit(_AGES))
        .when((exams > _MOST_EXAMS) | most_of_dataset).then(pl.lit("too many examinations"))
    )  # fmt: skip
    return pl.when(pl.col(unit).is_not_null()).then(reason.over(unit))


def _dismiss(rows: pl.DataFrame, unit: str) -> pl.DataFrame:
    """Forgets the values of that column that cannot be one person, and says why in `problem`."""
    rows = rows.with_columns(problem=_contradiction(unit))
    if rows.filter(problem=_AGES)[unit].n_unique() > _MOST_LIFETIMES:
        rows = rows.with_columns(problem=_contradiction(unit, most_years=math.inf))
    return rows.with_columns(pl.when(pl.col("problem").is_null()).then(unit).alias(unit))


def _covers_few_patients(column: str) -> pl.Expr:
    """The column, without the values that are on too many of the table's patients to be anyone's own."""
    patients = pl.col("patient").drop_nulls().n_unique()
    covered = patients.over(column)
    is_placeholder = (covered > _MOST_IDENTITIES) | ((covered > 2) & (covered > patients / 2))
    return pl.when(~is_placeholder).then(column).alias(column)


def _evidence(rows: pl.DataFrame) -> pl.DataFrame:
    """Each usable row's identifiers, scoped to its source, and what they can be checked against."""
    # The slices of a scan are one examination. Those without a series cannot be told apart, so they count as one.
    scan = pl.coalesce("series", pl.lit("slices"))
    is_slice = pl.col("is_ct") | (pl.col("is_ct").mean().over("dataset") > 0.5) | (pl.len().over("dataset", "path") > 1)
    return (
        pl.concat([rows, demographics(rows)], how="horizontal")
        .filter(USABLE)
        .select(
            "row",
            "sex",
            "age",
            "series",
            "study",
            patient_alike=pl.coalesce(alike("patient"), alike("header_patient")),
            header_alike=alike("header_patient"),
            patient=pl.col("source") + "/" + pl.col("patient"),
            header_patient=pl.col("source") + "/" + pl.col("header_patient"),
            exam=pl.when(is_slice).then(scan).otherwise(pl.col("pixel_digest")),
            dataset="dataset",
        )
        .with_columns(all_exams=pl.col("exam").n_unique().over("dataset"))
    )


def _checked(rows: pl.DataFrame) -> pl.DataFrame:
    """Without the identifiers that make no sense. `problem` says what was wrong with a row's own."""
    rows = _dismiss(rows, "patient").rename({"problem": "table_problem"})
    rows = _dismiss(rows, "header_patient")
    rows = rows.with_columns(patient_problem=pl.coalesce("table_problem", "problem"))
    # Some anonymisers and converters give every file the same study and series.
    rows = _dismiss(_dismiss(rows, "study"), "series")
    rows = rows.with_columns(map(_covers_few_patients, ("header_patient", "study", "series")))
    # Ages may be in months. So images that only their ages tell apart are still kept in one suggested split.
    is_believed = pl.coalesce("patient", "header_patient").is_not_null() & pl.col("table_problem").is_null()
    return rows.with_columns(
        patient_alike=pl.when(is_believed | (pl.col("patient_problem") == _AGES)).then("patient_alike"),
        header_alike=pl.when(pl.col("header_patient").is_not_null()).then("header_alike"),
    )


def _serial_numbers(rows: pl.DataFrame) -> pl.Series:
    """In order of content. Where a table leaves a patient blank, the header may tie the image to one that it names."""
    tied = [
        pl.when(pl.col(column).is_not_null()).then(pl.col("patient").drop_nulls().first().over(column))
        for column in ("header_patient", "study", "series")
    ]
    people = rows.select(pl.coalesce("patient", *tied, "header_patient")).to_series()
    serials = {name: str(serial) for serial, name in enumerate(people.drop_nulls().unique(maintain_order=True), 1)}
    return people.replace_strict(serials, default=None, return_dtype=pl.String)


def _possible_patients(rows: pl.DataFrame) -> pl.Series:
    columns = ("patient", "patient_alike", "header_alike", "study", "series")
    links = np.concatenate([pairs_sharing(rows[column].to_list()) for column in columns])
    return pl.Series(components(rows.height, links), dtype=pl.Int64)


def identify_patients(rows: pl.DataFrame) -> pl.DataFrame:
    """Makes `patient` a serial number, checks `study` and `series`, and adds `may_be_patient` and `patient_problem`."""
    known = _checked(_evidence(rows))
    known = known.with_columns(patient=_serial_numbers(known))
    found = known.select(
        "row",
        "patient",
        "study",
        "series",
        may_be_patient=_possible_patients(known),
        patient_problem=pl.when(pl.col("patient").is_null()).then("patient_problem"),
    )
    rows = rows.drop("patient", "header_patient", "study", "series")
    return rows.join(found, on="row", how="left", maintain_order="left")
