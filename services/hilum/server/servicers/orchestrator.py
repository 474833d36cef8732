"""OrchestratorService."""

import json
from collections.abc import Iterator
from typing import Any

import grpc

from hilum.domain.errors import InputError, NotFoundError, NotReadyError, OutageError, UnreadableRecordError
from hilum.domain.shard import digest
from hilum.locations import checked_name
from hilum.runtime.progress import report_progress
from hilum.server.jobs import DELIVERY_PREFIX, Record
from hilum.server.reasons import clipped
from hilum.server.request_limits import LONGEST_NAME
from hilum.server.rpc import Admission
from hilum.server.servicers.desk import Desk, fields_of, page_of
from hilum.server.uploads import new_id, receive
from hilum.v1 import orchestrator_pb2 as messages
from hilum.v1 import orchestrator_pb2_grpc as stubs

_CHUNK_BYTES, _READ_BYTES = 2**20, 8 * 2**20
_WATCH_SECONDS = 0.25, 2
"""The first pause between looks at a job that does not change, and the longest."""
_MOST_UPLOADS, _MOST_WATCHERS = 8, 100
_PAGE_BYTES = 3 * 2**20
"""gRPC's clients accept 4 MiB unless they are told otherwise."""
_UNFINISHED = (messages.JOB_STATE_QUEUED, messages.JOB_STATE_RUNNING)


class Servicer(stubs.OrchestratorServiceServicer):
    def __init__(self, desk: Desk) -> None:
        self._desk, self._jobs = desk, desk.jobs
        # Long calls must leave threads for short ones, such as health checks.
        self._uploads, self._watchers = (
            Admission(_MOST_UPLOADS, desk.settings.max_waiting_calls),
            Admission(_MOST_WATCHERS, 0),
        )

    def _described(self, record: Record) -> messages.Job:
        fields: dict[str, Any] = {
            "id": record.id,
            "kind": f"JOB_KIND_{record.job.kind.upper()}",
            "create_time": record.created,
        }
        if outcome := self._jobs.outcome(record.id):
            fields |= outcome.model_dump(include={"verdict", "bad_input"})
            fields |= {
                "headline": clipped(outcome.headline),
                "error": clipped(outcome.error),
                "state": f"JOB_STATE_{outcome.state.upper()}",
                "end_time": outcome.ended,
                "files": list(outcome.files),
            }
        else:
            progress, note = self._jobs.notes.progress(record.id)
            fields |= {"state": _UNFINISHED[progress is not None], "progress": {"note": note, **dict(progress or {})}}
        return messages.Job(datasets=[dataset.name[:LONGEST_NAME] for dataset in record.job.datasets], **fields)

    def _listed(self, job_id: str) -> messages.Job | None:
        try:
            record = self._jobs.find(job_id)
            return self._described(record) if record else None
        except UnreadableRecordError as error:
            return messages.Job(id=job_id, error=str(error))

    def Upload(self, request_iterator: Iterator[messages.UploadRequest], _: object) -> messages.UploadResponse:
        def chunks() -> Iterator[tuple[str, bytes]]:
            yield from ((chunk.path, chunk.content) for chunk in request_iterator)
            report_progress()  # a caller that has gone ends its stream too

        with self._uploads.turn():
            most_bytes = int(self._desk.settings.max_upload_gigabytes * 2**30)
            return messages.UploadResponse(location=receive(self._jobs.store, chunks(), most_bytes))

    def CreateJob(self, request: messages.CreateJobRequest, _: object) -> messages.CreateJobResponse:
        job_id, asked = checked_name(request.job_id or new_id()), digest(json.dumps(fields_of(request), sort_keys=True))
        if job_id.startswith(DELIVERY_PREFIX) or request.kind not in messages.JobKind.values():
            raise InputError(f"the kind is unknown, or the id starts with '{DELIVERY_PREFIX}', which is the watcher's")
        if (record := self._jobs.repeated(job_id, asked)) is None:
            kind: Any = messages.JobKind.Name(request.kind or messages.JOB_KIND_AUDIT).removeprefix("JOB_KIND_").lower()
            job = self._desk.job(kind, request.datasets, fields_of(request.options))
            record = self._jobs.create(job_id, asked, job, self._desk.settings.max_jobs)
            self._desk.wake()
        return messages.CreateJobResponse(job=self._described(record))

    def GetJob(self, request: messages.GetJobRequest, _: object) -> messages.GetJobResponse:
        return messages.GetJobResponse(job=self._described(self._jobs.record(request.job_id)))

    def ListJobs(self, request: messages.ListJobsRequest, _: object) -> messages.ListJobsResponse:
        ids, token = page_of(self._jobs.ids(), request.page_size, request.page_token)
        jobs: list[messages.Job] = []
        size = 0
        for job in filter(None, map(self._listed, ids)):
            size += job.ByteSize()
            if jobs and size > _PAGE_BYTES:
                token = jobs[-1].id
                break
            jobs.append(job)
        return messages.ListJobsResponse(jobs=jobs, next_page_token=token)

    def WatchJob(self, request: messages.WatchJobRequest, _: object) -> Iterator[messages.WatchJobResponse]:
        last, (pause, longest) = None, _WATCH_SECONDS
        with self._watchers.turn():
            while last is None or last.state in _UNFINISHED:
                if last is not None and self._desk.stopping.wait(pause):
                    raise OutageError("the server is stopping; watch again")
                report_progress()
                job = self._described(self._jobs.record(request.job_id))
                pause = min(pause * 1.2, longest) if job == last else _WATCH_SECONDS[0]
                if job != last:
                    yield messages.WatchJobResponse(job=(last := job))

    def CancelJob(self, request: messages.CancelJobRequest, _: object) -> messages.CancelJobResponse:
        self._jobs.cancel(request.job_id)
        self._desk.wake()
        return messages.CancelJobResponse(job=self._described(self._jobs.record(request.job_id)))

    def FetchFile(self, request: messages.FetchFileRequest, _: object) -> Iterator[messages.FetchFileResponse]:
        record, name = self._jobs.record(request.job_id), request.name or "report.json"
        if (outcome := self._jobs.outcome(record.id)) is None or outcome.state != "succeeded":
            raise NotReadyError(
                f"the job '{record.id}' has no files: it has {outcome.state if outcome else 'not finished'}"
            )
        if name not in outcome.files:
            raise NotFoundError(f"the job '{record.id}' has no file '{name[:200]}'")
        for offset in range(0, outcome.files[name], _READ_BYTES):
            part = self._jobs.read_file(record.id, outcome, name, offset, _READ_BYTES)
            for start in range(0, len(part), _CHUNK_BYTES):
                yield messages.FetchFileResponse(content=part[start : start + _CHUNK_BYTES])

    def DeleteJob(self, request: messages.DeleteJobRequest, _: object) -> messages.DeleteJobResponse:
        self._jobs.delete(request.job_id)
        return messages.DeleteJobResponse()


def add_to(server: grpc.Server, desk: Desk) -> str:
    stubs.add_OrchestratorServiceServicer_to_server(Servicer(desk), server)
    return "hilum.v1.OrchestratorService"
