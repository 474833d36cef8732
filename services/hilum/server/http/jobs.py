"""Routes: uploads and jobs, as gRPC's OrchestratorService has them."""

import json
from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from hilum.app.jobs.notes import Progress
from hilum.app.uses.jobs import JobState
from hilum.domain.policy import Decision, Verdict
from hilum.domain.shard import digest
from hilum.domain.specs import JobKind
from hilum.server.http.asking import PageSize, PageToken, Server, Use, Who, chunks_of, takes_bytes
from hilum.server.http.downloads import A_FILE, download
from hilum.server.http.requests import Body, Dataset, Name, Options

router = APIRouter(tags=["Jobs"])


class Uploaded(BaseModel):
    location: str


class JobRequest(Body):
    job_id: Name = Field(default="", description="With one, the same request again gives the same job.")
    kind: Literal["audit", "compare", "train", "ensemble", "explain", "segment"] = "audit"
    datasets: list[Dataset] = Field(min_length=1, max_length=200)
    options: Options = {}


class JobView(BaseModel):
    """One whose records cannot be read has only its `id` and an `error`."""

    id: str
    kind: JobKind | None = None
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"] | None = None
    datasets: list[str] = []
    created: datetime | None = None
    ended: datetime | None = None
    progress: Progress | None = None
    note: str = ""
    decision: Decision | None = None
    verdict: Verdict | None = None
    headline: str = ""
    error: str = ""
    bad_input: bool = False
    files: list[str] = []


class JobPage(BaseModel):
    jobs: list[JobView]
    next_page_token: str


def _view(state: JobState) -> JobView:
    record = state.record
    fields = {"id": record.id, "kind": record.job.kind, "created": record.created, "note": state.note}
    fields |= {"progress": state.progress, "state": "running" if state.progress else "queued"}
    if outcome := state.outcome:
        fields |= outcome.model_dump() | {"files": list(outcome.files)}
    return JobView.model_validate(fields | {"datasets": [dataset.name[:1024] for dataset in record.job.datasets]})


@router.post("/uploads", status_code=201, openapi_extra=takes_bytes())
def upload(
    caller: Who,
    server: Server,
    request: Request,
    name: Annotated[str, Query(description="The file's name. Send a folder as a zip.")] = "dataset.zip",
) -> Uploaded:
    """For administrators. Stores one file, for a job or a model to name."""
    parts = (("", chunk) for chunk in chunks_of(request, server.settings.largest_upload))
    return Uploaded(location=f"{server.uses.jobs.upload(caller, chain([(name, b'')], parts))}/{name}")


@router.post("/jobs", status_code=202)
def create_job(caller: Who, uses: Use, body: JobRequest) -> JobView:
    """For administrators."""
    asked = digest(json.dumps(body.model_dump(), sort_keys=True))
    datasets = [dataset.named() for dataset in body.datasets]
    return _view(uses.jobs.create(caller, body.job_id, asked, body.kind, datasets, body.options))


@router.get("/jobs")
def list_jobs(caller: Who, uses: Use, page_size: PageSize = 0, page_token: PageToken = "") -> JobPage:
    """In the order of their ids. Senders and reviewers see the jobs of their own deliveries."""
    states, token = uses.jobs.page(caller, page_size, page_token)
    jobs = [_view(its) if isinstance(its, JobState) else JobView(id=key, error=str(its)) for key, its in states.items()]
    return JobPage(jobs=jobs, next_page_token=token)


@router.get("/jobs/{job_id}")
def get_job(caller: Who, uses: Use, job_id: str) -> JobView:
    return _view(uses.jobs.get(caller, job_id))


@router.get(
    "/jobs/{job_id}/watch", response_class=StreamingResponse, responses={200: {"content": {"application/x-ndjson": {}}}}
)
def watch_job(caller: Who, uses: Use, job_id: str) -> StreamingResponse:
    """The job as a line of JSON, now and whenever it changes, until it has ended. If this breaks, watch again."""
    lines: Iterator[str] = (f"{_view(state).model_dump_json()}\n" for state in uses.jobs.watch(caller, job_id))
    return StreamingResponse(chain([next(lines)], lines), media_type="application/x-ndjson")


@router.post("/jobs/{job_id}/cancel")
def cancel_job(caller: Who, uses: Use, job_id: str) -> JobView:
    """For administrators. A finished job is left as it is."""
    return _view(uses.jobs.cancel(caller, job_id))


@router.get("/jobs/{job_id}/files/{file:path}", **A_FILE)
def get_job_file(caller: Who, uses: Use, job_id: str, file: str) -> StreamingResponse:
    return download(file.rpartition("/")[2], uses.jobs.fetch(caller, job_id, file))


@router.delete("/jobs/{job_id}", status_code=204, response_class=Response)
def delete_job(caller: Who, uses: Use, job_id: str) -> None:
    """For administrators. An unfinished job has to be cancelled first."""
    uses.jobs.delete(caller, job_id)
