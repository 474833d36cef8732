"""Routes: a delivery's flagged images, and people's reviews of them."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from hilum.app.reviews.gallery import FlagFilter, FlagPage
from hilum.app.reviews.requests import ReviewRequest
from hilum.app.uses.reviews import ReviewOutcome
from hilum.server.http.asking import PageSize, PageToken, Use, Which, Who
from hilum.server.http.deliveries import DELIVERY

router = APIRouter(tags=["Reviews"])


class FlagQuery(FlagFilter):
    page_size: PageSize = 0
    page_token: PageToken = ""


@router.get(f"{DELIVERY}/flags")
def list_flags(caller: Who, uses: Use, named: Which, query: Annotated[FlagQuery, Query()]) -> FlagPage:
    """For reviewers. Those that ask for a review come first, then those that drop an image, then notes."""
    return uses.reviews.page(caller, named, query, query.page_size, query.page_token)


@router.post(f"{DELIVERY}/reviews")
def review_flags(caller: Who, uses: Use, named: Which, body: ReviewRequest) -> ReviewOutcome:
    """For reviewers. A review holds for later versions too, as long as the image's file is the same."""
    return uses.reviews.review(caller, named, body)


@router.get(DELIVERY + "/pictures/{image}", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
def get_picture(
    caller: Who,
    uses: Use,
    named: Which,
    image: str,
    large: Annotated[bool, Query(description="Up to 1,280 pixels, and not 256.")] = False,
    mask: Annotated[bool, Query(description="With the outline of the lungs, as Hilum finds them.")] = False,
    uncovered: Annotated[bool, Query(description="With text that may identify someone. This is logged.")] = False,
) -> Response:
    """For reviewers."""
    jpeg = uses.reviews.picture(caller, named, image, is_large=large, has_mask=mask, is_uncovered=uncovered)
    return Response(jpeg, media_type="image/jpeg")
