"""What the probes see of stored pictures: backbone features of views, and measurements of regions."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TypeVar

import numpy as np

from hilum.classifier import detectors
from hilum.classifier.steps import RegionRequest, ViewRequest
from hilum.domain.arrays import Array
from hilum.domain.shard import CELLS, digest
from hilum.imaging.filters import shrink
from hilum.imaging.regions import GLANCE, WHOLE, Views, cells_to_pixels, equalise_within
from hilum.models import backbone
from hilum.runtime.cache import RecordCache
from hilum.runtime.progress import report_progress
from hilum.runtime.workspace import Workspace

Item = TypeVar("Item")
_VERSION = "3"
"""Raise it when a view or a detector changes."""

_FEATURES = np.dtype([("features", np.float16, backbone.FEATURE_LENGTH)])
_MIN_CELLS = 6


def _batches(items: Iterator[Item]) -> Iterator[list[Item]]:
    while batch := list(islice(items, backbone.BATCH)):
        report_progress()
        yield batch


def _record(measures: dict[str, Array]) -> Array:
    return np.array(tuple(measures.values()), [(name, np.float16, value.shape) for name, value in measures.items()])


def _inside(picture: Array, native: Array, lungs: Array) -> dict[str, Array]:
    share = shrink(lungs.astype(np.float32), CELLS)
    cells = share >= min(1, np.sort(share, None)[-_MIN_CELLS])
    return {
        "tone": detectors.tone(picture, native, lungs),
        "texture": detectors.texture(picture, native, cells),
        "colour": detectors.colour(native, cells),
    }


def _equalised(picture: Array, native: Array, region: Array) -> tuple[Array, Array]:
    picture, native = equalise_within(picture, region), native.copy()
    native["sample"] = shrink(picture, len(native["sample"]))
    return picture, native


class Features:
    def __init__(self, workspace: Workspace, network: backbone.Backbone) -> None:
        self._workspace, self._backbone, self._version = workspace, network, digest(_VERSION, backbone.NAME)[:8]
        self._views = RecordCache(workspace.store, f"views-{self._version}", _FEATURES)
        self._regions: dict[bool, RecordCache] = {}

    def _rendered(self, key: str, mask_key: str | None, wanted: dict[str, str]) -> list[tuple[list[str], Array]]:
        """Each distinct picture with its names; the widest margins often show the same pixels."""
        picture, needs_mask = self._workspace.pictures([key])[0], set(wanted.values()) - {WHOLE, GLANCE}
        views = Views(picture, self._workspace.masks([mask_key])[0] if mask_key and needs_mask else picture > 255)
        distinct: dict[bytes, tuple[list[str], Array]] = {}
        for name, view in wanted.items():
            shown = views.render(view)
            distinct.setdefault(shown.tobytes(), ([], shown))[0].append(name)
        return list(distinct.values())

    def of_views(self, request: ViewRequest) -> dict[str, Array]:
        """A glance is smaller than the other views, so it is asked for alone."""
        rows = self._workspace.table(request.rows).select("key", "mask_key").rows()
        names = [
            [digest(key, v if v in {WHOLE, GLANCE} else f"{mask}{v}") for v in request.views] for key, mask in rows
        ]
        unseen = set(self._views.missing(name for row in names for name in row))
        wanted = [
            {name: view for name, view in zip(row, request.views, strict=True) if name in unseen} for row in names
        ]
        rendered = (
            item
            for row, views in zip(rows, wanted, strict=True)
            if views
            for item in self._rendered(row[0], row[1], views)
        )
        side, computed = backbone.GLANCE_SIDE if request.views == (GLANCE,) else backbone.INPUT_SIDE, dict[str, Array]()
        for batch in _batches(rendered):
            for (same, _), features in zip(
                batch, self._backbone.features([shown for _, shown in batch], side), strict=True
            ):
                computed |= dict.fromkeys(same, np.array((features,), _FEATURES))
        self._views.put(computed)
        by_view = zip(request.views, zip(*names, strict=True), strict=True)
        return {view: self._views.get(column)["features"] for view, column in by_view}

    def _outside(self, pictures: Sequence[tuple[Array, Array]], cells: Array) -> list[dict[str, Array]]:
        region = cells_to_pixels(cells)
        stack = np.stack([picture for picture, _ in pictures])
        return [
            {
                "features": features,
                "tone": detectors.tone(picture, native, region),
                "texture": detectors.texture(picture, native, cells),
                "colour": detectors.colour(native, cells),
                "borders": borders,
                "local": detectors.local_maps(picture, native, region, cells),
            }
            for (picture, native), features, borders in zip(
                pictures, self._backbone.features(stack * region), detectors.borders(stack, region), strict=True
            )
        ]

    def _measured(self, images: Sequence[tuple[str, str]], region: str, cells: Array) -> list[Array]:
        keys, mask_keys = zip(*images, strict=True)
        pictures = list(zip(self._workspace.pictures(keys), self._workspace.native_shards.get(keys), strict=True))
        if region == "inside":
            masks = self._workspace.masks(mask_keys)
            return [_record(_inside(*picture, lungs)) for picture, lungs in zip(pictures, masks, strict=True)]
        if region == "outside_equalised":
            pictures = [_equalised(*picture, cells_to_pixels(cells)) for picture in pictures]
        return list(map(_record, self._outside(pictures, cells)))

    def of_region(self, request: RegionRequest) -> dict[str, Array]:
        rows, inside = self._workspace.table(request.rows).select("key", "mask_key").rows(), request.region == "inside"
        cells = self._workspace.arrays(request.outside)["cells"]
        if inside not in self._regions:  # the detectors themselves say what a record holds
            record = self._measured(rows[:1], request.region, cells)[0].dtype
            self._regions[inside] = RecordCache(self._workspace.store, f"regions-{self._version}", record)
        cache = self._regions[inside]
        names = [digest(key, request.region, mask if inside else request.outside.digest) for key, mask in rows]
        images, computed = dict(zip(names, rows, strict=True)), dict[str, Array]()
        for batch in _batches(iter(cache.missing(names))):
            computed |= dict(
                zip(batch, self._measured([images[name] for name in batch], request.region, cells), strict=True)
            )
        cache.put(computed)
        records = cache.get(names)
        return {detector: records[detector] for detector in records.dtype.names or ()}
