"""Plans that make something for each image: a row, heatmaps, or a mask."""

import polars as pl

from hilum.attribution.steps import draw_heatmaps
from hilum.checks.shared.held_out import ModelStudy, predicted
from hilum.classifier.content import Content
from hilum.classifier.steps import import_models
from hilum.domain.catalogue import Catalogue
from hilum.domain.errors import InputError
from hilum.domain.heatmaps import select_methods
from hilum.domain.model import NO_SCORE, crops_of
from hilum.domain.specs import DatasetSpec, ExplainSpec, Job, Modality, SegmentSpec
from hilum.domain.values import Blob, Outputs
from hilum.engine.measures import measured
from hilum.engine.steps import Steps, step
from hilum.engine.workspace import Workspace
from hilum.ingestion.copies import find_copies
from hilum.ingestion.remembering import remember
from hilum.ingestion.steps import ingest, ingest_unlabelled, surveyed
from hilum.report.explanation import choose_classes, draw_figure, write_index
from hilum.segmentation.cropping import has_lungs, with_crop_masks
from hilum.segmentation.steps import draw_masks, find_lungs

MOST_EXPLAINED = 200
_CATALOGUE_FILE = "manifest.parquet"
_MASKS_PER_STEP = 50


async def deduplicate(steps: Steps, job: Job) -> Catalogue:
    """Single images come without labels."""
    loose = any(dataset.files for dataset in job.datasets)
    found = await surveyed(steps, job.datasets, read_labels=not loose)
    catalogue = await ingest(steps, job.datasets, found, job.spec(DatasetSpec))
    if catalogue.usable:
        catalogue = await find_copies(steps, catalogue, job)
    if job.remember_as:
        await remember(steps, job.remember_as, catalogue.table)
    return catalogue


async def _explain_model(steps: Steps, job: Job, study: ModelStudy) -> ModelStudy:
    options, model = job.spec(ExplainSpec), study.model
    study = study.model_copy(update={"rows": await predicted(steps, job, model, study.rows)})
    rows = await steps.run(choose_classes(study, options.explained_class))
    maps = {}
    for method in select_methods(options.methods):
        if not method.obstacle(model):
            samples = options.samples or method.thorough_samples
            maps[method.name] = await draw_heatmaps(steps, model, method, rows, samples, options.seed)
    return study.model_copy(update={"explained": rows, "maps": maps})


@step("orchestrator", "Finding the lungs")
def set_aside_lungless(workspace: Workspace, catalogue: Catalogue, crops: list[Modality]) -> Catalogue:
    """The images that a model cannot crop are excluded, with that reason."""
    rows = workspace.table(catalogue.table)
    usable = rows.head(catalogue.usable)
    found = has_lungs(workspace, usable, crops)
    if not found.any():
        raise InputError.naming_nobody(f"no image gets a score: {NO_SCORE}")
    lungless = usable.filter(~found).with_columns(status=pl.lit("excluded"), reason=pl.lit(NO_SCORE))
    rows = pl.concat([usable.filter(found), lungless, rows.slice(catalogue.usable)]).drop("row").with_row_index("row")
    return workspace.put_catalogue(catalogue, rows).model_copy(update={"usable": int(found.sum())})


async def explain(steps: Steps, job: Job) -> Outputs:
    options = job.spec(ExplainSpec)
    models = await steps.run(import_models(options.model, options.model_card))
    catalogue = await ingest_unlabelled(steps, job.datasets, options.modality)
    if catalogue.usable > MOST_EXPLAINED:
        raise InputError(
            f"{catalogue.usable:,} images or slices are over the limit of {MOST_EXPLAINED} for one explanation"
        )
    studies = []
    if catalogue.usable:
        catalogue = catalogue.model_copy(update={"table": await measured(steps, catalogue.table, Content())})
        catalogue = await find_lungs(steps, catalogue)
        given = [model.for_files_with(catalogue.labelling.remedy.in_pixels) for model in models.models]
        if crops := crops_of(given):
            table = await with_crop_masks(steps, catalogue.table, crops)
            catalogue = await steps.run(set_aside_lungless(catalogue.model_copy(update={"table": table}), crops))
        for model, device in zip(given, models.devices, strict=True):
            studies.append(
                await _explain_model(steps, job, ModelStudy(model=model, device=device, rows=catalogue.usable_rows))
            )
    figures = await steps.map([draw_figure(catalogue, options, studies, image) for image in range(catalogue.usable)])
    index = await steps.run(write_index(catalogue, options, studies))
    return Outputs(files={name: blob for outputs in (*figures, index) for name, blob in outputs.files.items()})


async def segment(steps: Steps, job: Job) -> Outputs:
    """The masks come in tables, since there may be a million."""
    options = job.spec(SegmentSpec)
    catalogue = await ingest_unlabelled(steps, job.datasets, options.modality)
    parts = catalogue.usable_rows.parts(_MASKS_PER_STEP)
    tasks = [draw_masks(part, catalogue.modality, behind_heart=options.behind_heart) for part in parts]
    tables = {_CATALOGUE_FILE: catalogue.table}
    for number, masks in enumerate(await steps.map(tasks)):
        tables[f"{catalogue.modality}/{number}.parquet"] = masks
    return Outputs(files={name: Blob(digest=table.digest) for name, table in tables.items()})
