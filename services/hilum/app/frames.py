"""Labels and predictions that are given as data frames or arrays.

They are saved as CSV files for the length of a job, and so are read exactly as a user's own table would be.
"""

import csv
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hilum.app.options.locations import Locator
from hilum.domain.errors import InputError
from hilum.ingestion.files import IMAGE_SUFFIX
from hilum.ingestion.reading import is_table
from hilum.ingestion.tables import columns
from hilum.ingestion.tables.matching import FileIndex
from hilum.ingestion.tables.opening import open_table

Cells = dict[str, list[str]]
"""A table, by column."""
_VALUE_COLUMNS = {"labels": "label", "predictions": "score"}
_NO_VALUE = {"nan", "<NA>", "NaT"}


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_single(value: Any) -> bool:
    """One value, and no column of them. NumPy and torch wrap theirs in arrays without a dimension."""
    return isinstance(value, str) or not isinstance(value, Iterable) or getattr(value, "ndim", None) == 0


def _cell(value: Any) -> str:
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, list | tuple | set | np.ndarray):
        return "|".join(map(_cell, value))
    if isinstance(value, float) and value.is_integer():  # a gap turns a column of 1 and 0 into floats
        return str(int(value))
    return "" if value is None or (not isinstance(value, str) and str(value) in _NO_VALUE) else str(value)


def _texts(values: Any) -> list[str]:
    if hasattr(values, "to_list"):
        values = values.to_list()
    return list(map(_cell, values.tolist() if hasattr(values, "tolist") else values))


def _with_index(table: Any, cells: Cells) -> Cells:
    """pandas often holds the file names in its index. Plain row numbers are left out."""
    index = getattr(table, "index", None)
    if not hasattr(index, "dtype") or index is None or (index.name is None and index.dtype.kind in "iu"):
        return cells
    return {str(index.name or ("index" if "path" in cells else "path")): _texts(index)} | cells


def _as_cells(given: Any, option: str) -> Cells:
    value_column = _VALUE_COLUMNS[option]
    if hasattr(given, "columns"):
        if len(set(map(str, given.columns))) < len(given.columns):
            raise InputError(f"{option}: two columns of the data frame have the same name")
        return _with_index(given, {str(name): _texts(given[name]) for name in given.columns})
    if isinstance(given, Mapping):
        if any(isinstance(value, os.PathLike) for value in given.values()):
            raise InputError(f"{option}: give the paths of several tables as a list, and not as a dict")
        is_by_file = all(IMAGE_SUFFIX.search(str(name)) for name in given)
        if is_by_file or any(map(_is_single, given.values())):
            return {"path": _texts(given), value_column: _texts(given.values())}
        return {str(name): _texts(values) for name, values in given.items()}
    if names := getattr(getattr(given, "dtype", None), "names", None):
        return {name: _texts(given[name]) for name in names}
    array = np.array(given.tolist() if hasattr(given, "tolist") else given, object)
    if array.ndim == 1 or array.shape[1:] == (1,):
        return _with_index(given, {value_column: _texts(array.ravel())})
    if array.shape[1:] == (2,) and all(map(_is_path, array[:, 0])):
        return {"path": _texts(array[:, 0]), value_column: _texts(array[:, 1])}
    raise InputError(
        f"{option}: give a path, a data frame, or an array with one value for each image. For several classes, give a "
        "data frame whose columns are named after them"
    )


def _file_names(cells: Mapping[str, Any], path_column: str | None) -> Cells:
    """Just the column that names the files, or nothing."""
    with_suffix = [name for name, values in cells.items() if any(map(IMAGE_SUFFIX.search, values))]
    named = [name for name in cells if path_column and columns.squash(name) == columns.squash(path_column)]
    found = named or with_suffix or columns.named(columns.PATH, list(cells))
    return {found[0]: list(cells[found[0]])} if found else {}


def _rows_named(others: list[Any], path_column: str | None) -> Cells:
    """The file names of the first of these tables that has any."""
    for other in others:
        if _is_path(other) and is_table(os.fspath(other)):
            other = open_table(Locator().dataset(other, ""), FileIndex([])).cells  # noqa: PLW2901
        if isinstance(other, dict) and (names := _file_names(other, path_column)):
            return names
    return {}


def _tables(given: Any, option: str) -> dict[str, Any]:
    """By a name for its file: each path as it is, and each other table as cells."""
    is_several = isinstance(given, list | tuple) and all(_is_path(v) or hasattr(v, "shape") for v in given)
    if is_several and not any(np.isscalar(value) and not _is_path(value) for value in given):
        named = {f"{option}-{number}" if len(given) > 1 else option: each for number, each in enumerate(given, 1)}
    elif option == "predictions" and isinstance(given, Mapping) and all(hasattr(v, "columns") for v in given.values()):
        named = {re.sub(r"[^\w -]", "_", str(name)): table for name, table in given.items()}
        if len({name.casefold() for name in named}) < len(given):
            raise InputError("predictions: give the models names that differ in their letters or digits")
    else:
        named = {option: given}
    return {name: each if _is_path(each) else _as_cells(each, option) for name, each in named.items()}


def _save(cells: Cells, path: Path) -> Path:
    if len(set(map(len, cells.values()))) > 1:
        sizes = ", ".join(f"{len(values):,} in '{name}'" for name, values in cells.items())
        raise InputError(f"{path.stem}: there must be one value for each image, but there are {sizes}")
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file:
        csv.writer(file).writerows([list(cells), *zip(*cells.values(), strict=True)])
    return path


@contextmanager
def as_files(datasets: list[Any], options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The options, with a file in place of each table in memory. A bare array follows the rows of another table."""
    if not all(map(_is_path, datasets)):
        raise InputError("a dataset is the path of a folder, zip or table; give a data frame as labels=")
    tables = {option: _tables(options[option], option) for option in _VALUE_COLUMNS if options.get(option) is not None}
    everything = [table for named in tables.values() for table in named.values()]
    if all(map(_is_path, everything)):
        yield options
        return
    with tempfile.TemporaryDirectory() as folder:
        saved: dict[str, list[Any]] = {option: [] for option in tables}
        for option, named in tables.items():
            for name, table in named.items():
                if _is_path(table):
                    saved[option].append(table)
                    continue
                is_bare = list(table) == [_VALUE_COLUMNS[option]]
                names = _rows_named([*everything, *datasets], options.get("path_column")) if is_bare else {}
                if is_bare and not names:
                    raise InputError(
                        f"{option}: an array does not say which image each value is for. Give a data frame with a "
                        "column of file names, or give labels= a table whose rows the array follows"
                    )
                saved[option].append(_save(names | table, Path(folder, option, f"{name}.csv")))
        yield options | saved
