"""The small values that travel between steps. Anything large stays in the store, and is named by its hash."""

from abc import abstractmethod

from pydantic import BaseModel, ConfigDict


class Value(BaseModel):
    """An immutable value that survives a trip through JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Blob(Value):
    """Bytes in the store, named by their hash."""

    digest: str


class Table(Blob):
    """A Parquet table in the store, or a run of its rows."""

    start: int = 0
    stop: int
    measured: tuple[str, ...] = ()
    """Its columns that measures have filled."""

    def __len__(self) -> int:
        return self.stop - self.start

    def run(self, start: int, stop: int) -> "Table":
        """Counted from this table's first row."""
        return self.model_copy(update={"start": self.start + start, "stop": min(self.start + stop, self.stop)})

    def parts(self, rows: int) -> list["Table"]:
        return [self.run(start, start + rows) for start in range(0, len(self), rows)]


class Outputs(Value):
    """The files that a job makes, by name."""

    files: dict[str, Blob]


class Notice(Value):
    """A response that the user should hear of while the job runs."""

    @property
    @abstractmethod
    def sentence(self) -> str: ...
