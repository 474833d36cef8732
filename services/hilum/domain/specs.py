"""What a user can ask for: a spec for each kind of job. Every option is declared once, here or in `recipe.py`."""

import re
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, ConfigDict, Field, SerializeAsAny, ValidationInfo, field_validator, model_validator

from hilum.domain.option import Flag, Location, Several, listed
from hilum.domain.policy import Policy
from hilum.domain.recipe import RecipeOptions
from hilum.domain.values import Value

Modality = Literal["cxr", "ct"]


class DatasetOptions(Value):
    """How to read one dataset."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    labels: Annotated[Several, Location, Flag("A label table. Repeat it to join or stack several.", "FILE")] = ()
    path_column: Annotated[str | None, Flag("The column that names each file.", "C")] = None
    label_column: Annotated[Several, Flag("The column of labels. Repeat it for several columns of 1 and 0.", "C")] = ()
    split_column: Annotated[str | None, Flag("The column of splits.", "C")] = None
    patient_column: Annotated[str | None, Flag("The column of patient identifiers.", "C")] = None
    patient_pattern: Annotated[
        str | None, Field(max_length=1000), Flag("Finds the patient in each path, by its first group.", "REGEX")
    ] = None
    positive: Annotated[str | None, Flag("The label of cases.", "V")] = None
    negative: Annotated[str | None, Flag("The label of controls. Default: every other label.", "V")] = None
    where: Annotated[Several, Flag("Use only rows with this value. Repeatable.", "C=V")] = ()
    blank: Annotated[Literal["exclude", "negative"], Flag("What a blank label means.")] = "exclude"
    uncertain: Annotated[Literal["exclude", "positive", "negative"], Flag("What -1 means.")] = "exclude"
    class_map: Annotated[
        dict[str, str | None], Flag("Renames a label; with no NEW, leaves it out. Repeatable.", "OLD=NEW")
    ] = {}
    masks: Annotated[str | None, Location, Flag("Your own lung masks, named as their images are.", "DIR")] = None
    cleaned: Annotated[bool, Flag("Use what an images.csv, given with --labels, keeps.")] = False

    @field_validator("where", mode="before")
    @classmethod
    def _conditions(cls, value: Any) -> Any:
        if isinstance(value, dict):
            if any(items in (None, []) for items in value.values()):
                raise ValueError("give each column at least one value")
            return [f"{column}={item}" for column, items in value.items() for item in listed(items)]
        if any("=" not in str(condition) for condition in listed(value)):
            raise ValueError("write each condition as COLUMN=VALUE")
        return value

    @field_validator("class_map", mode="before")
    @classmethod
    def _renamings(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return value
        if any("=" not in str(renaming) for renaming in listed(value)):
            raise ValueError("write each renaming as OLD=NEW")
        return {old.strip(): new.strip() or None for old, _, new in (item.partition("=") for item in listed(value))}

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


def _comma_separated(value: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name.strip() for item in value for name in item.split(",") if name.strip())


Names = Annotated[Several, AfterValidator(_comma_separated)]
_MODEL_HELP = "A model's folder, an ONNX file, ARCHITECTURE:WEIGHTS or triton://HOST:PORT/NAME. Repeatable."


class Spec(Value):
    """The options of a job as a whole. One `hilum.yaml` serves every command, so other jobs' options are ignored."""

    model_config = ConfigDict(protected_namespaces=(), coerce_numbers_to_str=True, extra="ignore")

    modality: Annotated[Modality | None, Flag("Default: judged from headers and pixels.")] = None
    seed: Annotated[int, Field(ge=0, lt=2**63), Flag("Decides all that is random.", "N")] = 0


class DatasetSpec(Spec):
    """Of a job that reads labels and searches for copies."""

    against: Annotated[Several, Location, Flag("Look for these images there too. Repeatable.", "DATASET")] = ()
    collections: Annotated[
        Several, Flag("Look for them in these stored collections too; * is all. Repeatable.", "NAME")
    ] = ()
    anonymous: Annotated[bool, Flag("Leave pictures, and text that could name a person, out of the report.")] = False


class ModelSpec(Spec):
    """Of a job that runs users' models."""

    model: Annotated[Several, Flag(_MODEL_HELP, "MODEL")] = ()
    model_card: Annotated[
        dict[str, Any] | None, Flag("The preprocessing and classes of models that have no card of their own.", "FILE")
    ] = None


