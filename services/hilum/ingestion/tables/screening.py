"""Screens every table of a dataset for identities, whether or not Hilum takes labels from it."""

from collections.abc import Iterator

from hilum.domain.identities.signs import NAME, Sign, strongest
from hilum.domain.identities.text import Known
from hilum.domain.values import Value
from hilum.ingestion.tables import columns
from hilum.ingestion.tables.grid import Sheet
from hilum.ingestion.tables.identities import (
    different_values,
    holds_own_values,
    is_safe_heading,
    judge_column,
    judge_texts,
    texts_among,
)
from hilum.ingestion.tables.own import is_own_table

MAX_CHARACTERS = 20_000_000
"""Of free text, in all tables of a dataset. That takes about a minute."""
_WRITTEN_BY_HILUM = {"dataset", "reason", "notes"}


class Column(Value):
    """A column that identifies people, or may."""

    dataset: str
    table: str
    heading: str
    """'column 3' in place of one that is not known to be safe."""
    signs: tuple[Sign, ...]

    @property
    def is_sure(self) -> bool:
        return any(sign.sure for sign in self.signs)


class TableScreen:
    """For the tables of one dataset."""

    def __init__(self, dataset: str) -> None:
        self._dataset = dataset
        self._characters_left = MAX_CHARACTERS
        self.known = Known()
        self.partly_read: set[str] = set()

    def columns(self, sheet: Sheet) -> Iterator[Column]:
        own_columns = _WRITTEN_BY_HILUM if is_own_table(sheet) else set()
        if own_columns and sheet.folder is None:  # an earlier audit's table, whose paths are judged as paths
            own_columns = own_columns | {"path"}
        headings = [name for name in sheet.columns if name not in own_columns]
        values = {heading: different_values(sheet.values(heading)) for heading in headings}
        signs = {heading: judge_column(heading, values[heading]) for heading in headings}
        about_patients = list(filter(columns.is_about_patients, headings))
        if any(Sign(NAME) in signs[heading] for heading in about_patients):
            signs |= {heading: judge_column(heading, values[heading], beside_names=True) for heading in headings}
        for heading in headings:
            if own := holds_own_values(signs[heading]):
                for value in self._affordable(sheet, values[heading]):
                    self.known.add(value[:200], own)
            else:
                texts = self._affordable(sheet, texts_among(values[heading]))
                signs[heading] = strongest(signs[heading] + judge_texts(heading, texts))
            if signs[heading]:
                safe = heading if is_safe_heading(heading) else f"column {sheet.columns.index(heading) + 1}"
                yield Column(dataset=self._dataset, table=sheet.name, heading=safe, signs=tuple(signs[heading]))

    def _affordable(self, sheet: Sheet, texts: list[str]) -> list[str]:
        for position, text in enumerate(texts):
            self._characters_left -= len(text)
            if self._characters_left < 0:
                self.partly_read.add(sheet.name)
                return texts[:position]
        return texts
