"""A classifier: what it eats, what its outputs mean, and where its weights are."""

from collections.abc import Iterable, Sequence
from operator import not_
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from hilum.domain.arrays import Array
from hilum.domain.catalogue import MEASURE_PREFIX
from hilum.domain.errors import InputError
from hilum.domain.recipe import MAX_INPUT_SIDE, Head
from hilum.domain.remedy import PixelRemedy
from hilum.domain.shard import digest
from hilum.domain.specs import Modality
from hilum.domain.values import Blob, Value
from hilum.domain.wording import quoted, spelling

CARD_FILE, WEIGHTS_FILE, ONNX_FILE, SEEN_FILE = "model.json", "model.safetensors", "model.onnx", "images.json"
MAX_MODEL_BYTES = 2**31 - 1
MAX_OUTPUTS = 1000
MODULE, TRITON, STORED = "module://", "triton://", "model://"
UNNAMED_CLASSES = ("negative", "positive")
"""Of a model with one output whose card names no class."""
CARD_VERSION = 2
NO_SCORE = "the model must crop each image to its lungs, and none could be outlined; it needs a whole, uncropped chest"


def crop_column(modality: Modality) -> str:
    """Of a measured table. It has the mask that each picture is cropped to, which is empty if none was found."""
    return f"{MEASURE_PREFIX}crop_masks {modality}"


