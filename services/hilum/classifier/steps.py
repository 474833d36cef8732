"""The classifier service's steps."""

from typing import Any, Literal

from hilum.domain.model import Model
from hilum.domain.recipe import Recipe
from hilum.domain.steps import Blob, Notice, Outputs, Step, Table, Value
from hilum.domain.wording import count, duration


class Nothing(Value):
    pass


class Device(Notice):
    name: str

    @property
    def sentence(self) -> str:
        return f"Networks run with {self.name}."


class ViewRequest(Value):
    rows: Table
    """Has `key`, and `mask_key` for any view but the whole picture."""
    views: tuple[str, ...]


class RegionRequest(Value):
    rows: Table
    region: Literal["outside", "outside_equalised", "inside"]
    outside: Blob
    """`cells`: the part of the frame that is hardly ever lung."""


class ImportRequest(Value):
    locations: tuple[str, ...]
    card: dict[str, Any] | None = None


class Models(Value):
    models: tuple[Model, ...]
    devices: tuple[str, ...]


class PredictRequest(Value):
    model: Model
    rows: Table
    """Has `key`; and to hide the lungs, `mask_key`, `width` and `height`."""
    hide_lungs: bool = False


class Lesson(Value):
    """What to learn from."""

    rows: Table
    """Has `key`, `pixel_digest`, `weight`, `role` (train, val or test) and `answers`, a 1, 0 or NaN for each class."""
    classes: tuple[str, ...]
    multi_label: bool = False
    view: str | None = None
    """Of the 256 px pictures, which needs `mask_key`. Without one, the files are framed for the recipe."""


class TrainRequest(Value):
    recipe: Recipe
    lesson: Lesson
    seed: int
    start_from: Blob | None = None
    owner: str = ""
    """On a server, keeps two jobs that ask the same from deleting each other's checkpoints."""


class Fitted(Value):
    weights: Blob | None
    probabilities: Blob
    """`probabilities`, for the lesson's test rows."""


class FitRequest(TrainRequest):
    keep_weights: bool = False


class ForecastRequest(Value):
    runs: tuple[TrainRequest, ...]


class Forecast(Notice):
    networks: int
    architecture: str
    seconds: float
    device: str

    @property
    def sentence(self) -> str:
        networks = count(self.networks, f"{self.architecture} network")
        return f"Training {networks} on {self.device} should take about {duration(self.seconds)}."


class EnsembleRequest(Value):
    models: tuple[Model, ...]
    lesson: Lesson
    probabilities: tuple[tuple[Blob, ...], ...]
    """For each model, of all the lesson's rows."""


LOAD_BACKBONE = Step("classifier", "load_backbone", Nothing, Device, "Loading the backbone", pure=False)

VIEW_FEATURES = Step("classifier", "view_features", ViewRequest, Blob, "Probing views")
"""Answers with a matrix of backbone features for each view."""

REGION_FEATURES = Step("classifier", "region_features", RegionRequest, Blob, "Measuring regions")
"""Answers with an array for each kind of detector."""

IMPORT_MODELS = Step("classifier", "import_models", ImportRequest, Models, "Loading models", pure=False)
PREDICT = Step("classifier", "predict", PredictRequest, Blob, "Running the model")
"""Answers with `probabilities`, a column for each of the model's classes."""

CHOOSE_ENSEMBLE = Step("classifier", "choose_ensemble", EnsembleRequest, Outputs, "Trying every ensemble")

CHECK_RECIPE = Step("training", "check_recipe", Recipe, Nothing, "Loading weights", pure=False)
FORECAST = Step("training", "forecast", ForecastRequest, Forecast, "Timing the network", pure=False)
TRAIN = Step("training", "train", TrainRequest, Outputs, "Training")
"""Answers with the files of a model's folder."""

FIT_NETWORK = Step("training", "fit_network", FitRequest, Fitted, "Training networks")
"""Trains a network only to score some images with it."""
