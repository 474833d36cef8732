"""What a network learns from, and the request to train one."""

from hilum.domain.recipe import Recipe
from hilum.domain.values import Blob, Table, Value


class TrainingSet(Value):
    """What to learn from."""

    rows: Table
    """With `pixel_digest`, `weight`, `role` (train, val or test) and `answers`: 1, 0 or NaN for each class."""
    classes: tuple[str, ...]
    multi_label: bool = False
    view: str | None = None
    """Of the 256 px pictures, which needs `mask`. Without one, the files are framed for the recipe."""


class TrainRequest(Value):
    recipe: Recipe
    training_set: TrainingSet
    seed: int
    start_from: Blob | None = None
    owner: str = ""
    """On a server, keeps two jobs that ask the same from deleting each other's checkpoints."""
