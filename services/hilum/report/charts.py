"""Draws a chart as SVG. Names of series stay out of it: the page sets them as text."""

import io
import re
import threading

import numpy as np

from hilum.domain.evidence import Chart, Series

COLOURS = {"main": "#1f5f8b", "second": "#e08214", "muted": "#9aa5ae", "good": "#2a7f62", "bad": "#c0392b"}
_STYLE = {
    "svg.fonttype": "none", "svg.hashsalt": "hilum", "font.size": 9, "text.parse_math": False,
    "axes.spines.top": False, "axes.spines.right": False, "axes.spines.left": False, "axes.edgecolor": "#c5ccd2",
    "axes.labelcolor": "#5b6670", "axes.axisbelow": True, "axes.formatter.useoffset": False, "grid.color": "#e8ebee",
    "xtick.color": "#c5ccd2", "xtick.labelcolor": "#5b6670", "ytick.labelcolor": "#5b6670", "ytick.major.size": 0,
}  # fmt: skip
_SIZES = {1: (5.2, 2.4), 2: (5.2, 2.9), 3: (3.4, 2.4)}
"""Inches, by the number of charts in a row."""
_MOST_MARKED_POINTS = 12
_style_lock = threading.Lock()


def draw_chart(chart: Chart, in_row: int) -> str:
    import matplotlib
    from matplotlib.figure import Figure

    with _style_lock, matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(_SIZES[in_row], layout="constrained")
        axes = figure.subplots()
        dots = [series for series in chart.series if series.style == "dots"]
        for series in chart.series:
            colour = COLOURS[series.tone]
            if series.style == "bars":
                axes.bar(series.x, series.y, _bar_width(chart), color=colour)
            elif series.style == "guide":
                axes.plot(series.x, series.y, "--", color=colour, linewidth=1.2)
            elif series.style == "line":
                axes.plot(
                    series.x,
                    series.y,
                    "o-" if len(series.x) <= _MOST_MARKED_POINTS else "-",
                    color=colour,
                    linewidth=1.7,
                    markersize=3.5,
                )
            if series.low:
                axes.fill_between(series.x, series.low, series.high, color=colour, alpha=0.14, linewidth=0)
        for series in dots:
            axes.plot(series.x, series.y, "o", color=COLOURS[series.tone], alpha=0.5, markersize=3.4, markeredgewidth=0)
        if dots:
            axes.set_axis_off()
        axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
        axes.set_ylim(chart.y_range)
        axes.grid(axis="y")
        if chart.x_ticks:
            axes.set_xticks(range(len(chart.x_ticks)), chart.x_ticks)
        svg = io.StringIO()
        figure.savefig(
            svg, format="svg", transparent=True, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    drawing = svg.getvalue()
    return re.sub(
        r' xmlns(:\w+)?="[^"]*"|<defs>\s*<style.*?</defs>', "", drawing[drawing.index("<svg") :], flags=re.DOTALL
    )


def _bar_width(chart: Chart) -> float:
    places = np.unique([x for series in chart.series if series.style == "bars" for x in series.x])
    return 0.85 * float(np.diff(places).min())


def legend(charts: list[Chart]) -> list[Series]:
    return list({series.name: series for chart in charts for series in chart.series}.values())
