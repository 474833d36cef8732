"""What the probes see of a picture, and what a user's model says of it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import cv2
import numpy as np
import polars as pl

from hilum.classifier import detectors
from hilum.domain.arrays import Array
from hilum.domain.catalogue import MASK, PICTURE
from hilum.domain.model import Framing, Model
from hilum.domain.shard import CELLS, LOCAL_MEASURES, LOCAL_SIDE, digest
from hilum.domain.values import Blob
from hilum.engine.measures import Batch, Measure
from hilum.engine.progress import report_progress
from hilum.engine.workspace import Workspace
from hilum.imaging.filters import shrink
from hilum.imaging.framing import frame_masks
from hilum.imaging.regions import THUMBNAIL, WHOLE, Views, cells_to_pixels, equalise_within
from hilum.ingestion.marks import Marks
from hilum.ingestion.measures import Framed, Traces
from hilum.models import backbone, shared
from hilum.models.memory import within_memory

Item = TypeVar("Item")
_MIN_CELLS = 6
_VIEWS_AT_ONCE = 32
_WHOLE_REGION = [("tone", np.float16, 320), ("texture", np.float16, 126), ("colour", np.float16, 4)]
_STAMPS = ("stamps", np.bool_, (CELLS, CELLS))
_MARGIN = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
"""4 px of 256 are hidden around the mask too, so that its errors leave no sliver of lung."""


def _in_batches(items: Iterator[Item]) -> Iterator[list[Item]]:
    while batch := list(islice(items, _VIEWS_AT_ONCE)):
        report_progress()
        yield batch


class ViewFeatures(Measure):
    """The backbone's features of some views of the picture. `THUMBNAIL` is smaller, so it goes alone."""

    name = "view_features"
    version = 3
    service = "classifier"
    title = "Probing views"
    batch_size = 50
    seconds = 0.002

    views: tuple[str, ...]

    def reads(self) -> Sequence[str]:
        return (PICTURE,) if set(self.views) <= {WHOLE, THUMBNAIL} else (PICTURE, MASK)

    def record(self) -> np.dtype[Any]:
        return np.dtype([(view, np.float16, backbone.FEATURE_LENGTH) for view in self.views])

    def made_with(self, _: Workspace) -> str:
        return backbone.NAME

    def _rendered(self, batch: Batch) -> Iterator[tuple[int, list[str], Array]]:
        """Each image's distinct pictures, with the views that they are. The widest margins often show the same."""
        pictures = batch.pictures()
        masks = batch.masks() if MASK in self.reads() else np.zeros(pictures.shape, bool)
        for image, views in enumerate(map(Views, pictures, masks)):
            distinct: dict[bytes, tuple[int, list[str], Array]] = {}
            for view in self.views:
                shown = views.render(view)
                distinct.setdefault(shown.tobytes(), (image, [], shown))[1].append(view)
            yield from distinct.values()

    def compute(self, batch: Batch) -> Array:
        network = batch.workspace.shared(shared.backbone)
        side = backbone.THUMBNAIL_SIDE if self.views == (THUMBNAIL,) else backbone.INPUT_SIDE
        records = np.empty(batch.rows.height, self.record())
        for part in _in_batches(self._rendered(batch)):
            for (image, views, _), features in zip(
                part, network.features([shown for *_, shown in part], side), strict=True
            ):
                for view in views:
                    records[view][image] = features
        return records


def _of_region(picture: Array, traces: Array, region: Array, cells: Array) -> tuple[Array, Array, Array]:
    return (
        detectors.tone(picture, traces, region),
        detectors.texture(picture, traces, cells),
        detectors.colour(traces, cells),
    )


class InsideLungs(Measure):
    """What cropping to the lungs would leave of a trace."""

    name = "inside_lungs"
    version = 4
    service = "classifier"
    title = "Measuring regions"
    batch_size = 50

    def reads(self) -> Sequence[str | Measure]:
        return PICTURE, MASK, Traces(), Marks()

    def record(self) -> np.dtype[Any]:
        return np.dtype([*_WHOLE_REGION, _STAMPS])

    def compute(self, batch: Batch) -> Iterable[Any]:
        traces = Traces().read(batch.workspace, batch.rows)
        stamps = Marks().read(batch.workspace, batch.rows)
        for at, (picture, lungs) in enumerate(zip(batch.pictures(), batch.masks(), strict=True)):
            share = shrink(lungs.astype(np.float32), CELLS)
            cells = share >= min(1, np.sort(share, None)[-_MIN_CELLS])
            yield *_of_region(picture, traces[at], lungs, cells), stamps[at] & (share >= 0.5)


