"""How a classifier is trained, and the papers' ways."""

from typing import Annotated, Literal

from pydantic import Field

from hilum.domain.errors import InputError
from hilum.domain.option import Flag
from hilum.domain.values import Value
from hilum.domain.wording import listing

MAX_INPUT_SIDE = 2048
Head = Literal["linear", "pooled64"]


class Recipe(Value):
    arch: str = "resnet18"
    pretrained: bool = True
    head: Head = "linear"
    size: int = 160
    epochs: int = 10
    most_images_per_epoch: int | None = 600
    """Keeps the default to minutes on a dataset of any size."""
    frozen_epochs: int = 0
    """Extra epochs at the start, in which only the head learns."""
    trainable: Literal["all", "later_half", "last_two_convolutions"] = "later_half"
    batch_size: int = 16
    learning_rate: float = 3e-3
    weight_decay: float = 0.05
    cosine_decay: bool = True
    augment: bool = True
    least_validation_images: int = 50
    """Fewer would choose an epoch by chance, at times one that has hardly learnt. The last is then kept."""
    snapshots_above: float | None = None
    """The validation accuracy above which an epoch's weights are kept as a model of their own."""


_PUBLISHED = Recipe(
    size=256,
    trainable="all",
    most_images_per_epoch=None,
    batch_size=32,
    weight_decay=0,
    cosine_decay=False,
    least_validation_images=0,
)
_PALATNIK = _PUBLISHED.model_copy(
    update={"size": 224, "frozen_epochs": 30, "epochs": 200, "learning_rate": 1e-4, "snapshots_above": 0.8}
)
_CATALA = {"arch": "vgg16", "head": "pooled64", "trainable": "last_two_convolutions", "augment": False}
_SILVA = {"arch": "resnetv2_18", "pretrained": False, "augment": False, "batch_size": 128, "cosine_decay": True}

PRESETS = {
    "default": Recipe(),
    "catala": _PUBLISHED.model_copy(update=_CATALA | {"epochs": 20, "learning_rate": 1e-4}),
    "palatnik-densenet169": _PALATNIK.model_copy(update={"arch": "densenet169"}),
    "palatnik-vgg16": _PALATNIK.model_copy(update={"arch": "vgg16", "learning_rate": 1e-5}),
    "palatnik-efficientnet": _PALATNIK.model_copy(update={"arch": "efficientnet_b0"}),
    "silva": _PUBLISHED.model_copy(update=_SILVA | {"epochs": 30, "learning_rate": 0.1, "weight_decay": 1e-3}),
}
_ALIASES = {"palatnik": "palatnik-densenet169", "catalá": "catala"}


class RecipeOptions(Value):
    """What a user may change in a preset."""

    preset: Annotated[str | None, Flag(f"{listing(PRESETS, last='or')}.", "NAME")] = None
    arch: Annotated[str | None, Flag("A timm architecture, in place of the recipe's.", "NAME")] = None
    from_scratch: Annotated[bool, Flag("Start from random weights, not ImageNet's.")] = False
    size: Annotated[int | None, Field(ge=32, le=MAX_INPUT_SIDE), Flag("The side of the network's input.", "PX")] = None
    epochs: Annotated[int | None, Field(ge=1, le=10_000), Flag("Passes over the training images.", "N")] = None
    batch_size: Annotated[int | None, Field(ge=2, le=4096), Flag("Images in one step of training.", "N")] = None
    learning_rate: Annotated[float | None, Field(gt=0, le=10), Flag("The highest learning rate.", "X")] = None
    snapshots_above: Annotated[
        float | None,
        Field(ge=0, le=1),
        Flag("Also keep the five best epochs whose validation accuracy is above this.", "X"),
    ] = None

    def recipe(self, usual_preset: str = "default") -> Recipe:
        name = (self.preset or usual_preset).casefold()
        if (preset := PRESETS.get(_ALIASES.get(name, name))) is None:
            raise InputError(f"there is no preset '{self.preset}'; there are {listing(PRESETS)}")
        changes = self.model_dump(include=RecipeOptions.model_fields.keys() & Recipe.model_fields, exclude_none=True)
        if self.epochs:
            changes["frozen_epochs"] = preset.frozen_epochs * self.epochs // preset.epochs
        return preset.model_copy(update=changes | {"pretrained": preset.pretrained and not self.from_scratch})
