"""What a server and the watcher share: how they start, carry out jobs and stop."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Protocol

from hilum.app import metrics
from hilum.app.jobs.local import LocalJobs
from hilum.app.jobs.records import Jobs
from hilum.app.live import LiveWorkspace
from hilum.app.logs import log, log_error, start_logging
from hilum.domain.errors import HilumError, InputError, OutageError
from hilum.domain.wording import listing
from hilum.engine.local import one_core_each
from hilum.engine.records import read_unreadable_again
from hilum.engine.settings import Settings, misspelt_settings
from hilum.engine.steps import build_digest
from hilum.server.web import serve_metrics

_RETRY_SECONDS = 2
_REREAD_SECONDS = 5


class Executor(Protocol):
    def wake(self) -> None:
        """The pending jobs have changed."""

    def stop(self) -> None: ...


class Process:
    def __init__(self, settings: Settings) -> None:
        if unknown := misspelt_settings():
            raise InputError(f"there is no setting {listing(unknown, last='or')}")
        start_logging()
        self.settings = settings
        self.stopping = threading.Event()
        self.serving = False
        self._crashed = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self.stopping.set())
        metrics.BUILD.labels(version("hilum"), build_digest()[:12]).set(1)
        if settings.metrics_listen:
            log(
                "serving metrics",
                port=serve_metrics(settings.metrics_listen, lambda: self.serving and not self.stopping.is_set()),
            )
        self.live = self._wait_for_store()
        self.jobs = Jobs(self.live.store)
        threading.Thread(target=self._follow_unreadable_records, daemon=True).start()

    def _follow_unreadable_records(self) -> None:
        while not self.stopping.wait(_REREAD_SECONDS):
            with suppress(HilumError):
                read_unreadable_again(self.live.store)

    def _wait_for_store(self) -> LiveWorkspace:
        while True:
            try:
                return LiveWorkspace(self.settings)
            except OutageError as error:
                log_error("cannot reach the store", error)
                if self.stopping.wait(_RETRY_SECONDS):
                    raise

    def _die(self) -> None:
        self._crashed = True
        self.stopping.set()

    @contextmanager
    def executing(self, queues: Sequence[str], is_mine: Callable[[str], bool] | None) -> Iterator[Callable[[], None]]:
        """Pulls steps from `queues`; or without Temporal, runs the jobs that are its own. Gives a way to wake it."""
        executor: Executor | None = None
        with one_core_each():
            if self.settings.temporal and queues:
                from hilum.server.temporal.workers import TemporalWorkers

                executor = TemporalWorkers(self.live, self.jobs, queues, self._die)
            elif is_mine and not self.settings.temporal:
                executor = LocalJobs(self.live, self.jobs, is_mine)
            try:
                yield executor.wake if executor else lambda: None
            finally:
                if executor:
                    executor.stop()
        log("stopped")
        if self._crashed:
            raise HilumError("the Temporal worker died; does HILUM_TEMPORAL_NAMESPACE exist?")
