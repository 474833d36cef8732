"""A Parquet file that embeds images, as a folder of those images and a `metadata.csv`.

Hugging Face keeps each image as a struct of `bytes` and `path`. They are unpacked one row group at a time.
"""

import io
import re
import threading
from bisect import bisect_right
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

import polars as pl

from hilum.domain.errors import UnreadableImageError
from hilum.ingestion.archives.archive import Admit, Opener, Sizes
from hilum.ingestion.archives.parquet_layout import Layout, RowGroup
from hilum.ingestion.archives.parquet_table import as_text, class_names, split_in_name, text_bytes
from hilum.ingestion.archives.recent import RecentlyUsed
from hilum.ingestion.walking import is_hidden

TABLE = "metadata.csv"
MAX_ROW_GROUP_BYTES = 2**30
MAX_TABLE_BYTES = 2**28

_IMAGE_COLUMN = re.compile(r"image|img|png|jpe?g|dicom|bytes", re.IGNORECASE)
_MASK_COLUMN = re.compile(r"mask|seg|annotation|label", re.IGNORECASE)
_NOT_AN_IMAGE_NAME = re.compile(r".*\.(zip|parquet|csv|tsv|xlsx|jsonl?|yaml|gz)(?<!nii\.gz)", re.IGNORECASE)
_LONGEST_NAME = 255


class NoImagesError(Exception):
    """The file is a plain table."""


class _Cell(NamedTuple):
    column: str
    row: int


def _is_embedded_file(kind: object) -> bool:
    return isinstance(kind, pl.Struct) and kind.to_schema().get("bytes") == pl.Binary


def _image_columns(schema: pl.Schema) -> list[str]:
    if any(isinstance(kind, pl.List | pl.Array) and _is_embedded_file(kind.inner) for kind in schema.values()):
        raise UnreadableImageError("a Parquet file with a list of images in each row; save one image a row")
    return [
        name
        for name, kind in schema.items()
        if _is_embedded_file(kind) or (kind == pl.Binary and _IMAGE_COLUMN.search(name))
    ]


def _plain_name(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text)


def _file_names(paths: list[str | None]) -> list[str]:
    """The images' own names if those tell them apart; else each begins with its row's number."""
    names = [re.split(r"[\\/]", path or "")[-1] for path in paths]
    names = ["" if is_hidden(name) or _NOT_AN_IMAGE_NAME.fullmatch(name) else name for name in names]
    if all(names) and len({name.casefold() for name in names}) == len(names):
        return names
    digits = len(str(len(names)))
    return [f"row{row:0{digits}d}-{name}".rstrip("-") for row, name in enumerate(names, 1)]


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (
        pl.exceptions.PolarsError, pl.exceptions.PanicException,
        OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError,
    ) as error:  # fmt: skip
        raise UnreadableImageError("the Parquet file is truncated or damaged") from error


