"""Runs jobs in this process, with no server."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from threadpoolctl import threadpool_limits

from hilum.domain.specs import Job
from hilum.domain.values import Outputs
from hilum.engine.local import LocalSteps, Progress, one_core_each
from hilum.engine.opening import store_of
from hilum.engine.repair import with_repairs
from hilum.engine.settings import load_settings
from hilum.engine.steps import Response, Task
from hilum.engine.store import Store
from hilum.engine.workspace import Workspace
from hilum.orchestrator.plans import carry_out


class Embedded:
    def __init__(self, progress: Progress, watch: Callable[[object], None]) -> None:
        self.settings = load_settings()
        self._store = store_of(self.settings)
        self.workspace = Workspace(self._store, self.settings)
        self.steps = LocalSteps(self._call, self.settings.workers, progress, watch)

    def _call(self, task: Task[Response]) -> Response:
        with threadpool_limits(self.settings.workers) if task.step.spreads else nullcontext():
            return task.run(self.workspace)

    def _use(self, store: Store) -> None:
        if store is not self.workspace.store:
            self.workspace.close()
            self.workspace = Workspace(store, self.settings)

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
        hilum.workspace.close()