def _square(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


def _one_or_several(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value,)


def _whole_number(value: Any) -> Any:
    """YAML's numbers arrive as text."""
    return int(value) if isinstance(value, str) else value


def _blank_name(column: int) -> str:
    return f"(unnamed {column})"


def _with_blanks_named(classes: Any) -> Any:
    """TorchXRayVision gives no name to the outputs that a network was not trained on."""
    if not isinstance(classes, list | tuple):
        return classes
    return [_blank_name(column) if name in ("", None) else name for column, name in enumerate(classes)]


Side = Annotated[int, Field(ge=8, le=MAX_INPUT_SIDE)]
Size = Annotated[tuple[Side, Side], BeforeValidator(_square)]
Fit = Literal["stretch", "crop", "pad"]
Interpolation = Literal["bilinear", "bicubic", "area", "nearest"]
Finite = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Framing(Value):
    """How a file's picture becomes an array of a model's size."""

    size: Size
    """Height and width."""
    channels: Literal[1, 3] = 3
    fit: Fit = "stretch"
    crop_share: float = 1
    interpolation: Interpolation = "bilinear"
    remedy: tuple[PixelRemedy, ...] = ()
    """What is done to the picture first, at its own size."""
    modality: Modality = "cxr"
    """Whose segmenter finds the lungs for cropping."""

    @property
    def crops(self) -> bool:
        return "cropping" in self.remedy

    def lacks_lungs(self, pixels: Array) -> Array:
        """For each image of a batch. Cropping leaves nothing of it if its lungs were not found."""
        return np.asarray(self.crops & ~pixels.any((1, 2, 3)))

    def pixels(self, framed: Sequence[Array]) -> Array:
        """From pictures of 8 or 16 bits to a batch: image, channel, row, column; float32 in 0..1."""
        pixels = np.empty((len(framed), self.channels, *self.size), np.float32)
        for image, levels in zip(pixels, framed, strict=True):
            image[:] = levels.astype(np.float32) / np.iinfo(levels.dtype).max
        return pixels


class ModelCard(Value):
    """`model.json`, or what a user declares about another's model. What is left out is read from the model."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    format_version: Annotated[int, Field(ge=1, le=CARD_VERSION)] = 1
    classes: Annotated[tuple[str, ...], BeforeValidator(_with_blanks_named)] = ()
    multi_label: bool = False
    output: Literal["logits", "probabilities"] | None = None
    output_name: str | None = None

    size: Size | None = None
    channels: Annotated[Literal[1, 3], BeforeValidator(_whole_number)] | None = None
    fit: Fit = "stretch"
    crop_share: float = Field(default=1, gt=0.25, le=1)
    interpolation: Interpolation = "bilinear"
    white: Positive = 1
    mean: Annotated[tuple[Finite, ...], BeforeValidator(_one_or_several)] | None = None
    std: Annotated[tuple[Positive, ...], BeforeValidator(_one_or_several)] | None = None
    bgr: bool = False

    # A card that lacks these is written without them, so that release 1 still reads it.
    remedy: Annotated[tuple[PixelRemedy, ...], BeforeValidator(_one_or_several)] = Field(default=(), exclude_if=not_)
    """What was done to the pictures that it learnt from, and so must be done to every other."""
    modality: Modality | None = Field(default=None, exclude_if=not_)

    architecture: str | None = None
    head: Head = "linear"
    cam_layer: str | None = None
    members: tuple[str, ...] = ()
    """An ensemble's folders."""
    training: dict[str, Any] = {}
    """For people to read."""

    @model_validator(mode="after")
    def _distinct_classes(self) -> "ModelCard":
        if len({name.casefold() for name in self.classes}) < len(self.classes):
            raise ValueError("a class is named twice")
        return self

    @model_validator(mode="after")
    def _complete_remedy(self) -> "ModelCard":
        if len(set(self.remedy)) < len(self.remedy):
            raise ValueError("a remedy is named twice")
        if "cropping" in self.remedy and self.modality is None:
            raise ValueError("cropping needs 'modality: cxr' or 'modality: ct', to find the lungs")
        return self

    @model_validator(mode="before")
    @classmethod
    def _in_its_version(cls, fields: Any) -> Any:
        """Release 1 refuses version 2, where it would otherwise feed the model whole pictures."""
        if isinstance(fields, dict) and (fields.get("remedy") or fields.get("modality")):
            return fields | {"format_version": CARD_VERSION}
        return fields

    def likeliest(self, probabilities: Array) -> Array:
        """The number of each row's likeliest class. A finding without a name is never chosen over one with a name."""
        unnamed = [self.multi_label and name == _blank_name(column) for column, name in enumerate(self.classes)]
        return np.where(unnamed, -1, probabilities).argmax(-1)


class Model(Value):
    """A model in the store, with its card complete."""

    name: str
    card: ModelCard
    weights: Blob | None = None
    onnx: Blob | None = None
    served: str | None = None
    """A `triton://` address, or the token of a module in this process."""
    revision: str = ""
    """Changes when what is `served` may have."""
    members: tuple["Model", ...] = ()
    seen: Blob | None = None
    """`images.json`: the pixel digests of its `train` and `val` images, and their ids in `train_files`, `val_files`."""
    assumed: tuple[str, ...] = ()
    """What was not declared, and so had to be inferred."""
    in_pixels: tuple[PixelRemedy, ...] = ()
    """What an export has already done to the files of this job, which is not done again."""

    def for_files_with(self, in_pixels: tuple[PixelRemedy, ...]) -> "Model":
        members = tuple(member.for_files_with(in_pixels) for member in self.members)
        return self.model_copy(update={"in_pixels": in_pixels, "members": members})

    @property
    def identity(self) -> str:
        return digest(self.model_dump_json(exclude={"name", "seen", "assumed"}))

    @property
    def leaves(self) -> tuple["Model", ...]:
        return self.members or (self,)

    @property
    def assumptions(self) -> list[str]:
        """Its members' too, each once."""
        return list(dict.fromkeys(note for leaf in self.leaves for note in leaf.assumed))

    @property
    def framings(self) -> list[Framing]:
        """Each member's, or its own."""
        return [leaf.framing for leaf in self.leaves]

    @property
    def has_mixed_remedies(self) -> bool:
        return len({(framing.remedy, framing.modality) for framing in self.framings}) > 1

    @property
    def framing(self) -> Framing:
        """An ensemble is explained at the size of its largest member."""
        if self.members:
            largest = max(self.framings, key=lambda framing: framing.size[0] * framing.size[1])
            channels = max(framing.channels for framing in self.framings)
            remedy = () if self.has_mixed_remedies else largest.remedy
            return largest.model_copy(update={"channels": channels, "remedy": remedy})
        fields = self.card.model_dump(include=set(Framing.model_fields))
        fields["remedy"] = [remedy for remedy in self.card.remedy if remedy not in self.in_pixels]
        if "cropping" not in fields["remedy"]:
            fields.pop("modality", None)
        return Framing.model_validate(fields)

    def class_number(self, wanted: str) -> int:
        """By its name, or else by its number."""
        classes = self.card.classes
        known = {str(n): n for n in range(len(classes))} | {spelling(name): n for n, name in enumerate(classes)}
        if spelling(wanted) not in known:
            raise InputError(f"the model {self.name} has no class '{wanted}'; it has {quoted(classes)}")
        return known[spelling(wanted)]

    @property
    def was_remedied(self) -> bool:
        """Its card says that it was trained with an audit's remedy."""
        return all(leaf.card.remedy or leaf.card.training.get("weights_from") for leaf in self.leaves)

    @property
    def has_gradients(self) -> bool:
        return all(leaf.weights or (leaf.served or "").startswith(MODULE) for leaf in self.leaves)


def crops_of(models: Iterable[Model]) -> list[Modality]:
    """The modalities whose segmenters these models need, to crop the pictures."""
    return sorted({framing.modality for model in models for framing in model.framings if framing.crops})
