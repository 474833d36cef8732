"""The heatmap methods. To add one, write its file in `attribution/methods/` and list it here."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from hilum.domain.arrays import Array
from hilum.domain.errors import InputError
from hilum.domain.wording import listing

if TYPE_CHECKING:  # so that this file runs without pydantic
    from hilum.domain.model import Model

FAITHFULNESS_SAMPLES = 4
MIN_MAPS = 10
"""Fewer maps say nothing of a method."""


@dataclass(frozen=True)
class Method:
    name: str
    title: str
    needs: Literal["layer", "gradients", "outputs"]
    scale: Literal["unit", "magnitude", "signed", "range"]
    """From 0 up; size alone is shown; for and against the class; or with no meaningful zero."""
    samples: int
    """The evaluations of the model for one map in an audit."""
    thorough_samples: int
    """And in `hilum explain`."""

    def cost(self, samples: int) -> int:
        """In evaluations; one with gradients counts as two."""
        return (samples if self.samples > 1 else 1) * (2 if self.needs == "gradients" else 1)

    def obstacle(self, model: "Model") -> str | None:
        if self.needs != "outputs" and not model.has_gradients:
            return "the model gives no gradients"
        if model.has_mixed_remedies:
            return "its members differ in how they crop or equalise a picture, so no one map fits them"
        return "it is undefined for an ensemble" if self.needs == "layer" and model.members else None

    def support(self, maps: Array) -> Array:
        """What speaks for the class, scaled to a maximum of 1. A map that shows nothing is all zero."""
        lowest, highest = maps.min((1, 2), keepdims=True), maps.max((1, 2), keepdims=True)
        support = maps - lowest if self.scale == "range" else np.maximum(maps, 0) * (highest > lowest)
        return support / np.maximum(support.max((1, 2), keepdims=True), np.finfo(np.float32).tiny)


# An audit shows the first of them that is faithful.
METHODS = {
    method.name: method
    for method in (
        Method("grad_cam", "Grad-CAM", "layer", "unit", 1, 1),
        Method("lime", "LIME", "outputs", "signed", 64, 256),
        Method("rise", "RISE", "outputs", "range", 256, 2048),
        Method("squaregrid", "Squaregrid", "outputs", "signed", 176, 656),
        Method("integrated_gradients", "Integrated Gradients", "gradients", "magnitude", 32, 128),
        Method("smooth_gradients", "Smooth Gradients", "gradients", "magnitude", 16, 48),
        Method("vanilla_gradients", "Vanilla Gradients", "gradients", "magnitude", 1, 1),
    )
}
_NICKNAMES = {"ig": "integrated", "smoothgrad": "smooth", "saliency": "vanilla"}


def _spelling(name: str) -> str:
    plain = re.sub(r"[^a-z]|gradients?$", "", name.casefold())
    return _NICKNAMES.get(plain, plain)


def select_methods(names: Iterable[str]) -> list[Method]:
    """The named methods, however they are spelt, or all of them."""
    known, wanted = {_spelling(name): name for name in METHODS}, set()
    for name in names:
        if _spelling(name) not in known:
            raise InputError(f"there is no heatmap method '{name}'; there are {listing(METHODS)}")
        wanted.add(known[_spelling(name)])
    return [method for name, method in METHODS.items() if name in wanted or not wanted]


def _shared_out(methods: Sequence[Method], evaluations: int, images: int) -> dict[Method, int]:
    """Shares are equal, but the first two methods get two."""
    shares = {method: 2 if place < 2 else 1 for place, method in enumerate(methods)}
    costs = {method: method.cost(method.samples) + FAITHFULNESS_SAMPLES for method in methods}
    explained = {}
    for method in sorted(methods, key=lambda method: costs[method] / shares[method]):  # what one leaves, the rest get
        allowed = evaluations * shares[method] // sum(shares.values())
        explained[method] = min(allowed // costs[method], images)
        evaluations -= explained[method] * costs[method]
        del shares[method]
    return {method: explained[method] for method in methods}


def share_budget(methods: Sequence[Method], evaluations: int, images: int) -> dict[Method, int]:
    """How many images each method explains. One that would draw too few maps leaves its share to the others."""
    methods = list(methods)
    while methods:
        explained = _shared_out(methods, evaluations, images)
        if min(explained.values()) >= MIN_MAPS:
            return explained
        methods.remove(min(reversed(methods), key=explained.__getitem__))
    return {}
