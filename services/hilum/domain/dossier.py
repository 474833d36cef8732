"""The evidence for a reviewer, as `report.json` holds it under `evidence`."""

from typing import Literal

from pydantic import BaseModel

from hilum.domain.evidence import Evidence


class CohortCount(BaseModel):
    split: str
    trait: str
    """`images`, `patients`, `label`, or an attribute's name."""
    value: str | None
    """None for the first two traits, and for the images that lack another."""
    count: int


class Exclusion(BaseModel):
    reason: str
    images: int


class Confusion(BaseModel):
    model: str
    finding: str
    true_positives: int
    false_negatives: int
    false_positives: int
    true_negatives: int


class Hash(BaseModel):
    kind: Literal["images", "labels", "settings", "card", "weights", "onnx", "scores"]
    model: str | None = None
    sha256: str | None
    """None for a model that has no file: a module, or one that Triton serves."""


class ClaimItem(BaseModel):
    item: int
    topic: str
    status: Literal["answered", "in part", "not answered"]
    where: str = ""


class Dossier(BaseModel):
    cohort: list[CohortCount]
    exclusions: list[Exclusion]
    """Each row of `images.csv` is counted once. The last entry has those that the first model is judged on."""
    confusion: list[Confusion]
    hashes: list[Hash]
    claim: list[ClaimItem]
    exhibits: list[Evidence]
