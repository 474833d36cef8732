"""What a finding shows. The report draws these and nothing else."""

from typing import Annotated, Literal

from pydantic import Field

from hilum.domain.values import Value

Tone = Literal["main", "second", "muted", "good", "bad"]
SERIES_TONES: tuple[Tone, ...] = ("main", "second", "good", "bad")


class Series(Value):
    """Points drawn as a line (with an optional band), a dashed guide, bars or dots."""

    name: str
    style: Literal["line", "guide", "bars", "dots"]
    tone: Tone = "main"
    x: list[float]
    y: list[float]
    low: list[float] = []
    high: list[float] = []


class Chart(Value):
    title: str
    x_label: str = ""
    y_label: str = ""
    y_range: tuple[float, float] | None = None
    x_ticks: list[str] = []
    """Names for x = 0, 1, 2 and so on."""
    series: list[Series]


class Exhibit(Value):
    title: str
    caption: str = ""
    identifying: bool = False
    """Holds file names or pictures of single patients, so an anonymous report leaves it out."""


class Charts(Exhibit):
    kind: Literal["charts"] = "charts"
    charts: list[Chart]


class Bar(Value):
    name: str
    auc: float
    low: float
    high: float
    tone: Tone = "muted"


class Bars(Exhibit):
    """AUCs with their intervals, on one scale."""

    kind: Literal["bars"] = "bars"
    bars: list[Bar]


class Grid(Exhibit):
    kind: Literal["table"] = "table"
    columns: list[str]
    rows: list[list[str | int | float | None]]


class Tile(Value):
    image: str
    """A key of the report's `images`."""
    label: str = ""
    name: str = ""


class Strip(Value):
    """Pictures that belong side by side."""

    tiles: list[Tile]
    caption: str = ""


class Gallery(Exhibit):
    kind: Literal["gallery"] = "gallery"
    identifying: bool = True
    size: Literal["small", "large"] = "small"
    strips: list[Strip]


Evidence = Annotated[Charts | Bars | Grid | Gallery, Field(discriminator="kind")]
