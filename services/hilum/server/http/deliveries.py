"""Routes: sending deliveries, seeing them, and deciding on them."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from hilum.app.database.tables import State
from hilum.app.deliveries.views import DeliveryView
from hilum.app.uses.exports import ExportView
from hilum.domain.specs import ExportOptions
from hilum.server.http.asking import PageSize, PageToken, Server, Use, Which, Who, chunks_of, takes_bytes
from hilum.server.http.downloads import A_FILE, download

router = APIRouter(tags=["Deliveries"])
DELIVERY = "/sites/{site}/deliveries/{name}"
States = Annotated[list[State], Query(default_factory=list, description="Only those in any of these states.")]


class DeliveryPage(BaseModel):
    deliveries: list[DeliveryView]
    next_page_token: str = Field(description="Empty on the last page.")


class Trend(BaseModel):
    deliveries: list[DeliveryView]


class Trouble(BaseModel):
    site: str | None
    text: str


class Troubles(BaseModel):
    troubles: list[Trouble]


class Reason(BaseModel):
    reason: str


class Files(BaseModel):
    files: list[str]


class Deciding(BaseModel):
    model_config = ConfigDict(extra="forbid")

    note: str = Field(default="", max_length=4096, description="The sender sees it. Name no patient.")
    job_id: str | None = Field(default=None, description="The audit that you saw. If there is a later one, 409.")


class Replacing(BaseModel):
    model_config = ConfigDict(extra="forbid")

    earlier: str = Field(description="The name of the delivery that this one corrects.")


@router.get("/deliveries")
def list_all_deliveries(
    caller: Who, uses: Use, state: States, page_size: PageSize = 0, page_token: PageToken = ""
) -> DeliveryPage:
    """Those of all your sites, the latest first."""
    views, token = uses.deliveries.page(caller, None, state, page_size, page_token)
    return DeliveryPage(deliveries=views, next_page_token=token)


@router.get("/sites/{site}/deliveries")
def list_deliveries(
    caller: Who, uses: Use, site: str, state: States, page_size: PageSize = 0, page_token: PageToken = ""
) -> DeliveryPage:
    """The latest first."""
    views, token = uses.deliveries.page(caller, site, state, page_size, page_token)
    return DeliveryPage(deliveries=views, next_page_token=token)


@router.get("/sites/{site}/trend")
def get_trend(caller: Who, uses: Use, site: str) -> Trend:
    """The site's last 200 audited deliveries, the oldest first. Each has its `figures`."""
    return Trend(deliveries=uses.deliveries.trend(caller, site))


@router.get("/troubles")
def list_troubles(caller: Who, uses: Use) -> Troubles:
    """What lies in the incoming folder and is not audited."""
    return Troubles(troubles=[Trouble(site=each.site, text=each.text) for each in uses.deliveries.troubles(caller)])


@router.put(DELIVERY, status_code=202, openapi_extra=takes_bytes())
def put_delivery(caller: Who, server: Server, named: Which, request: Request) -> DeliveryView:
    """Answers once the zip is stored for good. Another zip under that name is its next version; the same, nothing."""
    return server.uses.sending.put_zip(caller, named, chunks_of(request, server.settings.largest_upload))


@router.get(DELIVERY)
def get_delivery(caller: Who, uses: Use, named: Which) -> DeliveryView:
    return uses.deliveries.get(caller, named)


@router.delete(DELIVERY, status_code=204, response_class=Response)
def erase_delivery(caller: Who, uses: Use, named: Which) -> None:
    """For administrators. Erases all that Hilum has of it, and leaves the incoming folder alone."""
    uses.decisions.erase(caller, named)


@router.put(f"{DELIVERY}/labels", status_code=202, openapi_extra=takes_bytes())
def put_labels(caller: Who, uses: Use, named: Which, request: Request) -> DeliveryView:
    """A table as CSV, Excel or Parquet, for images that have arrived. They are audited again with it."""
    return uses.sending.put_labels(caller, named, chunks_of(request))


@router.delete(f"{DELIVERY}/labels", status_code=202)
def withdraw_labels(caller: Who, uses: Use, named: Which) -> DeliveryView:
    """Audits it again without the table that was sent apart."""
    return uses.sending.remove_labels(caller, named)


@router.get(f"{DELIVERY}/reason")
def get_full_reason(caller: Who, uses: Use, named: Which) -> Reason:
    """Why it could not be audited, in full. This may quote the delivery's files."""
    return Reason(reason=uses.deliveries.full_reason(caller, named))


@router.get(f"{DELIVERY}/files")
def list_delivery_files(caller: Who, uses: Use, named: Which) -> Files:
    return Files(files=uses.deliveries.files(caller, named))


@router.get(DELIVERY + "/files/{file}", **A_FILE)
def get_delivery_file(caller: Who, uses: Use, named: Which, file: str) -> StreamingResponse:
    """`images.csv`, `flags.csv` and `for-the-sender.csv` have people's reviews in them."""
    return download(file, uses.deliveries.file(caller, named, file))


@router.post(f"{DELIVERY}/accept")
def accept_delivery(caller: Who, uses: Use, named: Which, body: Deciding | None = None) -> DeliveryView:
    """For reviewers. Against Hilum's advice it needs a note. If someone else has just decided, 409."""
    body = body or Deciding()
    return uses.decisions.decide(caller, named, body.note, body.job_id, is_accepted=True)


@router.post(f"{DELIVERY}/send-back")
def send_delivery_back(caller: Who, uses: Use, named: Which, body: Deciding | None = None) -> DeliveryView:
    """For reviewers. Its images then no longer count as delivered."""
    body = body or Deciding()
    return uses.decisions.decide(caller, named, body.note, body.job_id, is_accepted=False)


@router.post(f"{DELIVERY}/audit", status_code=202)
def audit_delivery(caller: Who, uses: Use, named: Which) -> DeliveryView:
    """Audits it again, which reopens its decision. A sender may call this only to say that all has arrived."""
    return uses.decisions.audit_again(caller, named)


@router.post(f"{DELIVERY}/replace", status_code=202)
def replace_delivery(caller: Who, uses: Use, named: Which, body: Replacing) -> DeliveryView:
    """For reviewers. Makes this delivery the next version of an earlier one, and audits it again."""
    return uses.decisions.replace(caller, named, body.earlier)


@router.post(f"{DELIVERY}/export", status_code=202)
def start_export(caller: Who, uses: Use, named: Which, body: ExportOptions | None = None) -> ExportView:
    """For reviewers. Makes the training set of an accepted delivery, in place of any earlier one."""
    return uses.exports.start(caller, named, body or ExportOptions())


@router.get(f"{DELIVERY}/export")
def get_export(caller: Who, uses: Use, named: Which) -> ExportView:
    return uses.exports.get(caller, named)


@router.get(DELIVERY + "/export/{file}", **A_FILE)
def get_export_file(caller: Who, uses: Use, named: Which, file: str) -> StreamingResponse:
    """`training-set.zip`, `exported.csv` or `left_out.csv`. An export that is outdated is refused."""
    if file == "training-set.zip":
        return download(file, uses.exports.download(caller, named), f"{named.site}-{named.name}-{file}")
    return download(file, uses.exports.table(caller, named, file))
