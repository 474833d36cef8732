"""Palatnik's figure: for each model a row of heatmaps, and under it the areas of highest weight."""

import io
import textwrap
import warnings
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hilum.domain.arrays import Array
from hilum.domain.heatmaps import METHODS, Method
from hilum.domain.wording import percent
from hilum.imaging.filters import blur
from hilum.ingestion.text.identity import covered
from hilum.ingestion.text.search import doubtful_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CELL_INCHES = 1.9
_HIGHEST_SHARE = 0.1
_AMBER = np.array([1, 0.75, 0.25])
_OUTLINE = "#12b5a5"
_TEXT: dict[str, Any] = {"fontsize": 9, "parse_math": False}


@dataclass(frozen=True)
class Panel:
    """One model on one image."""

    model: str
    explained: str
    probabilities: dict[str, float]
    pixels: Array
    lungs: Array | None
    maps: dict[str, Array]
    reasons: dict[str, str | None]
    """For every method asked for: why it has no valid map, if it has none."""


def _scale(method: Method, values: Array) -> tuple[Array, dict[str, Any]]:
    """The paper's colours: blue speaks for the class."""
    if method.scale == "magnitude":  # a few extreme pixels would leave the rest black
        size = np.abs(values)
        return size, {"cmap": "gray", "vmin": 0, "vmax": np.quantile(size, 0.995) or size.max()}
    reach = np.abs(values).max()
    low, high = {"unit": (0, 1), "signed": (-reach, reach), "range": (values.min(), values.max())}[method.scale]
    return values, {"cmap": "Blues" if method.scale == "unit" else "RdBu", "vmin": low, "vmax": high}


def _show(axes: "Axes", panel: Panel, values: Array, **colours: Any) -> Any:
    shown = axes.imshow(values, interpolation="nearest", **colours)
    if panel.lungs is not None and panel.lungs.any():
        axes.contour(panel.lungs, [0.5], colors=_OUTLINE, linewidths=0.9)
    return shown


def _highest(method: Method, values: Array) -> Array:
    support = method.support(values[None])[0]
    support = blur(support, 0.012 * len(support)) if method.scale == "magnitude" else support
    return (support >= np.quantile(support, 1 - _HIGHEST_SHARE)) & (support > 0)


def without_identities(panel: Panel) -> Panel:
    """The maps are covered too, since a gradient traces the letters."""
    picture = panel.pixels.transpose(1, 2, 0)
    identities = doubtful_text(np.rint(picture * 255).astype(np.uint8))
    maps = {name: covered(values, identities) for name, values in panel.maps.items()}
    return replace(panel, pixels=covered(picture, identities).transpose(2, 0, 1), maps=maps)


def _draw_panel(cells: Array, panel: Panel) -> None:
    picture = np.broadcast_to(panel.pixels, (3, *panel.pixels.shape[1:])).transpose(1, 2, 0)
    _show(cells[0, 0], panel, picture)
    lines = [panel.model, f"{panel.explained}: {percent(panel.probabilities[panel.explained])}"]
    words = "\n".join(textwrap.fill(line, 24, max_lines=3) for line in lines)
    cells[1, 0].text(0.5, 0.95, words, ha="center", va="top", fontweight="bold", **_TEXT)
    for (top, bottom), (name, reason) in zip(cells.T[1:], panel.reasons.items(), strict=True):
        method = METHODS[name]
        top.set_title(method.title, **_TEXT)
        if reason:
            top.text(
                0.5, 0.5, textwrap.fill(f"No map: {reason}", 20), ha="center", va="center", color="#5b6670", **_TEXT
            )
            continue
        values, colours = _scale(method, panel.maps[name])
        ends = [colours["vmin"], colours["vmax"]]
        legend = top.figure.colorbar(
            _show(top, panel, values, **colours), top.inset_axes((0.12, -0.07, 0.76, 0.04)), orientation="horizontal"
        )
        legend.set_ticks(ends, labels=[f"{end:.3g}" for end in ends], fontsize=7)
        _show(
            bottom,
            panel,
            np.where(_highest(method, panel.maps[name])[..., None], (0.35 + 0.65 * picture) * _AMBER, 0.6 * picture),
        )


def draw_grid(title: str, panels: list[Panel]) -> bytes:
    from matplotlib.figure import Figure

    columns, rows = 1 + len(panels[0].reasons), 2 * len(panels)
    width = max(columns * _CELL_INCHES, 5.5)
    height = rows * (_CELL_INCHES + 0.25) + 0.75
    figure = Figure((width, height), dpi=110)
    margins = {
        "left": 0.01,
        "right": 0.99,
        "top": 1 - 0.6 / height,
        "bottom": 0.3 / height,
        "wspace": 0.06,
        "hspace": 0.2,
    }
    cells = figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins)
    for axes in cells.flat:
        axes.set_axis_off()
    for number, panel in enumerate(panels):
        _draw_panel(cells[2 * number : 2 * number + 2], without_identities(panel))
    figure.text(0.01, 1 - 0.12 / height, title[-150:], va="top", **_TEXT)
    key = f"Blue or white: for the class. Amber: the highest {_HIGHEST_SHARE:.0%}. Green: the lungs."
    figure.text(0.01, 0.1 / height, key, color="#5b6670", **_TEXT)
    png = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a name in a script that the font lacks
        figure.savefig(png, format="png", metadata={"Software": None})
    return png.getvalue()