class HeatmapSpec(ModelSpec):
    methods: Annotated[Names, Flag("Heatmap methods. Default: all seven.", "NAME,...")] = ()
    fdr_threshold: Annotated[float, Field(gt=0, lt=1), Flag("Share of a heatmap's maximum that counts.", "X")] = 0.9


class CompareSpec(RecipeOptions, DatasetSpec):
    model_config = Spec.model_config

    profile: Annotated[Literal["standard", "paper"], Flag("Linear probes, or networks trained as published.")] = (
        "standard"
    )
    policy: Policy = Policy()


class AuditSpec(CompareSpec, HeatmapSpec):
    checks: Annotated[Names, Flag("Run only these, and what they need.", "NAME,...")] = ()
    history: Several = ()
    predictions: Annotated[Several, Location, Flag("A table of a model's scores. Repeatable.", "FILE")] = ()
    score_column: Annotated[Several, Flag("The column of --predictions that holds the scores.", "C")] = ()
    threshold: Annotated[
        float | None,
        Field(allow_inf_nan=False),
        Flag("The score from which an image is called a case. Default 0.5.", "X"),
    ] = None
    heatmap_budget: Annotated[
        int, Field(ge=100, le=10**7), Flag("Evaluations of each model that heatmaps may cost.", "N")
    ] = 4000


class TrainSpec(RecipeOptions, DatasetSpec):
    model_config = Spec.model_config


class EnsembleSpec(DatasetSpec, ModelSpec):
    pass


class ExplainSpec(HeatmapSpec):
    explained_class: Annotated[
        str | None, Flag("The class to explain. Default: the predicted one.", "NAME", name="class")
    ] = None
    samples: Annotated[int | None, Field(ge=1, le=2**14), Flag("Evaluations of the model for each map.", "N")] = None


class SegmentSpec(Spec):
    behind_heart: Annotated[bool, Flag("On X-rays, include the lung behind the heart.")] = False


class ExportOptions(Value):
    """No `hilum.yaml` sets them, since its `size` is that of a network's input."""

    size: Annotated[
        int | None, Field(ge=32, le=2**16), Flag("Shrink each image until its longer side is this.", "PX")
    ] = None
    bits: Annotated[Literal[8, 16], Flag("The depth of the PNG files.")] = 8


class ExportSpec(ExportOptions):
    """It writes to `out`, so no caller of a server may give one. The gateway makes its own, inside the store."""

    datasets: tuple[Dataset, ...]
    audit: str
    out: str


JobKind = Literal["audit", "compare", "train", "ensemble", "explain", "segment", "export"]
SPECS: dict[JobKind, type[Spec]] = {
    "audit": AuditSpec,
    "compare": CompareSpec,
    "train": TrainSpec,
    "ensemble": EnsembleSpec,
    "explain": ExplainSpec,
    "segment": SegmentSpec,
    "export": Spec,
}
JOB_OPTIONS = {name: field for spec in SPECS.values() for name, field in spec.model_fields.items()}
LOCATION_OPTIONS = [
    name for name, field in (DatasetOptions.model_fields | JOB_OPTIONS).items() if Location in field.metadata
]

SomeSpec = TypeVar("SomeSpec", bound=Spec)


class Delivered(Value):
    """Whose delivery a job works on. Its files may say nothing of any other site."""

    site: str
    unread: int = 0
    """Earlier deliveries whose images are not yet known, and so cannot be compared with."""


def _is_absent(value: object) -> bool:
    return value is None


class Job(Value):
    kind: JobKind = "audit"
    datasets: tuple[Dataset, ...]
    references: tuple[Dataset, ...] = ()
    options: SerializeAsAny[Spec] = Field(default_factory=AuditSpec)
    remember_as: str | None = None
    """The collection under which later jobs will know these images."""
    delivered: Delivered | None = Field(default=None, exclude_if=_is_absent)
    export: ExportSpec | None = Field(default=None, exclude_if=_is_absent)

    @field_validator("options", mode="before")
    @classmethod
    def _of_its_kind(cls, value: Any, info: ValidationInfo) -> Any:
        return SPECS[info.data.get("kind", "audit")].model_validate(value)

    def spec(self, kind: type[SomeSpec]) -> SomeSpec:
        """The options that `kind` declares, with its defaults for those that this job lacks."""
        return kind.model_validate(self.options.model_dump(exclude_unset=True))
