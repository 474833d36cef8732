"""Routes: single images, models and collections, as the other four gRPC services have them."""

import base64
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from hilum.app.uses.images import NamedImage
from hilum.app.uses.models import NamedModel
from hilum.domain.errors import InputError
from hilum.domain.model import STORED
from hilum.domain.specs import ExplainSpec, Modality, SegmentSpec
from hilum.domain.validation import validated
from hilum.server.http.asking import PageSize, PageToken, Use, Who, chunks_of, takes_bytes
from hilum.server.http.requests import Body, Dataset, Name, Text

router = APIRouter(tags=["Images and models"])
_LARGEST_IMAGE = 64 * 2**20
_AN_IMAGE = takes_bytes(required=False)
_UNFIT = "Why the check `content` would drop the image, so that the answer means nothing. Empty if it would not."


def _image(
    request: Request,
    _: Who,
    location: Annotated[str, Query(max_length=4096, description="In place of a body, for a file over 64 MiB.")] = "",
    frame: Annotated[int, Query(ge=0, lt=2**31, description="Of a volume.")] = 0,
) -> NamedImage:
    return NamedImage(b"".join(chunks_of(request, _LARGEST_IMAGE)), location, frame)


def _model(
    model: Annotated[str, Query(max_length=4096, description="`model://NAME`, `triton://NAME` or a location.")],
    card: Annotated[str, Query(description="A model card as JSON, for a model that has none.")] = "{}",
) -> NamedModel:
    try:
        return NamedModel(model, TypeAdapter(dict[str, Any]).validate_json(card))
    except ValidationError:
        raise InputError("card must be a JSON object") from None


Image = Annotated[NamedImage, Depends(_image)]
Model = Annotated[NamedModel, Depends(_model)]


class Mask(BaseModel):
    mask_png: str = Field(description="In base64. It has 0 and 255, at the image's own size.")
    problem: str = Field(description="Why the mask should not be trusted. Empty if it is plausible.")
    modality: Modality
    device: str


class Prediction(BaseModel):
    probabilities: dict[str, float]
    device: str
    unfit: str = Field(description=_UNFIT)


class Heatmap(BaseModel):
    method: str
    explained_class: str
    probability: float
    values: list[list[float]] = Field(description="Row by row, at the size of the model's input.")
    valid: bool = Field(description="False for a map that is the same everywhere, which explains nothing.")
    device: str
    unfit: str = Field(description=_UNFIT)


class FoundCopy(BaseModel):
    seen: bool
    collection: str | None = Field(description="Of another site's image, only `another source`.")
    path: str | None
    score: float | None


class ModelSource(Body):
    location: Text
    card: dict[str, Any] = {}


class StoredModel(BaseModel):
    location: str
    classes: list[str]


class ModelPage(BaseModel):
    names: list[str]
    next_page_token: str


class IngestRequest(Body):
    dataset: Dataset
    collection: Name = Field(default="", description="Remembers the images under this name.")
    against: list[Name] = Field(default=[], max_length=10_000, description="Collections to look in; `*` is all.")


class ImageRow(BaseModel):
    """Each field is the `images.csv` column of its name."""

    path: str
    frame: int | None
    status: str
    reason: str | None
    label: str | None
    patient: str | None
    split: str | None
    duplicate_group: int | None
    keep: bool
    suggested_split: str | None


class Ingested(BaseModel):
    images: list[ImageRow]


@router.post("/images/segment", openapi_extra=_AN_IMAGE)
def segment_image(
    caller: Who, uses: Use, image: Image, modality: Modality | None = None, behind_heart: bool = False
) -> Mask:
    """The body is the image, in any format that Hilum reads. It is not stored."""
    found = uses.images.segment(caller, image, SegmentSpec(modality=modality, behind_heart=behind_heart))
    png = base64.b64encode(found.mask_png).decode()
    return Mask(mask_png=png, problem=found.problem or "", modality=found.modality, device=found.device)


@router.post("/images/predict", openapi_extra=_AN_IMAGE)
def predict_image(caller: Who, uses: Use, image: Image, model: Model) -> Prediction:
    """For administrators."""
    return Prediction(**uses.images.predict(caller, image, model)._asdict())


@router.post("/images/explain", openapi_extra=_AN_IMAGE)
def explain_image(
    caller: Who,
    uses: Use,
    image: Image,
    model: Model,
    method: str = "",
    explained_class: str = "",
    samples: int = 0,
    seed: Annotated[int, Query(ge=0, lt=2**32)] = 0,
) -> Heatmap:
    """For administrators. With no method, the first that the model supports."""
    fields = {"methods": method, "explained_class": explained_class, "samples": samples or None}
    found = uses.images.explain(caller, image, model, validated(ExplainSpec, fields, ""), seed)
    return Heatmap.model_validate(
        found._asdict() | {"values": found.values.tolist(), "valid": bool(np.ptp(found.values))}
    )


@router.post("/images/find-copy", openapi_extra=_AN_IMAGE)
def find_copy(
    caller: Who,
    uses: Use,
    image: Image,
    collection: Annotated[list[str], Query(default_factory=list, description="Default: all.")],
) -> FoundCopy:
    """Whether a collection holds this image, even cropped, turned or retouched."""
    row = uses.collections.find_copy(caller, image, collection)
    where = {"collection": row["elsewhere"], "path": row["elsewhere_path"], "score": row["elsewhere_score"]}
    return FoundCopy(seen=bool(row["elsewhere"]), **where)


@router.post("/ingest")
def ingest_dataset(caller: Who, uses: Use, body: IngestRequest) -> Ingested:
    """For administrators. Reads and deduplicates a dataset within this call. For one that takes hours, make a job."""
    rows = uses.collections.ingest(caller, body.dataset.named(), body.against, body.collection)
    rows = rows.with_columns(rows["keep"].fill_null(value=False))
    return Ingested(
        images=[ImageRow(**row) for row in rows.sort("path", "frame").select(*ImageRow.model_fields).to_dicts()]
    )


@router.delete("/collections/{collection:path}", status_code=204, response_class=Response)
def delete_collection(caller: Who, uses: Use, collection: str) -> None:
    """For administrators. Forgets a collection and its pictures."""
    uses.collections.delete(caller, collection)


@router.get("/models")
def list_models(caller: Who, uses: Use, page_size: PageSize = 0, page_token: PageToken = "") -> ModelPage:
    """For administrators."""
    names, token = uses.models.page(caller, page_size, page_token)
    return ModelPage(names=names, next_page_token=token)


@router.put("/models/{model}")
def register_model(caller: Who, uses: Use, model: str, body: ModelSource) -> StoredModel:
    """For administrators. Tries a model, and copies it into the store."""
    stored = uses.models.register(caller, model, NamedModel(body.location, body.card))
    return StoredModel(location=STORED + model, classes=list(stored.card.classes))


@router.delete("/models/{model}", status_code=204, response_class=Response)
def delete_model(caller: Who, uses: Use, model: str) -> None:
    """For administrators."""
    uses.models.delete(caller, model)
