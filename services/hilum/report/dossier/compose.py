"""Gathers the evidence for a reviewer, and writes `predictions.csv`."""

from collections.abc import Mapping

import polars as pl

from hilum.checks.content.check import Limits
from hilum.checks.content.reasons import why_unfit
from hilum.checks.context import Context
from hilum.checks.performance import exhibits
from hilum.checks.performance.scored import Scored, given_scores, of_model, of_table
from hilum.checks.shared.held_out import HELD_OUT, model_studies
from hilum.classifier.content import Content
from hilum.domain.dossier import Dossier
from hilum.domain.evidence import Evidence
from hilum.domain.report import Finding
from hilum.ingestion.demographics import is_age, is_sex
from hilum.report.dossier import claim, cohort, errors, hashes
from hilum.report.tables import as_csv

_MOST_DESCRIBED = 2
"""Models whose errors are shown."""


def score_all(context: Context) -> list[list[Scored]]:
    """For each model or table, its scores for each target. Empty if the audit judged none."""
    if not context.catalogue.usable or not context.catalogue.labelling.targets:
        return []
    found = [of_model(context, study) for study in context.get(model_studies) or []]
    found += [of_table(context, table) for table in context.get(given_scores) or []]
    return [by_target for by_target, _ in found]


def _unfit(context: Context, rows: pl.DataFrame) -> pl.Series:
    """Why `content` drops each image, or would if it had run."""
    if "cropping" in context.catalogue.labelling.remedy.in_pixels:
        return rows["screened_out"]
    seen = pl.DataFrame(Content().read(context.workspace, rows)).hstack(rows.select("width", "height"))
    reasons = why_unfit(seen, context.catalogue.modality, allow_laterals=context.thresholds(Limits).allow_laterals)
    return rows["screened_out"].fill_null(reasons)


def predictions_csv(context: Context, by_model: list[list[Scored]]) -> str:
    everything = [scored for by_target in by_model for scored in by_target]
    rows = context.rows[pl.concat(scored.rows["row"] for scored in everything).unique().sort()]
    unfit = rows.select("row", unfit=_unfit(context, rows))
    tables = [
        scored.rows.join(unfit, on="row")
        .sort("dataset", "path", "frame")
        .select(
            "path",
            "frame",
            pl.lit(scored.model).alias("model"),
            pl.lit(scored.target.positive).alias("finding"),
            pl.col(scored.target.column).alias("truth"),
            "score",
            "called",
            "part",
            "leaked",
            "unfit",
            "patient",
            "dataset",
        )
        for scored in everything
    ]
    return as_csv(pl.concat(tables))


def compose_dossier(context: Context, by_model: list[list[Scored]], findings: Mapping[str, Finding]) -> Dossier:
    models = [study.model for study in context.get(model_studies) or []]
    seen = context.workspace.seen_by(models[0]) if models else {"train": [], "val": []}
    rows, name = cohort.with_fates(context, by_model[0], seen), by_model[0][0].model
    counts, left_out = cohort.count_cohort(context, rows), cohort.exclusions(rows)
    shown: list[Evidence] = [cohort.cohort_table(counts, name), cohort.exclusions_table(left_out, name)]

    held_out = [[scored.where(pl.col("part") == HELD_OUT) for scored in by_target] for by_target in by_model]
    measured = [scored for by_target in held_out for scored in by_target if scored.is_judgeable]
    confusion = [found for scored in measured if (found := errors.count_calls(scored))]
    described = [by_target for by_target in held_out if any(scored.is_judgeable for scored in by_target)]
    for by_target in described[:_MOST_DESCRIBED]:
        shown += errors.confusion_matrix(context, by_target)
    if measured:
        shown += [*exhibits.predictive_values(measured), exhibits.curves(measured)]
    for by_target in described[:_MOST_DESCRIBED]:
        shown += errors.worst_errors(context, by_target)

    recorded = [attribute.name for attribute in context.catalogue.attributes if rows[attribute.column].count()]
    items = claim.map_to_claim(
        findings,
        [] if context.options.predictions else models,
        has_demographics=any(map(is_age, recorded)) and any(map(is_sex, recorded)),
        has_calls=bool(confusion),
    )
    taken = hashes.take_hashes(context, models, context.get(given_scores) or [])
    shown += [claim.claim_table(items), hashes.hashes_table(taken)]
    return Dossier(
        cohort=counts,
        exclusions=left_out,
        confusion=confusion,
        hashes=taken,
        claim=items,
        exhibits=[exhibit for exhibit in shown if not (exhibit.identifying and context.options.anonymous)],
    )
