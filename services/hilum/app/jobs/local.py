"""Carries out jobs in this process, when there is no Temporal. After a restart they go on from the cache."""

import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue

from hilum.app.database.leases import Leases
from hilum.app.jobs.backlog import Backlog
from hilum.app.jobs.records import Jobs, Record
from hilum.app.live import LiveWorkspace
from hilum.app.logs import about_job, log_error
from hilum.app.metrics import measured_step
from hilum.domain.errors import HilumError, OutageError, StoppedError
from hilum.engine import layout
from hilum.engine.local import LocalSteps
from hilum.engine.progress import report_progress, stopping_on
from hilum.engine.steps import Response, Task
from hilum.engine.store import StoreFullError, get_if_there
from hilum.engine.workspace import Workspace
from hilum.orchestrator.plans import carry_out

_LOOK_SECONDS = 2
_MOST_CRASHES = 20
_OUTAGE_PAUSES = (1, 2, 4, 8, 15, *[30] * 55)


def run_measured(workspace: Workspace, task: Task[Response]) -> Response:
    report_progress()
    with measured_step(task):
        return task.run(workspace)


class LocalJobs:
    """Processes that share a database never run the same job, and take over from one that dies."""

    def __init__(self, live: LiveWorkspace, jobs: Jobs, leases: Leases, is_mine: Callable[[str], bool]) -> None:
        self._leases = leases
        self._live = live
        self._jobs = jobs
        self._is_mine = is_mine
        self._backlog = Backlog(jobs)
        self._running: dict[str, tuple[threading.Thread, threading.Event]] = {}
        self._ended: SimpleQueue[str] = SimpleQueue()
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._supervise, daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        """Unfinished jobs stay pending."""
        self._stopping.set()
        self.wake()
        self._thread.join()
        for _, unwanted in self._running.values():
            unwanted.set()
        for thread, _ in self._running.values():
            thread.join(self._live.settings.shutdown_seconds)

    def _supervise(self) -> None:
        while not self._stopping.is_set():
            self._woken.clear()
            try:
                self._reconcile()
            except Exception as error:
                log_error("cannot read the jobs", error)
            self._woken.wait(_LOOK_SECONDS)

    def _reconcile(self) -> None:
        while not self._ended.empty():  # before the backlog is read, or a job that has just ended would start again
            job_id = self._ended.get()
            del self._running[job_id]
            self._leases.release(job_id)
        wanted = {record.id: record for record in self._backlog() if self._is_mine(record.id)}
        for job_id, (_, unwanted) in self._running.items():
            if job_id not in wanted or not self._leases.hold(job_id):
                unwanted.set()
        # The audits of deliveries were created only when their turn had come, so they wait for nothing here.
        given_a_turn = {name for name, record in wanted.items() if record.job.delivered and record.job.kind == "audit"}
        for job_id, record in wanted.items():
            has_room = len(self._running.keys() - given_a_turn) < self._live.settings.running_jobs
            if job_id not in self._running and (job_id in given_a_turn or has_room) and self._leases.hold(job_id):
                unwanted = threading.Event()
                self._running[job_id] = (
                    threading.Thread(target=self._run, args=(record, unwanted), daemon=True),
                    unwanted,
                )
                self._running[job_id][0].start()

    def _attempt(self, record: Record, unwanted: threading.Event, workspace: Workspace) -> None:
        jobs = self._jobs
        steps = LocalSteps(
            partial(run_measured, workspace),
            self._live.settings.workers,
            partial(jobs.notes.note_progress, record.id),
            partial(jobs.notes.note_response, record.id),
        )
        with stopping_on(unwanted, "the job was cancelled, or the server is stopping"):
            jobs.succeed(record, steps.complete(carry_out(steps, record.job)), workspace)

    def _finish(self, record: Record, unwanted: threading.Event) -> None:
        pauses = iter(_OUTAGE_PAUSES)
        while not unwanted.is_set():
            try:
                return self._live.repairing(partial(self._attempt, record, unwanted))
            except StoppedError:
                break
            except BaseException as error:  # Polars reports a panic outside Exception
                pause = next(pauses, _OUTAGE_PAUSES[-1] if isinstance(error, StoreFullError) else None)
                if pause is None or not isinstance(error, OutageError):
                    return self._jobs.fail(record, error)
                log_error("the job will be tried again", error)
            unwanted.wait(pause)
        return None

    def _run_counting_crashes(self, record: Record, unwanted: threading.Event) -> None:
        """They are counted beforehand, since a job that takes the process down cannot count afterwards."""
        store, key = self._jobs.store, f"{layout.job_notes(record.id)}/crashes"
        crashes = int(get_if_there(store, key) or 0)
        if crashes >= _MOST_CRASHES:
            self._jobs.fail(
                record,
                HilumError.naming_nobody(f"the server died {crashes} times during this job; give it more memory"),
            )
            return
        store.put(key, str(crashes + 1).encode())
        try:
            self._finish(record, unwanted)
        finally:
            store.delete(key)
            self._jobs.notes.drop_if_ended(record.id)

    def _run(self, record: Record, unwanted: threading.Event) -> None:
        try:
            with about_job(record.id):
                self._run_counting_crashes(record, unwanted)
        except Exception as error:
            log_error("the job will be tried again", error, job=record.id)
            return
        finally:
            self._ended.put(record.id)
        self.wake()
