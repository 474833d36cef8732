"""Could every file be read, and does every file have its row?"""

from collections.abc import Iterator

import polars as pl

from hilum.checks.context import Context
from hilum.checks.contract import Answer, Check
from hilum.checks.shared.figures import cells, partial
from hilum.domain.catalogue import USABLE
from hilum.domain.evidence import Grid
from hilum.domain.flags import flag
from hilum.domain.policy import Share, Status, Thresholds
from hilum.domain.reading_notes import (
    FRAMES_LEFT_OUT,
    OTHER_VIEWS,
    SEPARATOR,
    SHIFTED_UNITS,
    STALE_WINDOW,
    TURNED,
    UNKNOWN_UNITS,
)
from hilum.domain.report import Finding
from hilum.domain.wording import count, listing

_LISTED = 12
_STATUSES = ("usable", "unreadable", "missing", "ignored", "excluded")
_TROUBLES = {
    "unreadable": ("file is unreadable", "files are unreadable", "Ask the sender for the unreadable files again."),
    "missing": ("listed file is missing", "listed files are missing", "Find the missing files, or drop their rows."),
    "stray": (
        "image has no row in the table",
        "images have no row in the table",
        "Add rows for the unlisted images, or remove them.",
    ),
    "conflicting_rows": (
        "image has rows that disagree",
        "images have rows that disagree",
        "Correct the rows of the table that disagree.",
    ),
    "other_views": (
        "picture is no X-ray or axial CT slice, and was not judged",
        "pictures are no X-rays or axial CT slices, and were not judged",
        "Leave out the scout views, reformats and other pictures that images.csv lists as excluded.",
    ),
    "unknown_units": (
        "CT slice has grey levels in unknown units",
        "CT slices have grey levels in unknown units",
        "Check that the CT slices were all exported with one window, or ask for them as DICOM.",
    ),
    "partly_read": (
        "file has frames that were not read",
        "files have frames that were not read",
        "Save each frame that matters as a file of its own.",
    ),
}
_CORRECTIONS = {
    STALE_WINDOW: "shown without the header's window, which misses the pixels",
    SHIFTED_UNITS: "recognised as CT in Hounsfield units",
    TURNED: "turned upright",
}


def _notes(rows: pl.DataFrame) -> pl.DataFrame:
    """A row for each note on each usable image."""
    noted = rows.filter(USABLE).drop_nulls("notes")
    return noted.select("dataset", "path", note=pl.col("notes").str.split(SEPARATOR)).explode("note")


def _corrections(noted: pl.DataFrame) -> str:
    corrected = [
        f"{count(images, 'image was', 'images were')} {what}"
        for note, what in _CORRECTIONS.items()
        if (images := noted.filter(note=note).height)
    ]
    return f" {listing(corrected)}." if corrected else ""


class Limits(Thresholds):
    lost_files_fail: Share = 0.2


def judge_files(limits: Limits, *, usable: int, lost: int, irregular: bool) -> Status:
    if not usable or lost > limits.lost_files_fail * (usable + lost):
        return "fail"
    return "warn" if lost or irregular else "pass"


def _troubles(sizes: dict[str, int]) -> dict[str, str]:
    """What to say of each trouble that there is, and what to do about it."""
    return {count(sizes[name], one, many): advice for name, (one, many, advice) in _TROUBLES.items() if sizes[name]}


def _exhibits(rows: pl.DataFrame, noted: pl.DataFrame) -> Iterator[Grid]:
    unusual = rows.filter(~USABLE | pl.col("unlisted") | pl.col("conflict")).sort("dataset", "path")
    if unusual.height:
        reasons = unusual.group_by("status", "reason").len().sort("len", "reason", descending=[True, False])
        yield Grid(
            title="Files that are unused or incomplete",
            caption=partial(_LISTED, reasons.height, "reasons", listed_in="images.csv"),
            columns=["Status", "Reason", "Files"],
            rows=cells(reasons.head(_LISTED)),
        )
    named = unusual.filter(~pl.col("status").is_in(["ignored", "excluded"]))
    if named.height:
        unreadable_first = named.sort(pl.col("status") != "unreadable", maintain_order=True)
        yield Grid(
            title="Which files",
            caption=partial(_LISTED, named.height, listed_in="images.csv"),
            identifying=True,
            columns=["File", "Reason"],
            rows=cells(unreadable_first.select("path", "reason").head(_LISTED)),
        )
    if noted.height:
        yield Grid(
            title="Notes on how images were read",
            caption="The column 'notes' of images.csv says which.",
            columns=["Note", "Images"],
            rows=cells(noted.group_by("note").len().sort("note")),
        )


def _flags(rows: pl.DataFrame) -> list[pl.DataFrame]:
    reason = pl.col("reason")
    return [
        flag(rows.filter(status="unreadable"), "unreadable", "drop", detail=reason),
        flag(rows.filter(status="missing"), "missing", "drop", detail=reason),
        flag(rows.filter("unlisted", USABLE), "unlisted", "note"),
        flag(rows.filter("conflict"), "rows_disagree", "review"),
    ]


def assess(context: Context) -> Answer:
    rows, noted = context.rows, _notes(context.rows)
    sizes = {status: rows.filter(status=status).height for status in _STATUSES}
    sizes["unlisted"] = rows.filter("unlisted").height
    sizes["conflicting_rows"] = rows.filter("conflict").height
    sizes["other_views"] = rows.filter(pl.col("reason").is_in(OTHER_VIEWS)).height
    sizes["unknown_units"] = noted.filter(note=UNKNOWN_UNITS).height
    stray = rows.filter("unlisted", USABLE).height
    partly_read = noted.filter(note=FRAMES_LEFT_OUT).n_unique(["dataset", "path"])
    troubles = _troubles(sizes | {"stray": stray, "partly_read": partly_read})
    warnings = context.catalogue.labelling.warnings
    said = [*troubles, *warnings]
    lost = sizes["unreadable"] + sizes["missing"]
    read = f"{count(sizes['usable'], 'image was', 'images were')} read"
    finding = Finding(
        status=judge_files(context.thresholds(Limits), usable=sizes["usable"], lost=lost, irregular=bool(said)),
        summary=(f"{read}; {listing(said)}." if said else f"{read}, and no file is missing or damaged.")
        + _corrections(noted),
        metrics=dict(sizes),
        advice=list(troubles.values()),
        evidence=list(_exhibits(rows, noted)),
    )
    if warnings:
        finding.advice.append("Check how the labels were read. --blank, --uncertain and --negative change it.")
    return Answer(finding, _flags(rows))


CHECK = Check(
    "files",
    "Could every file be read?",
    "some files are unreadable, missing or unlabelled",
    assess,
    ("unreadable", "missing", "unlisted", "ignored"),
    thresholds=Limits,
)
