"""What a user can ask for, by flag, by argument or in `hilum.yaml`."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator

from hilum.domain.policy import Policy
from hilum.domain.recipe import RecipeOptions
from hilum.domain.steps import Value

Modality = Literal["cxr", "ct"]


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Several = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class DatasetOptions(Value):
    """How to read one dataset."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    labels: Several = ()
    path_column: str | None = None
    label_column: Several = ()
    split_column: str | None = None
    patient_column: str | None = None
    patient_pattern: str | None = Field(default=None, max_length=1000)
    positive: str | None = None
    negative: str | None = None
    where: Several = ()
    blank: Literal["exclude", "negative"] = "exclude"
    uncertain: Literal["exclude", "positive", "negative"] = "exclude"
    class_map: dict[str, str | None] = {}
    masks: str | None = None
    cleaned: bool = False

    @field_validator("where", mode="before")
    @classmethod
    def _conditions(cls, value: Any) -> Any:
        if isinstance(value, dict):
            if any(items in (None, []) for items in value.values()):
                raise ValueError("give each column at least one value")
            return [f"{column}={item}" for column, items in value.items() for item in _listed(items)]
        if any("=" not in str(condition) for condition in _listed(value)):
            raise ValueError("write each condition as COLUMN=VALUE")
        return value

    @field_validator("class_map", mode="before")
    @classmethod
    def _renamings(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return value
        if any("=" not in str(renaming) for renaming in _listed(value)):
            raise ValueError("write each renaming as OLD=NEW")
        return {old.strip(): new.strip() or None for old, _, new in (item.partition("=") for item in _listed(value))}

    @field_validator("patient_pattern")
    @classmethod
    def _pattern(cls, value: str | None) -> str | None:
        try:
            re.compile(value or "")
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"not a regular expression: {error}") from error
        return value

    @model_validator(mode="after")
    def _consistent(self) -> "DatasetOptions":
        if self.patient_column and self.patient_pattern:
            raise ValueError("give --patient-column or --patient-pattern, not both")
        if self.positive and self.negative and self.positive.casefold() == self.negative.casefold():
            raise ValueError("--positive and --negative name the same value")
        return self


class Dataset(Value):
    """A folder, zip or label table, by its absolute path."""

    name: str
    location: str
    options: DatasetOptions = DatasetOptions()
    configured_by: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """Only these, when single images were named."""
    confined: bool = False
    """It is someone else's, so neither a link nor a table may lead out of it."""
    reading: str = ""
    """Tells one job from the next, so that a server does not take a replaced zip for the one it has open."""


class AuditOptions(RecipeOptions):
    """What applies to the job as a whole."""

    model_config = ConfigDict(protected_namespaces=(), coerce_numbers_to_str=True)

    against: Several = ()
    collections: Several = ()
    history: Several = ()
    checks: Several = ()
    modality: Modality | None = None
    profile: Literal["standard", "paper"] = "standard"
    seed: int = Field(default=0, ge=0, lt=2**63)
    fdr_threshold: float = Field(default=0.9, gt=0, lt=1)
    anonymous: bool = False
    policy: Policy = Policy()

    model: Several = ()
    model_card: dict[str, Any] | None = None
    predictions: Several = ()
    score_column: Several = ()
    threshold: float | None = Field(default=None, allow_inf_nan=False)
    methods: Several = ()
    heatmap_budget: int = Field(default=4000, ge=100, le=10**7)
    explained_class: str | None = None
    samples: int | None = Field(default=None, ge=1, le=2**14)
    behind_heart: bool = False

    @field_validator("checks", "methods")
    @classmethod
    def _comma_separated(cls, value: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name.strip() for item in value for name in item.split(",") if name.strip())


JobKind = Literal["audit", "compare", "train", "ensemble", "explain", "segment"]


class Job(Value):
    kind: JobKind = "audit"
    datasets: tuple[Dataset, ...]
    references: tuple[Dataset, ...] = ()
    options: AuditOptions = AuditOptions()
    remember_as: str | None = None
    """The collection under which later jobs will know these images."""
