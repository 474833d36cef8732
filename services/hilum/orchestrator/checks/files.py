"""Could every file be read, and does every file have its row?"""

import polars as pl

from hilum.domain.evidence import Grid
from hilum.domain.manifest import USABLE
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
from hilum.orchestrator.checks.check import Check
from hilum.orchestrator.context import Context
from hilum.orchestrator.policy import judge_files

_LISTED = 12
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


def measure(context: Context) -> Finding:
    rows = context.rows
    sizes = {
        status: int((rows["status"] == status).sum())
        for status in ("usable", "unreadable", "missing", "ignored", "excluded")
    }
    sizes |= {"unlisted": int(rows["unlisted"].sum()), "conflicting_rows": int(rows["conflict"].sum())}
    noted = _notes(rows)
    sizes["other_views"] = rows.filter(pl.col("reason").is_in(OTHER_VIEWS)).height
    sizes["unknown_units"] = noted.filter(note=UNKNOWN_UNITS).height
    stray = rows.filter("unlisted", status="usable").height
    troubles = [
        (
            sizes["unreadable"],
            "file is unreadable",
            "files are unreadable",
            "Ask the sender for the unreadable files again.",
        ),
        (
            sizes["missing"],
            "listed file is missing",
            "listed files are missing",
            "Find the missing files, or drop their rows.",
        ),
        (
            stray,
            "image has no row in the table",
            "images have no row in the table",
            "Add rows for the unlisted images, or remove them.",
        ),
        (
            sizes["conflicting_rows"],
            "image has rows that disagree",
            "images have rows that disagree",
            "Settle the rows that disagree.",
        ),
        (
            sizes["other_views"],
            "picture is no X-ray or axial CT slice, and was not judged",
            "pictures are no X-rays or axial CT slices, and were not judged",
            "Leave out the scout views, reformats and other pictures that images.csv lists as excluded.",
        ),
        (
            sizes["unknown_units"],
            "CT slice has grey levels in unknown units",
            "CT slices have grey levels in unknown units",
            "Check that the CT slices were all exported with one window, or ask for them as DICOM.",
        ),
        (
            noted.filter(note=FRAMES_LEFT_OUT).n_unique(["dataset", "path"]),
            "file has frames that were not read",
            "files have frames that were not read",
            "Save each frame that matters as a file of its own.",
        ),
    ]
    warnings = context.manifest.labelling.warnings
    said = [count(size, one, many) for size, one, many, _ in troubles if size] + list(warnings)
    finding = Finding(
        status=judge_files(
            context.policy, usable=sizes["usable"], lost=sizes["unreadable"] + sizes["missing"], irregular=bool(said)
        ),
        summary=f"{count(sizes['usable'], 'image was', 'images were')} read"
        + (f"; {listing(said)}." if said else ", and nothing is amiss.")
        + _corrections(noted),
        metrics=dict(sizes),
        advice=[advice for size, _, _, advice in troubles if size]
        + ["Check --blank, --uncertain and --negative."] * bool(warnings),
    )
    unusual = rows.filter((pl.col("status") != "usable") | pl.col("unlisted") | pl.col("conflict")).sort(
        "dataset", "path"
    )
    if unusual.height:
        reasons = (
            unusual.group_by("status", "reason").len().sort("len", "reason", descending=[True, False]).head(_LISTED)
        )
        finding.evidence.append(
            Grid(
                title="Files that are unused or incomplete",
                columns=["Status", "Reason", "Files"],
                rows=list(map(list, reasons.rows())),
            )
        )
    if (named := unusual.filter(~pl.col("status").is_in(["ignored", "excluded"]))).height:
        finding.evidence.append(
            Grid(
                title="Which files",
                caption=f"The first {_LISTED} of {named.height:,}; images.csv lists all."
                if named.height > _LISTED
                else "",
                identifying=True,
                columns=["File", "Reason"],
                rows=list(
                    map(
                        list,
                        named.sort(pl.col("status") != "unreadable", maintain_order=True)
                        .select("path", "reason")
                        .head(_LISTED)
                        .rows(),
                    )
                ),
            )
        )
    if noted.height:
        finding.evidence.append(
            Grid(
                title="Notes on how images were read",
                caption="The column 'notes' of images.csv says which.",
                columns=["Note", "Images"],
                rows=list(map(list, noted.group_by("note").len().sort("note").rows())),
            )
        )
    return finding


CHECK = Check(
    "files",
    "Could every file be read?",
    "some files are unreadable, missing or unlabelled",
    measure,
    ("unreadable", "missing", "unlisted", "ignored"),
)
