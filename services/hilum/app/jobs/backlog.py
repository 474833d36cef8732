"""The unfinished jobs."""

import time

from hilum.app import metrics
from hilum.app.jobs.records import Jobs, Record, now
from hilum.app.options.locations import NAME
from hilum.domain.errors import UnreadableRecordError
from hilum.engine import layout

_ABANDONED_SECONDS = 600
"""Nobody takes this long to write a job's start or end."""


class Backlog:
    """Gives the unfinished jobs, oldest first. It also clears what a crash left behind."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._first_seen: dict[str, float] = {}

    def _clear_abandoned(self, marks: list[str]) -> None:
        self._first_seen = {mark: self._first_seen.get(mark, time.monotonic()) for mark in marks}
        for mark, first_seen in self._first_seen.items():
            if time.monotonic() - first_seen >= _ABANDONED_SECONDS:
                self._jobs.clear_leftovers(mark.partition("/")[2].partition("@")[0])
                self._jobs.store.delete(mark)

    def __call__(self) -> list[Record]:
        records = []
        marks = [
            f"{layout.ENDING}/{name}"
            for name in self._jobs.store.names(layout.ENDING)
            if NAME.fullmatch(name.split("@")[0])
        ]
        for job_id in filter(NAME.fullmatch, self._jobs.pending()):
            try:
                record = self._jobs.find(job_id)
            except UnreadableRecordError:  # it has been logged, and must not hold up the others
                continue
            if record is None:  # being created right now, or never completely
                marks.append(f"{layout.PENDING}/{job_id}")
            elif self._jobs.has_ended(job_id):
                self._jobs.unmark(job_id)
            else:
                records.append(record)
        self._clear_abandoned(marks)
        records.sort(key=lambda record: record.created)
        metrics.JOBS_UNFINISHED.set(len(records))
        metrics.OLDEST_JOB.set((now() - records[0].created).total_seconds() if records else 0)
        return records
