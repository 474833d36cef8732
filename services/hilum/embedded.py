"""Runs jobs in this process, with no server."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from threadpoolctl import threadpool_limits

from hilum.domain.options import Job
from hilum.domain.steps import Outputs, Request, Response, Step
from hilum.orchestrator.plans import carry_out
from hilum.runtime.local import LocalSteps, Progress, one_core_each
from hilum.runtime.repair import with_repairs
from hilum.runtime.settings import load_settings
from hilum.runtime.store import Store
from hilum.wiring import Services, store_of


class Embedded:
    def __init__(self, progress: Progress, watch: Callable[[object], None]) -> None:
        self.settings = load_settings()
        self._store = store_of(self.settings)
        self.services = Services(self.settings, self._store, serving=False)
        self.workspace = self.services.workspace
        self.steps = LocalSteps(self._call, self.settings.workers, progress, watch)

    def _call(self, step: Step[Request, Response], request: Request) -> Response:
        with threadpool_limits(self.settings.workers) if step.spreads else nullcontext():
            return self.services.call(step, request)

    def _use(self, store: Store) -> None:
        if store is not self.workspace.store:
            self.services.ingestion.close()
            self.services = Services(self.settings, store, serving=False)
            self.workspace = self.services.workspace

    def _carry_out(self, job: Job, store: Store) -> Outputs:
        self._use(store)
        outputs = self.steps.complete(carry_out(self.steps, job))
        for blob in outputs.files.values():
            self.workspace.blob(blob)  # a damaged one must show before the first file is handed over
        return outputs

    def run(self, job: Job) -> Iterator[tuple[str, bytes]]:
        try:
            outputs = with_repairs(self._store, partial(self._carry_out, job))
        finally:
            self._use(self._store)
        for name, blob in outputs.files.items():
            yield name, self.workspace.blob(blob)


@contextmanager
def embedded(
    progress: Progress = lambda *_: None, watch: Callable[[object], None] = lambda _: None
) -> Iterator[Embedded]:
    hilum = Embedded(progress, watch)
    try:
        with one_core_each():
            yield hilum
    finally:
        hilum.services.ingestion.close()
