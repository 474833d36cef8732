"""Can the delivery be taken? That needs no labels, and is apart from whether a model would learn the right thing."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from hilum.checks import files
from hilum.checks.content import check as content
from hilum.checks.context import Context
from hilum.domain.policy import Decision
from hilum.domain.report import Finding
from hilum.domain.wording import count, listing, percent
from hilum.report.sheet import SHEET_FILE

_SCREENS = {"privacy": "patients' identities", "content": "unusable images"}
_ROUTINE = ("beyond_lungs", "other_reconstruction", "not_axial")
"""An export of whole CT studies always has these, so they are dropped and not held against the sender."""
_OF_THE_LABELS = "no_counterpart"
_KINDS = {
    ("missing",): ("file that is missing", "files that are missing"),
    ("unreadable",): ("file that cannot be read", "files that cannot be read"),
    ("delivered_before",): ("image that you have already", "images that you have already"),
    ("copy",): ("copy", "copies"),
    ("beyond_lungs", "other_reconstruction"): ("CT slice that adds nothing", "CT slices that add nothing"),
}


class Decided(NamedTuple):
    decision: Decision | None
    reason: str
    awaits_a_look: bool = False
    """It goes back only for a few texts in its pictures, which may have been misread."""


def may_be_misread(findings: Mapping[str, Finding]) -> bool:
    return "privacy" in findings and bool(findings["privacy"].metrics.get("may_be_misread"))


def _files(rows: pl.DataFrame) -> int:
    return rows.n_unique(["dataset", "path"])


def _left_out(drops: pl.DataFrame) -> str:
    """How many there are of each kind. An image with several flags counts once, as the first kind that it is."""
    kinds, counted = [], set[int]()
    for flags, (one, many) in _KINDS.items():
        rows = set(drops.filter(pl.col("flag").is_in(flags))["row"]) - counted
        counted |= rows
        if rows:
            kinds.append(count(len(rows), one, many))
    if rest := drops["row"].n_unique() - len(counted):
        kinds.append(count(rest, "unusable image"))
    return listing(kinds)


def _reasons_to_send_back(context: Context, findings: Mapping[str, Finding], dropped: pl.DataFrame) -> list[str]:
    reasons = []
    if "privacy" in findings and findings["privacy"].status == "fail":
        identifying = int(findings["privacy"].metrics["files"] or 0)
        places = [count(identifying, "file")] if identifying else []
        if findings["privacy"].metrics["columns"]:
            places.append("a table")
        verb = "can perhaps" if may_be_misread(findings) else "can"
        reasons.append(f"people {verb} be identified from {listing(places)}")
    unusable = dropped.filter(pl.col("check").is_in(["files", "content"]), ~pl.col("flag").is_in(_ROUTINE))["row"]
    is_lost = pl.col("row").is_in(unusable.implode())
    expected = context.rows.filter(is_lost | ~pl.col("status").is_in(["ignored", "excluded"]))
    lost = unusable.n_unique()
    has_failed = any(findings[name].status == "fail" for name in ("files", "content") if name in findings)
    allowed = max(
        context.thresholds(files.Limits).lost_files_fail, context.thresholds(content.Limits).dropped_images_fail
    )
    if not context.catalogue.usable:
        reasons.append("no image could be read")
    elif has_failed or lost > allowed * expected.height:
        share = percent(lost / expected.height)
        reasons.append(f"{lost:,} of {count(expected.height, 'image')} ({share}) are missing or unusable")
    return reasons


def decide(context: Context, findings: Mapping[str, Finding], flags: pl.DataFrame, requests: pl.DataFrame) -> Decided:
    """`requests` are the rows of the sender's sheet."""
    drops = flags.filter(pl.col("flag") != _OF_THE_LABELS, action="drop")
    dropped = drops.join(context.rows.select("row", "dataset", "path"), on="row")
    if reasons := _reasons_to_send_back(context, findings, dropped):
        reason = ", and ".join(reasons)
        reason = f"{reason[0].upper()}{reason[1:]}. {SHEET_FILE} says what to mend."
        return Decided("send_back", reason, awaits_a_look=len(reasons) == 1 and may_be_misread(findings))
    unscreened = [name for name in _SCREENS if name not in findings or findings[name].status == "not_assessed"]
    if unscreened:
        return Decided(None, f"The files were not screened for {listing(_SCREENS[name] for name in unscreened)}.")
    is_dropped = pl.col("row").is_in(drops["row"].implode())
    to_mend = _files(requests.filter("is_needed"))
    to_review = flags.filter(pl.col("check").is_in(list(_SCREENS)), ~is_dropped, action="review")["row"].n_unique()
    sentences = []
    if dropped.height or to_mend:
        decision: Decision = "accept_in_part"
        kept = context.catalogue.usable - drops.filter(pl.col("row") < context.catalogue.usable)["row"].n_unique()
        left_out = f", and leave out {_left_out(drops)}" if drops.height else ""
        sentences.append(f"Take {count(kept, 'image')}{left_out}.")
    else:
        decision = "accept"
        sentences.append(f"Take all {count(context.catalogue.usable, 'image')}.")
    labels = context.usable.filter(~is_dropped)["label"]
    if labels.count() and labels.null_count():
        sentences.append(f"Of those that you take, {count(labels.null_count(), 'has', 'have')} no label.")
    if to_mend:
        sentences.append(f"Ask the sender about {count(to_mend, 'file')}: {SHEET_FILE} says what to mend.")
    elif decision == "accept":
        sentences.append("None has to be sent again.")
    if to_review:
        sentences.append(f"Look at the {count(to_review, 'doubtful image')} among those that you take; see flags.csv.")
    if findings["privacy"].status == "warn":
        sentences.append("Before you pass any of it on, make sure that it identifies no one.")
    if "duplicates" not in findings:
        sentences.append("Copies were not looked for.")
    return Decided(decision, " ".join(sentences))