class OutsideLungs(Measure):
    """All that is no lung tissue: the background, and artificial marks wherever they lie. It never sees the mask."""

    name = "outside_lungs"
    version = 4
    service = "classifier"
    title = "Measuring regions"
    batch_size = 100

    region: Blob
    """`cells`: the part of the frame that is hardly ever lung."""
    equalised: bool = False

    def reads(self) -> Sequence[str | Measure]:
        return PICTURE, Traces(), Marks()

    def record(self) -> np.dtype[Any]:
        local = ("local", np.float16, (len(LOCAL_MEASURES), LOCAL_SIDE, LOCAL_SIDE))
        features = ("features", np.float16, backbone.FEATURE_LENGTH)
        return np.dtype([*_WHOLE_REGION, features, ("borders", np.float16, 104), local, _STAMPS])

    def made_with(self, _: Workspace) -> str:
        return backbone.NAME

    def compute(self, batch: Batch) -> Iterable[Any]:
        cells = batch.workspace.arrays(self.region)["cells"]
        region = cells_to_pixels(cells)
        pictures, traces = batch.pictures(), Traces().read(batch.workspace, batch.rows)
        if self.equalised:
            pictures = np.stack([equalise_within(picture, region) for picture in pictures])
            traces["sample"] = [shrink(picture, traces["sample"].shape[1]) for picture in pictures]
        features = batch.workspace.shared(shared.backbone).features(pictures * region)
        borders = detectors.borders(pictures, region)
        stamps = Marks().read(batch.workspace, batch.rows)
        for at, picture in enumerate(pictures):
            local = detectors.local_maps(picture, traces[at], region, cells)
            yield *_of_region(picture, traces[at], region, cells), features[at], borders[at], local, stamps[at]


def predict(
    workspace: Workspace, model: Model, rows: pl.DataFrame, pixels_of: Callable[[pl.DataFrame, Framing], Array]
) -> Array:
    """The model's probabilities for each row. `pixels_of` makes a batch of some rows, for one of its members."""
    from hilum.models.torch_runtime import on_device, threads

    answers = []
    with threads(1):
        loaded = workspace.shared(shared.loader).load(model)
        for leaf, member in zip(model.leaves, loaded.leaves, strict=True):
            parts = []
            for part in rows.iter_slices(
                member.batch_size(workspace.shared(shared.batch_memory), differentiable=False)
            ):
                report_progress()
                pixels = on_device(pixels_of(part, leaf.framing))
                parts.append(within_memory(member.probabilities, pixels).cpu().numpy())
            answers.append(np.concatenate(parts))
    return np.mean(answers, 0)


class Predictions(Measure):
    """A probability for each of the model's classes; NaN where it crops and no lungs were found. Needs torch."""

    name = "predict"
    version = 2
    service = "classifier"
    title = "Running the model"
    batch_size = 50

    model: Model
    hide_lungs: bool = False

    def identity(self) -> str:
        return digest(self.model.identity, str(self.hide_lungs))

    def reads(self) -> Sequence[str | Measure]:
        """Each member of an ensemble is fed from the file, as it would be alone."""
        framed = [Framed(framing=leaf.framing) for leaf in self.model.leaves]
        return [*framed, MASK, "width", "height"] if self.hide_lungs else framed

    def record(self) -> np.dtype[Any]:
        return np.dtype((np.float64, len(self.model.card.classes)))

    def _pixels(self, workspace: Workspace, rows: pl.DataFrame, framing: Framing) -> Array:
        pixels = Framed(framing=framing).pixels(workspace, rows)
        if self.hide_lungs:
            masks = [cv2.dilate(mask.view(np.uint8), _MARGIN) for mask in workspace.masks(rows[MASK])]
            pixels *= ~frame_masks(masks, rows.select("width", "height").rows(), framing)[:, None]
        return pixels

    def compute(self, batch: Batch) -> Array:
        workspace = batch.workspace
        probabilities = predict(workspace, self.model, batch.rows, partial(self._pixels, workspace))
        for framing in self.model.framings:
            if framing.crops:
                probabilities[framing.lacks_lungs(Framed(framing=framing).pixels(workspace, batch.rows))] = np.nan
        return probabilities
