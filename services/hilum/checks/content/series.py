"""The part of `content` that judges CT scans as a whole."""

from collections import defaultdict
from dataclasses import asdict
from posixpath import commonpath
from typing import Any

import polars as pl

from hilum.checks.content.series_judgement import Fault, Judgement, best_reconstruction, judge_stack
from hilum.checks.context import Context
from hilum.checks.needs import Need, Plan, need
from hilum.checks.shared.figures import partial
from hilum.domain.catalogue import MEASURABLE
from hilum.domain.evidence import Grid
from hilum.domain.flags import FLAGS, flag
from hilum.domain.geometry import FIELDS, SAME_PLACE, placed_slices
from hilum.domain.report import Finding
from hilum.domain.values import Table
from hilum.domain.wording import count, listing
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.ingestion.scans import identify_scans
from hilum.segmentation.lung_size import LungSize

_LISTED = 30
_MOSTLY_SCANS = 0.75
"""Where this share of the series are whole scans, nobody chose slices, and a series of a few has lost the rest."""
_IS_PILE = ((pl.col("z").max() - pl.col("z").min() < SAME_PLACE) & (pl.col("pixel_digest").n_unique() > 1)).over(
    "stack"
)
"""Different pictures at one place: the tracking of a contrast bolus, or a converter gave them all one position."""


@step("orchestrator", "Finding the lungs")
def choose_slices(workspace: Workspace, table: Table) -> Table:
    """Any given masks are left for the lung checks to judge."""
    slices = placed_slices(workspace.table(table)).select(*MEASURABLE, "is_ct")
    nothing = pl.lit(None, pl.String)
    return workspace.put_table(slices.with_columns(given_mask=nothing, mask_problem=nothing))


@need()
async def lung_sizes(plan: Plan) -> Table | None:
    """Of the slices in series. The lung checks later find these masks in the cache."""
    if plan.catalogue.modality != "ct":
        return None
    plan.catalogue = await plan.steps.run(identify_scans(plan.catalogue))
    slices = await plan.steps.run(choose_slices(plan.catalogue.table))
    return await plan.measured(slices, LungSize()) if len(slices) else None


NEEDS: tuple[Need[Any], ...] = (lung_sizes,)
METRICS = ("series", "incomplete_series", "series_without_chest", "reconstructions", "slices_beyond_lungs")


def _judge_all(context: Context, measured: Table) -> list[Judgement]:
    rows = context.workspace.table(measured)
    sizes = rows.select("row").hstack(pl.DataFrame(LungSize().read(context.workspace, rows)))
    slices = placed_slices(context.rows).filter(~_IS_PILE)
    slices = slices.select("row", "path", "label", "study", "stack", "scan", "reconstruction", *FIELDS)
    slices = slices.join(sizes, on="row", maintain_order="left")
    return [judge_stack(stack) for stack in slices.partition_by("stack", maintain_order=True)]


def _add_remnants(judged: list[Judgement]) -> None:
    # One slice beside a whole scan of its study was taken to plan that scan, and there is no more of it to send.
    scanned = {each.facts["study"] for each in judged if each.is_scan} - {None}
    judged = [each for each in judged if each.places.height > 1 or each.facts["study"] not in scanned]
    if sum(each.is_scan for each in judged) < _MOSTLY_SCANS * len(judged):
        return
    for each in judged:
        if each.chest and not each.is_scan:
            detail = f"the series has only {count(each.places.height, 'slice')}, where the others are whole scans"
            each.faults.append(Fault(each.facts["row"], "missing_slices", detail))


def _difference(other: Judgement, kept: Judgement) -> str:
    if abs(other.thickness - kept.thickness) > 0.05 * kept.thickness:
        return f"{round(other.thickness, 2):g} mm slices, and the one that is kept has {round(kept.thickness, 2):g} mm"
    has_other_kernel = other.facts["kernel"] != kept.facts["kernel"]
    has_same_field = other.facts["field_width"] == kept.facts["field_width"]
    return f"another {'kernel' if has_other_kernel or has_same_field else 'field of view'} than the one that is kept"


def _other_reconstructions(chests: list[Judgement]) -> dict[int, str]:
    """By stack, how each differs from the one that is kept. A second export of that one is left to `duplicates`."""
    by_scan = defaultdict(list)
    for each in chests:
        if each.facts["scan"] is not None:
            by_scan[each.facts["scan"]].append(each)
    others = {}
    for rivals in by_scan.values():
        kept = best_reconstruction(rivals)
        for each in rivals:
            if each.facts["reconstruction"] != kept.facts["reconstruction"]:
                others[each.facts["stack"]] = f"the same scan with {_difference(each, kept)}"
    return others


def _review_flags(judged: list[Judgement]) -> pl.DataFrame:
    faults = [asdict(fault) | {"action": "review"} for each in judged for fault in each.faults]
    return pl.DataFrame(faults, FLAGS)


