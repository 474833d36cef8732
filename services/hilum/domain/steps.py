"""How the audit plan speaks to services: typed steps over small values."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict


class Value(BaseModel):
    """An immutable value that survives a trip through JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Blob(Value):
    """Bytes in the store, named by their hash."""

    digest: str


class Table(Blob):
    """A Parquet table in the store, or a run of its rows."""

    start: int = 0
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def parts(self, rows: int) -> list["Table"]:
        starts = range(self.start, self.stop, rows)
        return [Table(digest=self.digest, start=start, stop=min(start + rows, self.stop)) for start in starts]


class Outputs(Value):
    """The files that a job makes, by name."""

    files: dict[str, Blob]


class Notice(Value):
    """A response that the user should hear of while the job runs."""

    @property
    @abstractmethod
    def sentence(self) -> str: ...


Request = TypeVar("Request", bound=Value)
Response = TypeVar("Response", bound=Value)


@dataclass(frozen=True)
class Step(Generic[Request, Response]):
    """An idempotent method of a service.

    `pure` says that the request alone decides the response, so a runner may answer from its cache.
    A step that reads the user's files is never pure.
    """

    service: str
    method: str
    request: type[Request]
    response: type[Response]
    title: str
    pure: bool = True
    spreads: bool = False
    """It is mostly large matrix products, which may use every core while it runs alone."""


def steps_at_once(service: str, workers: int) -> int:
    """Training uses every core by itself."""
    return 1 if service == "training" else workers


class Steps(Protocol):
    """Runs steps, here or elsewhere. `title` replaces the step's own in progress displays."""

    async def run(self, step: Step[Request, Response], request: Request, title: str = "") -> Response: ...

    async def map(self, step: Step[Request, Response], requests: Sequence[Request], title: str = "") -> list[Response]:
        """Run all requests concurrently, and answer in their order."""
        ...
