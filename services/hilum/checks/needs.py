"""Needs: what must be computed before a check can run. An audit's plan follows from its checks' needs."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar, get_type_hints

from pydantic import TypeAdapter

from hilum.domain.catalogue import Catalogue, Labelling
from hilum.domain.specs import AuditSpec, Job
from hilum.domain.values import Table, Value
from hilum.engine.measures import Measure, measured
from hilum.engine.steps import Steps

Result = TypeVar("Result")
Condition = Callable[[AuditSpec, Labelling], object]
Seconds = Callable[[int, int], float]
"""On one core and with an empty store, for so many images and targets."""


class Audit(Value):
    """All that a check is given. `prepared` has each need's result, or None if its condition did not hold."""

    options: AuditSpec
    catalogue: Catalogue
    prepared: dict[str, Any] = {}


@dataclass(frozen=True, eq=False)
class Need(Generic[Result]):
    prepare: Callable[["Plan"], Awaitable[Result | None]]
    needs: tuple["Need[Any] | Measure", ...]
    when: Condition
    early: bool
    seconds: Seconds
    without_images: bool

    @property
    def name(self) -> str:
        return f"{self.prepare.__module__}.{self.prepare.__name__}"

    @cached_property
    def adapter(self) -> TypeAdapter[Result | None]:
        return TypeAdapter(get_type_hints(self.prepare)["return"] | None)


def need(
    *needs: Need[Any] | Measure,
    when: Condition = lambda *_: True,
    early: bool = False,
    seconds: Seconds = lambda *_: 0,
    without_images: bool = False,
) -> Callable[[Callable[["Plan"], Awaitable[Result | None]]], Need[Result]]:
    """Makes a need of a coroutine that awaits steps and returns a small value, or None if there is nothing to have.

    It runs after `needs`, and only `when` that holds. An `early` one runs before any image is read, so that what can
    fail does not do so after an hour of decoding. If no image is usable, only those `without_images` run.
    """
    return lambda prepare: Need(prepare, needs, when, early, seconds, without_images)


def in_order(needs: Iterable[Need[Any] | Measure], holds: Callable[[Condition], object]) -> list[Need[Any] | Measure]:
    """Each need once, after all that it needs itself. A measure stands for measuring every image."""
    ordered: list[Need[Any] | Measure] = []
    for each in needs:
        if isinstance(each, Measure):
            ordered.append(each)
        elif holds(each.when):
            ordered += [*in_order(each.needs, holds), each]
    return list(dict.fromkeys(ordered))


@dataclass
class Plan:
    """An audit while it is prepared. A need may replace `catalogue` with one that has more columns."""

    steps: Steps
    job: Job
    options: AuditSpec
    catalogue: Catalogue = field(init=False)
    _results: dict[Need[Any], Any] = field(default_factory=dict)

    def __getitem__(self, prepared: Need[Result]) -> Result:
        return self._results[prepared]

    async def measured(self, table: Table, measure: Measure, title: str = "") -> Table:
        return await measured(self.steps, table, measure, self.job.datasets, title)

    async def prepare(self, wanted: Need[Any] | Measure) -> None:
        """Only the first time that it is wanted."""
        if isinstance(wanted, Measure):
            table = await self.measured(self.catalogue.table, wanted)
            self.catalogue = self.catalogue.model_copy(update={"table": table})
        elif wanted not in self._results:
            self._results[wanted] = await wanted.prepare(self)

    def audit(self, *needs: Need[Any] | Measure) -> Audit:
        """With the results of these needs and of theirs, and no others."""
        prepared = {
            each.name: each.adapter.dump_python(self._results.get(each), mode="json")
            for each in in_order(needs, lambda _: True)
            if isinstance(each, Need)
        }
        return Audit(options=self.options, catalogue=self.catalogue, prepared=prepared)
