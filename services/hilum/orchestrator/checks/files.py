"""Could every file be read, and does every file have its row?"""

import polars as pl

from hilum.domain.evidence import Grid
from hilum.domain.report import Finding
from hilum.domain.wording import count, listing
from hilum.orchestrator.checks.check import Check
from hilum.orchestrator.context import Context
from hilum.orchestrator.policy import judge_files

_LISTED = 12


def measure(context: Context) -> Finding:
    rows = context.rows
    sizes = {
        status: int((rows["status"] == status).sum())
        for status in ("usable", "unreadable", "missing", "ignored", "excluded")
    }
    sizes |= {"unlisted": int(rows["unlisted"].sum()), "conflicting_rows": int(rows["conflict"].sum())}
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
    ]
    warnings = context.manifest.labelling.warnings
    said = [count(size, one, many) for size, one, many, _ in troubles if size] + list(warnings)
    finding = Finding(
        status=judge_files(
            context.policy, usable=sizes["usable"], lost=sizes["unreadable"] + sizes["missing"], irregular=bool(said)
        ),
        summary=f"{count(sizes['usable'], 'image was', 'images were')} read"
        + (f"; {listing(said)}." if said else ", and nothing is amiss."),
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
    return finding


CHECK = Check(
    "files",
    "Could every file be read?",
    "some files are unreadable, missing or unlabelled",
    measure,
    ("unreadable", "missing", "unlisted", "ignored"),
)
