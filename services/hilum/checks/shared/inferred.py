"""Attributes that are read from the pictures, for datasets that record none."""

import polars as pl

from hilum.checks.needs import Plan, need
from hilum.checks.shared.copies import copies
from hilum.classifier.content import Content
from hilum.domain.catalogue import MIN_PATIENTS_TO_PRINT, RARE, USABLE, Attribute, Catalogue
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace
from hilum.ingestion.text.measure import BurnedInIdentities

VIEW, AGE_GROUP, MARKER = "view", "age group", "marker"
NO_MARKER = "none read"

_SURE = 0.9
_LEAST_SURE_SHARE = 0.75
"""On films unlike those that it learnt from, the network hedges, and is then often wrong."""


def two_way(chance: pl.Series, above: str, below: str) -> pl.Series | None:
    """Each film's likelier answer. None if the network is unsure of too many."""
    is_sure = (chance > _SURE) | (chance < 1 - _SURE)
    if is_sure.sum() < _LEAST_SURE_SHARE * chance.count():
        return None
    return (chance >= 0.5).replace_strict({True: above, False: below}, return_dtype=pl.String)


def _readings(workspace: Workspace, films: pl.DataFrame) -> dict[str, pl.Series | None]:
    content = pl.from_numpy(Content().read(workspace, films))
    traits = content.select(pl.when(pl.col("frontal") >= 0.5).then(pl.col("ap", "child")))
    words = pl.Series(BurnedInIdentities().marker_words(workspace, films), dtype=pl.String)
    return {
        VIEW: two_way(traits["ap"], "AP", "PA"),
        AGE_GROUP: two_way(traits["child"], "child", "adult"),
        MARKER: words.replace("", NO_MARKER),
    }


@step("orchestrator", "Reading attributes from the pictures")
def infer_attributes(workspace: Workspace, catalogue: Catalogue) -> Catalogue:
    """The catalogue with those that vary."""
    rows = workspace.table(catalogue.table)
    films = rows.filter(USABLE, pl.col("screened_out").is_null(), ~pl.col("is_ct").fill_null(False))
    if films.is_empty():
        return catalogue
    recorded = {attribute.name.casefold() for attribute in catalogue.attributes}
    inferred = []
    for name, levels in _readings(workspace, films).items():
        if levels is None:
            continue
        is_common = pl.col("group").n_unique().over("level") >= MIN_PATIENTS_TO_PRINT
        read = films.select("row", "group", level=levels).drop_nulls("level")
        if read.filter(is_common)["level"].n_unique() < 2:
            continue
        attribute = Attribute(
            name=f"{name} (pixels)" if name in recorded else name, source="pixels", acquisition=name != AGE_GROUP
        )
        column = pl.when(is_common).then("level").otherwise(pl.lit(RARE)).alias(attribute.column)
        rows = rows.join(read.select("row", column), on="row", how="left", maintain_order="left")
        inferred.append(attribute)
    return workspace.put_catalogue(catalogue, rows).model_copy(update={"inferred": tuple(inferred)})


@need(copies, Content(), BurnedInIdentities(), when=lambda _, labelling: labelling.targets)
async def inferred_attributes(plan: Plan) -> None:
    if plan.catalogue.modality == "cxr":
        plan.catalogue = await plan.steps.run(infer_attributes(plan.catalogue))


@need(inferred_attributes, when=lambda options, _: options.policy.accepted_confounders)
async def acceptable_attributes(_: Plan) -> None:
    """The policy may accept an inferred attribute as it does a recorded one."""
