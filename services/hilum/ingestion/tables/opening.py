"""Opens a dataset's tables, wherever they lie."""

from hilum.domain.errors import InputError, UnreadableImageError
from hilum.engine.places import locate, path_within
from hilum.ingestion.files import IMAGE_SUFFIX, Inventory
from hilum.ingestion.source import Source
from hilum.ingestion.tables import columns
from hilum.ingestion.tables.grid import Sheet, read_sheet
from hilum.ingestion.tables.limits import Allowance, table_error
from hilum.ingestion.tables.matching import FileIndex


def _sheet(name: str, content: bytes, index: FileIndex, allowance: Allowance) -> Sheet:
    def is_file(cell: str) -> bool:
        return bool(IMAGE_SUFFIX.search(cell)) or (not columns.is_heading(cell) and index.names_a_file(cell))

    return read_sheet(name, content, columns.is_heading, is_file, allowance)


def open_table(location: str, index: FileIndex, allowance: Allowance | None = None) -> Sheet:
    """A table outside the dataset."""
    path = locate(location)
    allowance = allowance or Allowance()
    try:
        with path.open("rb") as file:
            content = file.read(allowance.bytes_left + 1)
    except OSError as error:
        raise InputError(
            f"cannot read the table {location}: {error.strerror}", anonymous=f"cannot read a table: {error.strerror}"
        ) from error
    return _sheet(path.name, content, index, allowance)


class TableOpener:
    """Opens the tables of one dataset, which share one allowance."""

    def __init__(self, source: Source, inventory: Inventory, index: FileIndex) -> None:
        self._source, self._inventory, self._index = source, inventory, index
        self._allowance = Allowance()
        self.opened: set[str] = set()
        """The paths of those that lie in the dataset."""

    def inside(self, path: str) -> Sheet:
        self.opened.add(path)
        try:
            content = self._source.read(path, self._allowance.bytes_left + 1)
        except UnreadableImageError as error:
            raise table_error(path, f"cannot be read: {error.anonymous or 'the file is damaged'}") from error
        sheet = _sheet(path, content, self._index, self._allowance)
        sheet.folder = path[: path.rfind("/") + 1]
        return sheet

    def at(self, location: str) -> Sheet:
        """The table that the user names, which may lie inside the dataset's zip."""
        root = self._source.root
        for path in (location.removeprefix(f"{root}/"), path_within(locate(location), root)):
            if path and path in self._inventory.others:
                return self.inside(path)
        return open_table(location, self._index, self._allowance)
