"""Reads a table of a model's scores."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import polars as pl

from hilum.domain.catalogue import USABLE, Catalogue, Target
from hilum.domain.errors import InputError
from hilum.domain.values import Table, Value
from hilum.domain.wording import count, quoted
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.ingestion.files import IMAGE_SUFFIX
from hilum.ingestion.tables import columns
from hilum.ingestion.tables.grid import Sheet, line_error
from hilum.ingestion.tables.matching import FileIndex
from hilum.ingestion.tables.opening import open_table
from hilum.ingestion.tables.placing import files_of_rows
from hilum.ingestion.vocabulary import is_placeholder

_SCORE_WORD = r"(p|prob|probs|proba|probability|score|scores|pred|prediction|predicted|logit|output|risk)"
_SCORE = re.compile(rf"(y|model|ai)?{_SCORE_WORD}+")
_DECISION = re.compile(r"(y|model|ai)?pred(icted|iction)?(class|label)?")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)? ?%?", re.IGNORECASE)
_FRAME = re.compile(r"frame|slice")


def _number(cell: str) -> float | None:
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(cell):
        return None
    value = float(cell.rstrip(" %").replace(",", ".")) / (100 if cell.endswith("%") else 1)
    return value if math.isfinite(value) else None


def _is_gap(cell: str) -> bool:
    return not cell or is_placeholder(cell)


def _numeric(sheet: Sheet, column: str) -> list[float]:
    """Its numbers, if they are most of it."""
    cells = [cell for cell in sheet.values(column) if not _is_gap(cell)]
    numbers = [number for number in map(_number, cells) if number is not None]
    return numbers if len(numbers) > len(cells) / 2 else []


def _of_class(name: str, candidates: Sequence[str]) -> list[str]:
    """`prob_covid` before a bare `covid`, which may well be the label."""
    word = re.escape(columns.squash(name))
    with_word = re.compile(rf"(y|model|ai)?{_SCORE_WORD}+(of|class)?{word}|{word}{_SCORE_WORD}+")
    return columns.named(with_word, candidates) or [c for c in candidates if columns.squash(c) == columns.squash(name)]


def _score_columns(
    sheet: Sheet, others: set[str], targets: Sequence[Target], named: Sequence[str]
) -> dict[Target, str]:
    named = [columns.require(name, sheet.columns, "--score-column", sheet.name) for name in named]
    numbers = {column: _numeric(sheet, column) for column in named or sheet.columns if column not in others}
    # A column of whole numbers is a label or a serial number, unless nothing else is there.
    graded = [column for column, values in numbers.items() if any(value % 1 for value in values)]
    candidates = named or graded or [column for column, values in numbers.items() if values]
    bare = [c for c in candidates for target in targets if columns.squash(c) == columns.squash(target.positive)]
    if not (named or graded) and bare and len(candidates) > len(bare):  # any of them could be the truth
        raise InputError(
            f"which column of {sheet.name} holds the score: {quoted(candidates, last='or')}? Give --score-column"
        )
    fits = {target: _of_class(target.positive, candidates) for target in targets}
    if len(targets) == 1 and not fits[targets[0]]:
        unclaimed = [c for c in candidates if named or c not in _of_class(targets[0].negative, candidates)]
        lone = unclaimed if named or not sheet.headed else []
        fits[targets[0]] = columns.named(_SCORE, unclaimed) or lone
    if any(len(fitting) > 1 for fitting in fits.values()) or not any(fits.values()):
        raise InputError(
            f"which column of {sheet.name} holds the score for {quoted(t.positive for t in targets)}? Name it after "
            f"the class, or give --score-column; the numeric columns are {quoted(candidates) or 'none'}"
        )
    return {target: fitting[0] for target, fitting in fits.items() if fitting}


def _path_column(sheet: Sheet, index: FileIndex) -> str:
    def fit(column: str) -> tuple[bool, bool, int, bool]:
        """A row's number can match numbered files by chance, so suffixes and a plain heading count first."""
        cells, heads_paths = set(sheet.values(column)) - {""}, bool(columns.named(columns.PATH, [column]))
        numbers_rows = bool(columns.named(columns.ROW_NUMBER, [column]))
        numbered = heads_paths or numbers_rows
        found = [c for c in cells if ((numbered and index.names_a_number(c)) if c.isdigit() else index.names_a_file(c))]
        return any(map(IMAGE_SUFFIX.search, found)), bool(found) and not numbers_rows, len(found), heads_paths

    best = max(sheet.columns, key=fit)
    if not fit(best)[2]:
        raise InputError(f"no column of {sheet.name} names the dataset's images")
    return best


