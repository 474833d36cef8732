"""A job has one final state, however its success, cancellation and deletion interleave."""

import itertools

import pytest

from hilum.app.jobs.backlog import Backlog
from hilum.app.jobs.records import Jobs
from hilum.domain.errors import OverloadedError
from hilum.domain.specs import Dataset, Job
from hilum.domain.values import Outputs
from hilum.engine.opening import open_store
from hilum.engine.workspace import Workspace

JOB = Job(kind="train", datasets=(Dataset(name="d", location="/d"),))


class Interrupted:
    """A store that lets something else happen just before its nth call."""

    def __init__(self, store, call, interruption):
        self.location, self.happened = store.location, False
        self._store, self._call, self._interruption, self._calls = store, call, interruption, itertools.count()

    def __getattr__(self, name):
        if next(self._calls) == self._call:
            self.happened = True
            self._interruption()
        return getattr(self._store, name)


@pytest.fixture(params=["folder", "bucket"])
def shared(request, tmp_path, monkeypatch):
    monkeypatch.setattr("hilum.app.jobs.records._ENDING_SECONDS", 0)
    return open_store(f"{request.getfixturevalue('bucket')}/store" if request.param == "bucket" else str(tmp_path))


def succeed(store, through, record):
    workspace = Workspace(store)
    Jobs(through).succeed(record, Outputs(files={"model.json": workspace.put_blob(b"{}")}), workspace)


@pytest.mark.parametrize("then_delete", [False, True])
def test_a_cancellation_at_any_point_of_a_success(then_delete, shared):
    jobs, states = Jobs(shared), set()
    for call in itertools.count():
        record, heard = jobs.create(f"job-{call}", "", JOB), []

        def cancel(name=record.id, heard=heard):
            jobs.cancel(name)
            heard.append(jobs.outcome(name).state)
            if then_delete and heard == ["cancelled"]:
                jobs.delete(name)

        succeed(shared, interrupted := Interrupted(shared, call, cancel), record)
        if not interrupted.happened:
            break
        states.update(heard)
        succeeded = heard == ["succeeded"]
        assert shared.exists(f"audits/{record.id}/files/model.json") == succeeded
        assert shared.exists(f"models/{record.id}/model.json") == succeeded
        if then_delete and not succeeded:
            assert record.id not in jobs.ids()
        else:
            assert [jobs.outcome(record.id).state] == heard
    assert states == {"cancelled", "succeeded"}
    assert shared.names("pending") == shared.names("ending") == []


def test_a_success_at_any_point_of_a_cancellation(shared):
    jobs, states = Jobs(shared), set()
    for call in range(8):
        record, first = jobs.create(f"job-{call}", "", JOB), []

        def finish(record=record, first=first):
            succeed(shared, shared, record)
            first.append(jobs.outcome(record.id).state)

        Jobs(Interrupted(shared, call, finish)).cancel(record.id)
        assert [jobs.outcome(record.id).state] == first
        assert shared.exists(f"audits/{record.id}/files/model.json") == (first == ["succeeded"])
        states.update(first)
    assert states == {"cancelled", "succeeded"}


def test_a_deleted_jobs_end_never_lands_on_the_next_job_of_its_id(shared):
    jobs = Jobs(shared)
    old = jobs.create("a", "", JOB)

    def replace():
        jobs.cancel("a")
        jobs.delete("a")
        with pytest.raises(OverloadedError, match="still being removed"):
            jobs.create("a", "", JOB)

    succeed(shared, Interrupted(shared, 3, replace), old)
    new = jobs.create("a", "", JOB)
    succeed(shared, shared, old)
    assert Backlog(jobs)() == [new]


def test_what_a_crash_or_a_late_step_leaves_is_cleared(shared, monkeypatch):
    jobs = Jobs(shared)
    for key in ("ending/a@1", "audits/a/files/report.json", "audits/b/outcome.json"):
        shared.put(key, b"")
    jobs.notes.note_progress("a", "Training", 1, 2)
    record = jobs.create("b", "", JOB)
    monkeypatch.setattr("hilum.app.jobs.backlog._ABANDONED_SECONDS", 0)
    assert Backlog(jobs)() == [record]
    assert (jobs.ids(), shared.names("ending"), shared.names("cache/jobs")) == (["b"], [], [])