class Parquet:
    def __init__(self, name: str, opener: Opener, recent: RecentlyUsed, admit: Admit) -> None:
        self._opener, self._recent = opener, recent
        self._lock = threading.Lock()
        with _explained():
            with opener() as file:
                layout = Layout(file)
                file.seek(0)
                self._schema = pl.Schema(pl.read_parquet_schema(file))
                if not (columns := _image_columns(self._schema)):
                    raise NoImagesError
                self._groups = layout.row_groups()
                file.seek(0)
                classes = class_names(pl.read_parquet_metadata(file))
            self._check_sizes(columns)
            unpacked_bytes = sum(sum(group.unpacked_bytes.values()) for group in self._groups)
            admit(len(columns) * sum(group.rows for group in self._groups), unpacked_bytes)
            self._cells: dict[str, _Cell] = {}
            self._table = self._list_images(columns, classes, split_in_name(name))
        self._names = dict.fromkeys([TABLE, *self._cells]).keys()
        admit(0, len(self._table))

    def _check_sizes(self, image_columns: list[str]) -> None:
        if any(sum(group.unpacked_bytes.values()) > MAX_ROW_GROUP_BYTES for group in self._groups):
            raise UnreadableImageError(
                "a Parquet file with a row group over the limit of 1 GiB; save it with fewer rows in each group"
            )
        others = (
            size for group in self._groups for name, size in group.unpacked_bytes.items() if name not in image_columns
        )
        self._check_table_size(sum(others))

    @staticmethod
    def _check_table_size(size: int) -> None:
        if size > MAX_TABLE_BYTES:
            raise UnreadableImageError(
                f"a Parquet file whose other columns are over the limit of {MAX_TABLE_BYTES // 2**20} MiB"
            )

    def _list_images(self, columns: list[str], classes: dict[str, list[str]], split: str | None) -> bytes:
        """Notes each member's cell, and answers with the table."""
        # A column of paths with no bytes points to files elsewhere.
        columns = [c for c in columns if any(self._column(c, group).count() for group in self._groups)]
        if not columns:
            raise NoImagesError
        others = self._read([pl.nth(at) for at, name in enumerate(self._schema) if name not in columns])
        longest_class = {column: max(map(len, names)) for column, names in classes.items()}
        self._check_table_size(sum(text_bytes(c) * max(longest_class.get(c.name, 0) // 8, 1) for c in others))
        text = as_text(others, classes)
        table = pl.DataFrame([c.rename("original_file_name") if c.name == "file_name" else c for c in text])
        images = [column for column in columns if not _MASK_COLUMN.search(column)] or columns[:1]
        masks = [column for column in columns if column not in images]
        parts = []
        for column in images:
            names = _file_names(self._paths(column, table))
            if len(images) > 1:
                names = [f"{_plain_name(column)}-{name}" for name in names]
            self._cells |= {name: _Cell(column, row) for row, name in enumerate(names)}
            for mask in masks if len(images) == 1 else ():
                folder = f"{_plain_name(mask)} masks"
                self._cells |= {f"{folder}/{name}": _Cell(mask, row) for row, name in enumerate(names)}
            parts.append(pl.DataFrame([pl.Series("file_name", names), *table]))
        table = pl.concat(parts).drop("original_file_name", strict=False)
        if split and "split" not in map(str.lower, table.columns):
            table = table.with_columns(split=pl.lit(split))
        return table.write_csv().encode()

    def _paths(self, column: str, table: pl.DataFrame) -> list[str | None]:
        rows = sum(group.rows for group in self._groups)
        kind = self._schema[column]
        paths = pl.Series([None] * rows, dtype=pl.String)
        if isinstance(kind, pl.Struct) and kind.to_schema().get("path") == pl.String:
            path = self._whole(column).struct.field("path").str.tail(_LONGEST_NAME)
            paths = pl.concat(self._read([path], group) for group in self._groups).to_series()
        if "original_file_name" in table.columns:
            paths = table["original_file_name"].fill_null(paths)
        return paths.to_list()

    def _whole(self, column: str) -> pl.Expr:
        """By position, since polars takes some names for patterns."""
        return pl.nth(self._schema.names().index(column))

    def _read(self, columns: list[pl.Expr], group: RowGroup | None = None) -> pl.DataFrame:
        with self._lock, self._opener() as file:
            file.seek(0)
            rows = pl.scan_parquet(file)
            return (rows.slice(group.first_row, group.rows) if group else rows).select(columns).collect()

    def _column(self, column: str, group: RowGroup) -> pl.Series:
        content = self._whole(column)
        if self._schema[column] != pl.Binary:
            content = content.struct.field("bytes")
        key = (self, column, group.first_row)
        return self._recent.get(key, group.unpacked_bytes[column], lambda: self._read([content], group).to_series())

    def _group_of(self, cell: _Cell) -> RowGroup:
        return self._groups[bisect_right(self._groups, cell.row, key=lambda group: group.first_row) - 1]

    def _value(self, cell: _Cell) -> pl.Series:
        group = self._group_of(cell)
        with _explained():
            return self._column(cell.column, group).slice(cell.row - group.first_row, 1)

    def names(self) -> Collection[str]:
        return self._names

    def row_of(self, name: str) -> int:
        return self._cells[name].row if name in self._cells else 0

    def sizes(self, name: str) -> Sizes:
        if name == TABLE:
            return Sizes(len(self._table), len(self._table))
        cell = self._cells[name]
        group = self._group_of(cell)
        return Sizes(int(self._value(cell).bin.size().sum()), group.packed_bytes[cell.column] // group.rows)

    def rough_size(self, name: str) -> int:
        """The mean in its row group, which is known without unpacking that."""
        if name == TABLE:
            return len(self._table)
        cell = self._cells[name]
        group = self._group_of(cell)
        return group.packed_bytes[cell.column] // group.rows

    def open(self, name: str) -> IO[bytes]:
        return io.BytesIO(self._table if name == TABLE else self._value(self._cells[name]).item() or b"")
