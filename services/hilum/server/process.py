"""What a server and the watcher share: how they start, carry out jobs and stop."""

import signal
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Protocol, TypeVar

from hilum.app import metrics
from hilum.app.access.identities import Identities
from hilum.app.app import App
from hilum.app.database.connection import open_database
from hilum.app.database.leases import Leases
from hilum.app.deliveries.ledger import check_is_its_database
from hilum.app.jobs.local import LocalJobs
from hilum.app.jobs.records import Jobs
from hilum.app.live import LiveWorkspace
from hilum.app.logs import log, log_error, start_logging
from hilum.app.options.locations import ServerLocator
from hilum.domain.errors import HilumError, InputError, OutageError
from hilum.domain.wording import listing
from hilum.engine.local import one_core_each
from hilum.engine.places import S3
from hilum.engine.records import read_unreadable_again
from hilum.engine.settings import Settings, misspelt_settings
from hilum.engine.steps import build_digest
from hilum.server.web import serve_metrics

_RETRY_SECONDS = 2
_REREAD_SECONDS = 5
Opened = TypeVar("Opened")


class Executor(Protocol):
    def wake(self) -> None:
        """The pending jobs have changed."""

    def stop(self) -> None: ...


class Process:
    """`name` tells it from others on its machine, and is the same after a restart."""

    def __init__(self, settings: Settings, name: str) -> None:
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
        self.live = self.wait_for("the store", lambda: LiveWorkspace(settings))
        self.jobs = Jobs(self.live.store)
        metrics.DATABASE_UP.set(0)
        self.database = self.wait_for("the database", lambda: open_database(settings, self.live.store))
        metrics.DATABASE_UP.set(1)
        check_is_its_database(self.live.store, self.database)
        self.leases = Leases(self.database, f"{socket.gethostname()} {name}", settings.heartbeat_seconds)
        buckets = [S3 + bucket.removeprefix(S3) for bucket in settings.buckets]
        self.locator = ServerLocator(self.live.store, buckets, settings.triton_models)
        self.identities = Identities(settings, self.database, self.locator)
        threading.Thread(target=self._follow_unreadable_records, daemon=True).start()

    def _follow_unreadable_records(self) -> None:
        while not self.stopping.wait(_REREAD_SECONDS):
            with suppress(HilumError):
                read_unreadable_again(self.live.store)

    def wait_for(self, what: str, open_it: Callable[[], Opened]) -> Opened:
        while True:
            try:
                return open_it()
            except OutageError as error:
                log_error(f"cannot reach {what}", error)
                if self.stopping.wait(_RETRY_SECONDS):
                    raise

    def _die(self) -> None:
        self._crashed = True
        self.stopping.set()

    @contextmanager
    def executing(self, queues: Sequence[str], is_mine: Callable[[str], bool] | None) -> Iterator[App]:
        """Pulls steps from `queues`; or without Temporal, runs the jobs that are its own."""
        executor: Executor | None = None
        with one_core_each():
            if self.settings.temporal and queues:
                from hilum.server.temporal.workers import TemporalWorkers

                executor = TemporalWorkers(self.live, self.jobs, queues, self._die)
            elif is_mine and not self.settings.temporal:
                executor = LocalJobs(self.live, self.jobs, self.leases, is_mine)
            try:
                wake = executor.wake if executor else lambda: None
                yield App(self.live, self.jobs, self.database, wake, self.stopping)
            finally:
                if executor:
                    executor.stop()
        with suppress(OutageError):
            self.leases.release_all()
        log("stopped")
        if self._crashed:
            raise HilumError("the Temporal worker died; does HILUM_TEMPORAL_NAMESPACE exist?")
