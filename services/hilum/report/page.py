"""Renders `report.html` from a report and nothing else."""

import re
from itertools import count

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from hilum.domain.evidence import Bars, Charts, Evidence, Grid
from hilum.domain.report import Report
from hilum.report.appendix import main_and_appendix
from hilum.report.charts import COLOURS, draw_chart, legend
from hilum.report.command import explain_blanks
from hilum.report.opening import opening_of

_BAR_FLOOR = 0.4
_LONGEST_TEXT = 400
_COMMAND = re.compile(r'<div class="command">.*?</div>', re.DOTALL)


def _cell(value: str | float | None) -> str:
    if value is None:
        return "\N{EN DASH}"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:.2f}"
    return value if len(value) <= _LONGEST_TEXT else f"{value[:_LONGEST_TEXT]}\N{HORIZONTAL ELLIPSIS}"


def _is_figure(value: str | float | None) -> bool:
    return (
        not isinstance(value, str)
        or (value[:1].isdigit() and len(value) < 22)
        or value.startswith(("under 0", "over 9"))
    )


def _figure_columns(grid: Grid) -> list[bool]:
    return [index > 0 and all(_is_figure(row[index]) for row in grid.rows) for index in range(len(grid.columns))]


def _is_narrow(exhibit: Evidence) -> bool:
    """Narrow exhibits share a row."""
    if isinstance(exhibit, Grid):
        return len(exhibit.columns) <= 4 and all(len(str(cell)) < 46 for row in exhibit.rows for cell in row)
    return len(exhibit.charts) == 1 if isinstance(exhibit, Charts) else exhibit.kind == "bars"


def _bar_floor(exhibit: Bars) -> float:
    """Where the scale starts. Against its cause, a classifier can do far worse than guessing."""
    return _BAR_FLOOR if all(bar.low >= _BAR_FLOOR for bar in exhibit.bars) else 0


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "cell": _cell,
        "figure_columns": _figure_columns,
        "is_narrow": _is_narrow,
        "legend": legend,
        "svg": lambda chart, in_row: Markup(draw_chart(chart, in_row)),  # noqa: S704
        "bar_floor": _bar_floor,
        "along_bar": lambda auc, floor: f"{(auc - floor) / (1 - floor):.1%}",
        "explain_blanks": explain_blanks,
    }
    return templates


def render_page(report: Report) -> str:
    main, appendix = main_and_appendix(report.checks)
    pictures = count(1)
    template = _templates().get_template("report.html")
    return template.render(
        report=report,
        opening=opening_of(report),
        main=main,
        appendix=appendix,
        colours=COLOURS,
        picture_id=lambda: f"picture-{next(pictures)}",
    )


def with_command(page: str, report: Report) -> str:
    """The page with the report's next command in place of its own. Drawing its charts again would take seconds."""
    command = _templates().get_template("command.html").render(report=report)
    return _COMMAND.sub(lambda _: command, page, count=1)
