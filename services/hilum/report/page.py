"""Renders `report.html` from a report and nothing else."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from hilum.domain.evidence import Charts, Evidence, Grid
from hilum.domain.policy import SEVERITY
from hilum.domain.report import Report
from hilum.report.charts import COLOURS, draw_chart, legend

_WHAT_MATTERS = 3
_BAR_FLOOR = 0.4
_LONGEST_TEXT = 400


def _cell(value: str | float | None) -> str:
    if value is None:
        return "\N{EN DASH}"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.2f}" if isinstance(value, float) else value[:_LONGEST_TEXT]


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


def render_page(report: Report) -> str:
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
        "along_bar": lambda auc: f"{max(auc - _BAR_FLOOR, 0) / (1 - _BAR_FLOOR):.1%}",
    }
    required = report.policy.required
    worrying = [
        (name, f)
        for name, f in report.checks.items()
        if f.status in {"fail", "warn"} or (f.status == "not_assessed" and name in required)
    ]
    # The cause of a shortcut belongs right after it, whatever its own status.
    worrying.sort(
        key=lambda item: SEVERITY.index(
            report.checks["shortcuts"].status
            if item[0] == "confounders" and item[1].status == "warn"
            else item[1].status
        )
    )
    return templates.get_template("report.html").render(
        report=report, what_matters=worrying[:_WHAT_MATTERS], colours=COLOURS
    )
