"""Tables of where identities are. They name fields, places and headings, and no file but a table."""

from collections.abc import Iterator

import polars as pl

from hilum.checks.privacy.findings import PLACES, Findings
from hilum.checks.shared.figures import cells, partial
from hilum.domain.evidence import Grid
from hilum.domain.wording import listing

_LISTED = 15
_CALLED = {"header": "Header", "pixels": "Picture", "name": "File or folder name", "text": "Text file"}


def _by_place(findings: Findings, prefix: str) -> pl.DataFrame:
    parts = []
    for place in PLACES:
        found = findings.having(prefix + place).select("dataset", "path", what=prefix + place).explode("what").unique()
        sizes = found.group_by("what").len().sort("len", "what", descending=[True, False])
        parts.append(sizes.select(pl.lit(_CALLED[place]), "what", "len"))
    return pl.concat(parts)


def _grid(title: str, table: pl.DataFrame) -> Iterator[Grid]:
    if table.height:
        shown = table.filter(pl.int_range(pl.len()).over("literal") < _LISTED)
        caption = f"{partial(shown.height, table.height, 'kinds, the commonest')} flags.csv names the files.".strip()
        yield Grid(title=title, caption=caption, columns=["Where", "Field or kind", "Files"], rows=cells(shown))


def exhibits(findings: Findings) -> Iterator[Grid]:
    yield from _grid("Identities", _by_place(findings, ""))
    if findings.columns:
        columns = sorted(findings.columns, key=lambda column: not column.is_sure)
        yield Grid(
            title="Columns of tables",
            caption=partial(_LISTED, len(columns), "columns"),
            columns=["Table", "Column", "Holds"],
            rows=[[each.table, each.heading, listing(sign.text for sign in each.signs)] for each in columns[:_LISTED]],
        )
    yield from _grid("What could be an identity or a pseudonym", _by_place(findings, "perhaps_"))
