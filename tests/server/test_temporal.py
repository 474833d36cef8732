"""Jobs on a real Temporal, with a worker in this process and plans made for the test."""

import asyncio
import threading
from types import SimpleNamespace

import pytest
from temporalio.client import Client

from hilum.app.jobs.records import Jobs
from hilum.domain.errors import InputError
from hilum.domain.specs import Dataset, Job
from hilum.domain.values import Outputs
from hilum.engine.opening import open_store
from hilum.engine.settings import Settings
from hilum.engine.steps import QUEUES, Step
from hilum.engine.store import StoreFullError
from hilum.engine.workspace import Workspace
from hilum.server.temporal import activities, queues, rounds, workflows
from hilum.server.temporal.workers import TemporalWorkers

from relay import Relay
from servers import until


def answer(workspace, text: str) -> str:
    return workspace.behaviour(text)


ECHO = Step(answer, "echo", "ingestion", "Echoing", pure=False)
UNSERVED = Step(answer, "echo", "training", "Waiting")


class FakeWorkspace(Workspace):
    """Its own live workspace. `ECHO` answers with what `behaviour` makes of the text."""

    behaviour = str

    def __call__(self):
        return self


@pytest.fixture
def cluster(temporal, tmp_path, monkeypatch):
    settings = Settings(store=str(tmp_path), temporal=temporal.address, workers=4, shutdown_seconds=0)
    live = FakeWorkspace(open_store(settings.store), settings)
    jobs = Jobs(live.store)
    monkeypatch.setattr(activities, "Workspace", lambda *_, **__: live)
    monkeypatch.setattr(workflows, "STEPS_PER_WORKFLOW", 3)
    monkeypatch.setattr(workflows, "EVENTS_PER_HISTORY", 30)
    workers = TemporalWorkers(live, jobs, ["orchestrator", "ingestion"], lambda: None)

    def start(maps, step=ECHO):
        """A job whose one file holds the responses to all its maps."""

        async def plan(steps, _job):
            responses = [await steps.map([step(text) for text in texts]) for texts in maps]
            content = " ".join(response for part in responses for response in part)
            return Outputs(files={"all": live.put_blob(content.encode())})

        monkeypatch.setattr(rounds, "carry_out", plan)
        jobs.create(tmp_path.name, "", Job(datasets=(Dataset(name="d", location="/d"),)))
        workers.wake()

    def ask(question):
        async def connected():
            return await question(await Client.connect(temporal.address))

        return asyncio.run(connected())

    yield SimpleNamespace(
        live=live,
        jobs=jobs,
        job_id=tmp_path.name,
        start=start,
        ask=ask,
        outcome=lambda: until(lambda: jobs.outcome(tmp_path.name), "the job's end"),
        result=lambda: live.store.get(f"audits/{tmp_path.name}/files/all").decode(),
    )
    workers.stop()


async def workflow_ids(client, job_id):
    return {found.id async for found in client.list_workflows() if found.id.startswith(job_id)}


def test_histories_stay_short_and_hold_no_data_however_many_maps_there_are(cluster, monkeypatch):
    # As if each round were taken by another orchestrator.
    monkeypatch.setattr(rounds.LRUCache, "pop", lambda *_: None)
    maps = [[f"secret-{number}" * 500] for number in range(8)] + [[], [f"secret-{number}" for number in range(11)]]
    cluster.start(maps)
    assert cluster.outcome().state == "succeeded"
    assert cluster.result() == " ".join(text for texts in maps for text in texts)

    async def histories(client):
        runs = [run async for run in client.list_workflows()]
        handles = [client.get_workflow_handle(run.id, run_id=run.run_id) for run in runs]
        return [(run.id, await handle.fetch_history()) for run, handle in zip(runs, handles, strict=True)]

    found = cluster.ask(histories)
    own = [history for workflow_id, history in found if workflow_id.startswith(cluster.job_id)]
    assert len(own) >= 3
    assert max(len(history.events) for history in own) < 70
    assert not [event for _, history in found for event in history.events if b"secret" in event.SerializeToString()]
    assert until(lambda: not cluster.live.store.names("cache/jobs"), "the notes to go")


def test_both_wordings_of_a_refusal_reach_the_outcome(cluster):
    def refuse(text):
        raise InputError(f"{text}.csv has no header", anonymous="a table has no header")

    cluster.live.behaviour = refuse
    cluster.start([["Zzyzx"] * 4])
    outcome = cluster.outcome()
    assert (outcome.state, outcome.bad_input) == ("failed", True)
    assert (outcome.error, outcome.anonymous_error) == ("Zzyzx.csv has no header", "a table has no header")


def test_a_job_outlasts_a_full_store_and_the_loss_of_its_cache(cluster, monkeypatch):
    monkeypatch.setattr(workflows, "_RETRIES", workflows.RetryPolicy(maximum_attempts=1))
    mishaps = ["full", "lost"]

    def behave(text):
        if text == "b" and mishaps:
            if mishaps.pop(0) == "full":
                raise StoreFullError
            cluster.live.store.delete_folder("cache")
            cluster.live.store.get("cache/blobs/absent")
        return text

    cluster.live.behaviour = behave
    cluster.start([["a"], ["b"], ["c"]])
    assert (cluster.outcome().state, cluster.result(), mishaps) == ("succeeded", "a b c", [])


def test_a_job_cancelled_and_deleted_while_its_files_are_written_leaves_nothing(cluster, monkeypatch):
    jobs, store, heard, written = cluster.jobs, cluster.live.store, [], threading.Event()
    put = store.put

    def interrupted_put(key, content):
        if "/files/" in key:
            jobs.cancel(cluster.job_id)
            heard.append(jobs.outcome(cluster.job_id).state)
            jobs.delete(cluster.job_id)
        put(key, content)
        if "/files/" in key:
            written.set()

    monkeypatch.setattr(store, "put", interrupted_put)
    cluster.start([["a"]])
    until(lambda: written.is_set() and not store.names("ending"), "the job's end")
    assert heard == ["cancelled"]
    assert [store.names(folder) for folder in ("audits", "pending", "cache/jobs")] == [[], [], []]


def test_waiting_steps_are_counted_on_a_server_that_reports_no_backlog(cluster):
    cluster.start([["a"] * 5], UNSERVED)

    async def waiting(client):
        describe = client.workflow_service.describe_task_queue

        async def as_before_1_28(request, **options):
            request.report_stats = False  # which such a server ignores
            return await describe(request, **options)

        client.workflow_service.describe_task_queue = as_before_1_28
        return await queues.steps_waiting(client, cluster.live.store, await workflow_ids(client, cluster.job_id))

    until(lambda: cluster.ask(waiting)["training"] == 5, "the backlog")
    assert sum(cluster.ask(waiting).values()) == 5
    cluster.jobs.cancel(cluster.job_id)


def test_waiting_steps_are_counted_though_the_connection_ends_during_the_call(temporal, tmp_path):
    async def waiting(relay):
        client, store = await Client.connect(relay.address), open_store(str(tmp_path))
        before = await queues.steps_waiting(client, store, [])
        relay.is_to_end.set()
        return before, await queues.steps_waiting(client, store, [])

    with Relay(temporal) as relay:
        assert asyncio.run(waiting(relay)) == (dict.fromkeys(QUEUES, 0),) * 2
        assert not relay.is_to_end.is_set()
