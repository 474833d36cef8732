"""Opens a dataset's tables, wherever they lie."""

from functools import partial

from hilum.domain.errors import InputError, UnreadableImageError
from hilum.engine.places import locate, path_within
from hilum.ingestion.files import IMAGE_SUFFIX, Inventory
from hilum.ingestion.source import Source
from hilum.ingestion.tables import columns
from hilum.ingestion.tables.grid import Sheet, read_sheet, read_workbook
from hilum.ingestion.tables.limits import Allowance, table_error
from hilum.ingestion.tables.matching import FileIndex


def _is_file(index: FileIndex, cell: str) -> bool:
    return bool(IMAGE_SUFFIX.search(cell)) or (not columns.is_heading(cell) and index.names_a_file(cell))


def _sheet(name: str, content: bytes, index: FileIndex, allowance: Allowance) -> Sheet:
    return read_sheet(name, content, columns.is_heading, partial(_is_file, index), allowance)


def _read_outside(location: str, allowance: Allowance) -> bytes:
    try:
        with locate(location).open("rb") as file:
            return file.read(allowance.bytes_left + 1)
    except OSError as error:
        raise InputError(
            f"cannot read the table {location}: {error.strerror}", anonymous=f"cannot read a table: {error.strerror}"
        ) from error


def open_table(location: str, index: FileIndex, allowance: Allowance | None = None) -> Sheet:
    """A table outside the dataset."""
    allowance = allowance or Allowance()
    return _sheet(locate(location).name, _read_outside(location, allowance), index, allowance)


class TableOpener:
    """Opens the tables of one dataset, which share one allowance."""

    def __init__(self, source: Source, inventory: Inventory, index: FileIndex) -> None:
        self._source, self._inventory, self._index = source, inventory, index
        self._allowance = Allowance()
        self.opened: set[str] = set()
        """The paths of those that lie in the dataset."""

    def inside(self, path: str) -> Sheet:
        sheet = _sheet(path, self._read(path), self._index, self._allowance)
        sheet.folder = path[: path.rfind("/") + 1]
        return sheet

    def at(self, location: str) -> Sheet:
        """The table that the user names, which may lie inside the dataset's zip."""
        path = self._path_of(location)
        return self.inside(path) if path else open_table(location, self._index, self._allowance)

    def all_inside(self, path: str) -> list[Sheet]:
        """With the other sheets of a workbook."""
        return self._sheets(path, self._read(path))

    def all_at(self, location: str) -> list[Sheet]:
        if path := self._path_of(location):
            return self.all_inside(path)
        return self._sheets(locate(location).name, _read_outside(location, self._allowance))

    def _sheets(self, name: str, content: bytes) -> list[Sheet]:
        if name.lower().endswith(".xlsx") and content.startswith(b"PK") and len(content) <= self._allowance.bytes_left:
            return read_workbook(name, content, columns.is_heading, partial(_is_file, self._index), self._allowance)
        return [_sheet(name, content, self._index, self._allowance)]

    def _read(self, path: str) -> bytes:
        self.opened.add(path)
        try:
            return self._source.read(path, self._allowance.bytes_left + 1)
        except UnreadableImageError as error:
            raise table_error(path, f"cannot be read: {error.anonymous or 'the file is damaged'}") from error

    def _path_of(self, location: str) -> str | None:
        root = self._source.root
        paths = (location.removeprefix(f"{root}/"), path_within(locate(location), root))
        return next((path for path in paths if path and path in self._inventory.others), None)
