"""Gathers what was found about each row of the catalogue: in its header, its pixels, its name and its text."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from hilum.checks.context import Context
from hilum.checks.needs import Plan, need
from hilum.domain.catalogue import USABLE
from hilum.domain.identities.signs import NAME, PARTLY_SCREENED, PERHAPS, RECORD_NUMBER
from hilum.domain.reading_notes import FRAMES_LEFT_OUT, SEPARATOR
from hilum.domain.wording import listing
from hilum.ingestion.delivered import SYSTEM_FILE
from hilum.ingestion.identity_steps import Screened, screen_the_rest
from hilum.ingestion.tables.screening import Column
from hilum.ingestion.text.identity import Identity
from hilum.ingestion.text.measure import BurnedInIdentities

PLACES = ("header", "pixels", "name", "text")
_KINDS = {"name": NAME, "date": "a date", "number": RECORD_NUMBER, "unread": "text that could not be read"}
_FILE = ["dataset", "path"]


@need(without_images=True)
async def tables_and_other_files(plan: Plan) -> Screened:
    plan.catalogue, screened = await screen_the_rest(plan.steps, plan.job.datasets, plan.catalogue)
    return screened


@dataclass(frozen=True)
class Findings:
    rows: pl.DataFrame
    """`row`, `dataset`, `path` and `has_gap`. For each of `PLACES`, a list of what is sure, and `perhaps_PLACE`."""
    columns: tuple[Column, ...]
    screened: int
    images: int
    """Files with a usable picture."""
    unscreened: int
    """Files that could not be read in full."""
    left_out: int
    """System files, and files that are not part of this audit."""

    def files(self, *lists: str) -> int:
        """How many have something in any of these lists."""
        return self.having(*lists).n_unique(_FILE)

    def having(self, *lists: str) -> pl.DataFrame:
        return self.rows.filter(pl.any_horizontal(pl.col(name).list.len() > 0 for name in lists))


def _third(start: float, stop: float, names: tuple[str, str, str]) -> str:
    return names[min(max(int(1.5 * (start + stop)), 0), 2)]


def _described(identities: Iterable[Identity]) -> list[str]:
    """Such as 'a name and a date at the top left'."""
    kinds_at: dict[str, list[str]] = {}
    for kind, left, top, right, bottom in sorted(identities, key=lambda each: (each.top, each.left)):
        where = f"{_third(top, bottom, ('top', '', 'bottom'))} {_third(left, right, ('left', '', 'right'))}".strip()
        kinds_at.setdefault(f"at the {where}" if where else "in the middle", []).append(_KINDS[kind])
    return [f"{listing(dict.fromkeys(kinds))} {where}" for where, kinds in kinds_at.items()]


def _in_pixels(context: Context, found: pl.DataFrame) -> pl.DataFrame:
    """`row` and `pixels`; or `perhaps_pixels`, if the picture has only text that could not be read."""
    usable = context.rows.filter(USABLE)
    identities = BurnedInIdentities().identities(context.workspace, usable) if usable.height else []
    by_row = [(row, each) for row, each in zip(usable["row"], identities, strict=True) if each]
    others = found.filter(pl.col("in_pixels").list.len() > 0).join(context.rows.select("row", *_FILE), on=_FILE)
    by_row += [(row, [Identity(**box) for box in boxes]) for row, boxes in others["row", "in_pixels"].rows()]
    described = []
    for row, boxes in by_row:
        read = [box for box in boxes if box.kind != "unread"]
        described.append((row, _described(read), [] if read else _described(boxes)))
    schema = {"row": pl.UInt32(), "pixels": pl.List(pl.String()), "perhaps_pixels": pl.List(pl.String())}
    return pl.DataFrame(described, schema, orient="row")


def _sure_and_not(column: str, place: str) -> dict[str, pl.Expr]:
    signs = pl.col(column).str.split(SEPARATOR).fill_null([]).list.filter(pl.element() != PARTLY_SCREENED)
    is_doubtful = pl.element().str.starts_with(PERHAPS)
    doubtful = signs.list.filter(is_doubtful).list.eval(pl.element().str.strip_prefix(PERHAPS))
    return {place: signs.list.filter(~is_doubtful), f"perhaps_{place}": doubtful}


def gather(context: Context) -> Findings:
    screened = context.require(tables_and_other_files)
    found = context.workspace.table(screened.found)
    by_file = found.group_by(_FILE).agg(
        pl.col("in_text").drop_nulls().first(), pl.col("is_whole").all(), pl.col("is_screened").any()
    )
    rows = context.rows.join(by_file, on=_FILE, how="left", maintain_order="left")
    rows = rows.join(_in_pixels(context, found), on="row", how="left", maintain_order="left")
    is_screened = USABLE.any().over(_FILE) | pl.col("is_screened").fill_null(False)
    is_missing = pl.col("status") == "missing"
    is_left_out = ~is_screened & ~is_missing & (pl.col("status") != "unreadable")
    has_gap = (
        ~pl.col("is_whole")
        | pl.col("identifying_fields").str.contains(PARTLY_SCREENED, literal=True)
        | pl.col("notes").str.contains(FRAMES_LEFT_OUT, literal=True)
        | (pl.col("status") == "unreadable")  # whatever its header says, its picture was not seen
        | (~is_screened & ~is_missing & ~is_left_out)
    )
    is_named = ~is_left_out | (pl.col("reason") == SYSTEM_FILE)
    lists = rows.with_columns(identifying_name=pl.when(is_named).then("identifying_name")).select(
        "row",
        *_FILE,
        **_sure_and_not("identifying_fields", "header"),
        **_sure_and_not("identifying_name", "name"),
        **_sure_and_not("in_text", "text"),
        pixels=pl.col("pixels").fill_null([]),
        has_gap=has_gap.fill_null(False),
        perhaps_pixels=pl.col("perhaps_pixels").fill_null([]),
    )
    return Findings(
        rows=lists,
        columns=screened.columns,
        screened=rows.filter(is_screened).n_unique(_FILE),
        images=rows.filter(USABLE).n_unique(_FILE),
        unscreened=rows.filter(has_gap).n_unique(_FILE)
        + found.filter(~pl.col("is_whole")).join(rows, on=_FILE, how="anti").height,
        left_out=rows.filter(is_left_out).n_unique(_FILE),
    )
