"""OrchestratorService."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import grpc

from hilum.app.reasons import clipped
from hilum.app.uses.jobs import JobState, JobUses
from hilum.domain.errors import InputError
from hilum.domain.shard import digest
from hilum.engine.progress import report_progress
from hilum.server.grpc.gate import caller
from hilum.server.grpc.messages import dataset_of, fields_of
from hilum.server.grpc.request_limits import LONGEST_NAME
from hilum.v1 import orchestrator_pb2 as messages
from hilum.v1 import orchestrator_pb2_grpc as stubs

_CHUNK_BYTES = 2**20
_PAGE_BYTES = 3 * 2**20
"""gRPC's clients accept 4 MiB unless they are told otherwise."""


def _described(state: JobState) -> messages.Job:
    record, outcome = state.record, state.outcome
    fields: dict[str, Any] = {
        "id": record.id,
        "kind": f"JOB_KIND_{record.job.kind.upper()}",
        "create_time": record.created,
    }
    if outcome:
        fields |= outcome.model_dump(include={"decision", "verdict", "bad_input"})
        fields |= {
            "headline": clipped(outcome.headline),
            "error": clipped(outcome.error),
            "state": f"JOB_STATE_{outcome.state.upper()}",
            "end_time": outcome.ended,
            "files": list(outcome.files),
        }
    else:
        fields["state"] = messages.JOB_STATE_RUNNING if state.progress else messages.JOB_STATE_QUEUED
        fields["progress"] = {"note": state.note, **dict(state.progress or {})}
    return messages.Job(datasets=[dataset.name[:LONGEST_NAME] for dataset in record.job.datasets], **fields)


@dataclass
class OrchestratorServicer(stubs.OrchestratorServiceServicer):
    jobs: JobUses

    def Upload(self, request_iterator: Iterator[messages.UploadRequest], _: object) -> messages.UploadResponse:
        def chunks() -> Iterator[tuple[str, bytes]]:
            yield from ((chunk.path, chunk.content) for chunk in request_iterator)
            report_progress()  # a caller that has gone ends its stream too

        return messages.UploadResponse(location=self.jobs.upload(caller(), chunks()))

    def CreateJob(self, request: messages.CreateJobRequest, _: object) -> messages.CreateJobResponse:
        if request.kind not in messages.JobKind.values():
            raise InputError("the kind of job is unknown")
        kind: Any = messages.JobKind.Name(request.kind or messages.JOB_KIND_AUDIT).removeprefix("JOB_KIND_").lower()
        asked = digest(json.dumps(fields_of(request), sort_keys=True))
        datasets = list(map(dataset_of, request.datasets))
        state = self.jobs.create(caller(), request.job_id, asked, kind, datasets, fields_of(request.options))
        return messages.CreateJobResponse(job=_described(state))

    def GetJob(self, request: messages.GetJobRequest, _: object) -> messages.GetJobResponse:
        return messages.GetJobResponse(job=_described(self.jobs.get(caller(), request.job_id)))

    def ListJobs(self, request: messages.ListJobsRequest, _: object) -> messages.ListJobsResponse:
        states, token = self.jobs.page(caller(), request.page_size, request.page_token)
        jobs: list[messages.Job] = []
        size = 0
        for job_id, state in states.items():
            job = _described(state) if isinstance(state, JobState) else messages.Job(id=job_id, error=str(state))
            size += job.ByteSize()
            if jobs and size > _PAGE_BYTES:
                token = jobs[-1].id
                break
            jobs.append(job)
        return messages.ListJobsResponse(jobs=jobs, next_page_token=token)

    def WatchJob(self, request: messages.WatchJobRequest, _: object) -> Iterator[messages.WatchJobResponse]:
        for state in self.jobs.watch(caller(), request.job_id):
            yield messages.WatchJobResponse(job=_described(state))

    def CancelJob(self, request: messages.CancelJobRequest, _: object) -> messages.CancelJobResponse:
        return messages.CancelJobResponse(job=_described(self.jobs.cancel(caller(), request.job_id)))

    def FetchFile(self, request: messages.FetchFileRequest, _: object) -> Iterator[messages.FetchFileResponse]:
        for part in self.jobs.fetch(caller(), request.job_id, request.name or "report.json"):
            for start in range(0, len(part), _CHUNK_BYTES):
                yield messages.FetchFileResponse(content=part[start : start + _CHUNK_BYTES])

    def DeleteJob(self, request: messages.DeleteJobRequest, _: object) -> messages.DeleteJobResponse:
        self.jobs.delete(caller(), request.job_id)
        return messages.DeleteJobResponse()

    def add_to(self, server: grpc.Server) -> None:
        stubs.add_OrchestratorServiceServicer_to_server(self, server)