def _table(at_fault: list[tuple[Judgement, str, str]]) -> Grid:
    rows: list[list[Any]] = []
    for each, trouble, outcome in at_fault[:_LISTED]:
        paths = each.slices["path"].sort()
        where = commonpath(paths.to_list()) or f"{paths[0]} and others"
        if (number := each.facts["series_number"]) is not None:
            where += f" (series {number:.0f})"
        rows.append([where, each.slices.height, trouble, outcome])
    return Grid(
        title="CT series that are incomplete or dropped",
        caption=partial(_LISTED, len(at_fault), listed_in="flags.csv"),
        identifying=True,
        columns=["Folder or file", "Slices", "What was found", "Outcome"],
        rows=rows,
    )


def _add_incomplete(finding: Finding, incomplete: list[Judgement]) -> None:
    finding.summary += (
        f" {count(len(incomplete), 'CT series lacks', 'CT series lack')} slices, or "
        f"{'stops' if len(incomplete) == 1 else 'stop'} short of the end of the lungs."
    )
    finding.advice.append(
        "Ask the sender for the whole of each incomplete series; flags.csv says where slices are missing. "
        "Its slices of the chest are kept meanwhile."
    )


def _add_unjudged(finding: Finding, context: Context, judged: list[Judgement]) -> None:
    if chosen := sum(not each.is_scan and not each.faults for each in judged):
        finding.notes.append(
            f"{count(chosen, 'CT series holds', 'CT series hold')} only a few or scattered slices. They are taken "
            "to be chosen on purpose, and were not checked for missing slices or a cut-off chest."
        )
    if (loose := context.usable["is_ct"].sum() - sum(each.slices.height for each in judged)) > 0:
        finding.notes.append(
            f"{count(int(loose), 'CT slice has', 'CT slices have')} no recorded place in a series. Such slices are "
            "not checked for gaps, a cut-off chest, lying beyond the lungs, or other reconstructions."
        )


def _report(finding: Finding, judged: list[Judgement], kept: list[Judgement], others: dict[int, str]) -> None:
    no_chest = [each for each in judged if each.no_chest]
    doubted = [each for each in kept if each.chest is None and each.faults]
    incomplete = [each for each in kept if each.chest and each.faults]
    beyond = sum(each.beyond_lungs.height for each in kept)
    figures = (len(judged), len(incomplete), len(no_chest), len(others), beyond)
    finding.metrics |= dict(zip(METRICS, figures, strict=True))
    if (incomplete or no_chest or doubted) and finding.status != "fail":
        finding.status = "warn"
    if incomplete:
        _add_incomplete(finding, incomplete)
    if no_chest:
        dropped = count(len(no_chest), "CT series shows no chest, and is", "CT series show no chest, and are")
        finding.summary += f" {dropped} dropped."
        finding.advice.append("Look at the series that show no chest: lungs with no air at all would look like that.")
    if doubted:
        finding.summary += f" No lung was found in {count(len(doubted), 'CT series', 'CT series')} of a few slices."
        finding.advice.append("Look at the slices in which no lung was found. They are kept, since it may be airless.")
    if others:
        repeats = count(len(others), "CT series is another reconstruction", "CT series are other reconstructions")
        finding.summary += f" {repeats} of a scan; one of each scan is kept."
    if beyond:
        finding.notes.append(
            f"{count(beyond, 'slice lies', 'slices lie')} above or below the lungs. That is normal in a chest scan; "
            "they are not kept, and nothing need be sent again."
        )
    at_fault = [(each, listing((f.detail for f in each.faults), most=3), "Kept, for review") for each in incomplete]
    at_fault += [(each, "no lung was found", "Kept, for review") for each in doubted]
    at_fault += [(each, each.no_chest or "", "Dropped") for each in no_chest]
    at_fault += [(each, others[each.facts["stack"]], "Dropped") for each in judged if each.facts["stack"] in others]
    if at_fault:
        finding.evidence.append(_table(at_fault))


def judge_series(context: Context, finding: Finding) -> list[pl.DataFrame]:
    """Adds to the finding, makes it a warning if the scans call for one, and answers with flags."""
    measured = context.get(lung_sizes)
    judged = _judge_all(context, measured) if measured else []
    if context.catalogue.modality == "ct" and not judged:
        _add_unjudged(finding, context, judged)
    if not judged:
        return []
    chests = [each for each in judged if not each.no_chest]
    others = _other_reconstructions(chests)
    kept = [each for each in chests if each.facts["stack"] not in others]
    _add_remnants(kept)
    _report(finding, judged, kept, others)
    _add_unjudged(finding, context, judged)
    flags = [_review_flags(kept)]
    for each in judged:
        if each.no_chest:
            flags.append(flag(each.slices, "not_chest", "drop", detail=pl.lit(each.no_chest)))
        elif difference := others.get(each.facts["stack"]):
            flags.append(flag(each.slices, "other_reconstruction", "drop", detail=pl.lit(difference)))
        elif each.beyond_lungs.height:
            flags.append(flag(each.beyond_lungs, "beyond_lungs", "drop", detail=pl.lit("above or below the lungs")))
    return flags