def _refuse_confidence(sheet: Sheet, column: str) -> None:
    """Beside the predicted class, a probability that is never below a half is that of the predicted class."""
    decisions = [c for c in columns.named(_DECISION, sheet.columns) if c != column and len(set(sheet.values(c))) > 1]
    scores = _numeric(sheet, column)
    if decisions and columns.named(_SCORE, [column]) and scores and 0.5 <= min(scores) <= max(scores) <= 1:
        raise InputError(
            f"'{column}' in {sheet.name} seems to be the confidence in '{decisions[0]}'. Give the probability of the "
            "disease, or confirm this column with --score-column"
        )


class Scores(Value):
    name: str
    table: Table
    """`row`, and the column of each target that has scores."""
    notes: tuple[str, ...]


@step("ingestion", "Reading predictions", pure=False)
def read_scores(workspace: Workspace, catalogue: Catalogue, location: str, named: tuple[str, ...]) -> Scores:
    """`named` are the columns that the user chose."""
    rows = workspace.table(catalogue.table)
    targets = catalogue.labelling.targets
    sheet = open_table(location, FileIndex(rows["path"].unique(maintain_order=True).to_list()))
    if not targets:
        raise InputError("--predictions needs a dataset with at least two classes")
    merged = rows["dataset"].n_unique() > 1
    rows = rows.with_columns(file=pl.col("dataset") + "/" + pl.col("path") if merged else "path")
    index = FileIndex(rows["file"].unique(maintain_order=True).to_list())
    path_column = _path_column(sheet, index)
    frames = Counter(rows["file"])
    frame_column = next(iter(columns.named(_FRAME, sheet.columns)), "")
    chosen = _score_columns(sheet, {path_column, frame_column}, targets, named)
    for column in () if named else chosen.values():
        _refuse_confidence(sheet, column)
    files = files_of_rows(sheet, path_column, index)
    scores: dict[tuple[str, int | None], list[float | None]] = {}
    for position, (line, file) in enumerate(zip(sheet.lines, files, strict=True)):
        cells = sheet.row(position)
        values = [cells[column] for column in chosen.values()]
        if any(_number(value) is None and not _is_gap(value) for value in values):
            raise line_error(sheet.name, line, "has a score that is not a number")
        if file is None:
            continue
        frame = _number(cells.get(frame_column, "")) if frames[file] > 1 else None
        if frame is not None and frame not in range(frames[file]):
            raise line_error(sheet.name, line, "names a frame that its file lacks; frames count from 0")
        numbers = list(map(_number, values))
        if scores.setdefault((file, None if frame is None else int(frame)), numbers) != numbers:
            raise line_error(sheet.name, line, "gives an image a second, different score")
    usable = rows.filter(USABLE).select("row", "file", "frame").rows()
    found = [(row, *s) for row, file, frame in usable if (s := scores.get((file, frame)) or scores.get((file, None)))]
    schema = {"row": pl.UInt32, **{target.column: pl.Float64 for target in chosen}}
    notes = [f"In {sheet.name}, '{column}' is read as the score for {t.positive}." for t, column in chosen.items()]
    if strays := len({cell for cell, file in zip(sheet.values(path_column), files, strict=True) if cell and not file}):
        notes.append(f"{count(strays, 'row names', 'rows name')} no image of the dataset.")
    table = workspace.put_table(pl.DataFrame(found, schema, orient="row"))
    return Scores(name=sheet.name, table=table, notes=tuple(notes))
