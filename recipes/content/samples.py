"""Draws training samples: a real or drawn picture, perhaps spoilt, with what is then true of it."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import skimage.data

from hilum.classifier.content import FAULTS, INPUT_SIDE, KINDS, TRAITS
from hilum.domain.arrays import Array, Rng
from hilum.imaging.filters import shrink
from hilum.imaging.phantom import draw_film, draw_slice

from recipes.content import augment, corpus, drawing

PHOTOGRAPHS = (
    "astronaut.png", "brick.png", "coins.png", "grass.png", "gravel.png", "hubble_deep_field.jpg", "ihc.png",
    "rocket.jpg", "text.png",
)  # fmt: skip
"""Of those that scikit-image ships. The benchmark tests on the others."""
_SHARES = {
    ("frontal", "nih"): 0.19, ("frontal", "radiography"): 0.11, ("frontal", "cohen"): 0.07,
    ("frontal", "kermany"): 0.07, ("frontal", "shenzhen"): 0.035, ("frontal", "body-parts"): 0.06,
    ("frontal", "children"): 0.02, ("frontal", "drawn"): 0.025,
    ("lateral", "body-parts"): 0.045, ("lateral", "cohen"): 0.025,
    ("axial", "covid-ct"): 0.05, ("axial", "cohen"): 0.007, ("axial", "lctsc"): 0.022, ("axial", "ct-studies"): 0.011,
    ("axial", "drawn"): 0.015,
    ("reformat", "cohen"): 0.01, ("reformat", "volumes"): 0.02,
    ("other_part", "body-parts"): 0.125, ("other_picture", "drawn"): 0.09,
}  # fmt: skip
_FAULT_SHARES = {None: 0.57, "turned": 0.08, "inverted": 0.07, "cropped": 0.11, "exposure": 0.08, "screenshot": 0.09}
_read = cache(corpus.read_square)

Truth = dict[str, float | None]
"""By fault and trait. None, or no entry, where the network is not told."""


class Sample(NamedTuple):
    pixels: Array
    kind: int
    others: list[float]
    """The chance of each fault and trait, or NaN."""


def _sometimes(edit: Callable[[Array, Rng], Array], share: float, picture: Array, rng: Rng) -> Array:
    return edit(picture, rng) if rng.random() < share else picture


def _varied(picture: Array, kind: str, rng: Rng) -> Array:
    if kind == "frontal":
        picture = _sometimes(augment.clouded, 0.15, picture, rng)
    if kind in {"axial", "reformat"}:
        picture = _sometimes(augment.rewindowed, 0.5, picture, rng)
    if kind == "frontal" or rng.random() < 0.3:
        picture = _sometimes(augment.reframed, 0.8, picture, rng)
    else:  # there are few of the other kinds
        picture = augment.reframed(picture, rng, tilt=7, zoom=0.12)
    return _sometimes(augment.reprocessed, 0.8, picture, rng)


def _spoilt(picture: Array, kind: str, fault: str | None, rng: Rng) -> Array:
    if fault == "cropped":
        picture = augment.cut_off(picture, rng)
    if fault == "exposure":
        picture = augment.burnt_out(picture, rng, is_slice=kind == "axial")
    # A frame may have been added before the picture was inverted, or after.
    picture = _sometimes(augment.padded, 0.15, picture, rng)
    picture = _sometimes(augment.marked, 0.3, picture, rng)
    if fault == "inverted":
        picture = 255 - picture
    if fault == "turned":
        picture = augment.turned(picture, rng)
    if fault == "screenshot":
        return drawing.screenshot(picture, rng)
    return _sometimes(augment.padded, 0.06, picture, rng)


class Samples:
    def __init__(self, data: Path) -> None:
        examples = corpus.examples(data)
        self._volumes = corpus.volumes(examples, "train")
        self._photographs = [corpus.read_grey(Path(skimage.data.__file__).with_name(name)) for name in PHOTOGRAPHS]
        self._examples: dict[tuple[str, str], list[corpus.Example]] = {}
        for example in examples:
            if example.part == "train":
                self._examples.setdefault((example.kind, example.source), []).append(example)
                # Without children from the adults' hospitals, the network would learn Kermany's look for an age.
                if example.child and example.source != "kermany":
                    self._examples.setdefault((example.kind, "children"), []).append(example)

    def _original(self, kind: str, source: str, rng: Rng) -> tuple[Array, Truth]:
        if kind == "other_picture":
            return drawing.other_picture(self._photographs, rng), {}
        if source == "volumes":
            return augment.reformatted(self._volumes[rng.integers(len(self._volumes))], rng), {}
        if source == "drawn":
            phantom = (draw_slice if kind == "axial" else draw_film)(rng, diseased=rng.random() < 0.5)
            return phantom.pixels, dict.fromkeys(TRAITS, 0.5)  # it has no age or view, and contradicts no header
        choices = self._examples[kind, source]
        example = choices[rng.integers(len(choices))]
        return _read(example.path), {"ap": example.ap, "child": example.child} if kind == "frontal" else {}

    def draw(self, rng: Rng) -> Sample:
        kind, source = list(_SHARES)[rng.choice(len(_SHARES), p=list(_SHARES.values()))]
        picture, truth = self._original(kind, source, rng)
        fault = list(_FAULT_SHARES)[rng.choice(len(_FAULT_SHARES), p=list(_FAULT_SHARES.values()))]
        is_judged = kind in {"frontal", "lateral", "axial"}
        if fault in {"cropped", "exposure"} and kind not in {"frontal", "axial"}:
            fault = None
        mirrored = rng.random() < (0.3 if kind == "frontal" else 0.5)
        picture = _varied(np.ascontiguousarray(picture[:, ::-1]) if mirrored else picture, kind, rng)
        picture = _spoilt(picture, kind, fault, rng)
        if fault in {"turned", "cropped", "exposure"}:
            truth = {}
        elif kind == "frontal":
            truth["mirrored"] = mirrored
        if is_judged:
            truth |= {name: name == fault for name in _FAULT_SHARES if name}
        others = [np.nan if (known := truth.get(name)) is None else float(known) for name in (*FAULTS, *TRAITS)]
        return Sample(shrink(picture, INPUT_SIDE), KINDS.index(kind), others)
