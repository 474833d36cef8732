"""What a network learns from, and the request to train one."""

from hilum.domain.model import Framing
from hilum.domain.recipe import Recipe
from hilum.domain.remedy import EarlierRemedy
from hilum.domain.specs import Modality
from hilum.domain.values import Blob, Table, Value


class TrainingSet(Value):
    """What to learn from."""

    rows: Table
    """With `pixel_digest`, `weight`, `role` (train, val or test) and `answers`: 1, 0 or NaN for each class."""
    classes: tuple[str, ...]
    multi_label: bool = False
    view: str | None = None
    """Of the 256 px pictures, which needs `mask`. Without one, the files are framed for the recipe."""
    remedy: EarlierRemedy = EarlierRemedy()
    modality: Modality = "cxr"
    without_lungs: dict[str, int] = {}
    """By label, the images that were left out because they could not be cropped."""

    def framing(self, size: int) -> Framing:
        return Framing(size=(size, size), remedy=self.remedy.to_apply, modality=self.modality)


class TrainRequest(Value):
    recipe: Recipe
    training_set: TrainingSet
    seed: int
    start_from: Blob | None = None
    owner: str = ""
    """On a server, keeps two jobs that ask the same from deleting each other's checkpoints."""
