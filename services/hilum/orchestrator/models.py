"""Plans that make a model."""

from collections.abc import Sequence

from hilum.checks.shared.training_sets import split_for_ensemble, split_for_training
from hilum.classifier.ensembles import choose_ensemble
from hilum.classifier.measures import Predictions
from hilum.classifier.steps import import_models
from hilum.classifier.training.steps import check_recipe, forecast, train
from hilum.domain.catalogue import Catalogue
from hilum.domain.errors import InputError
from hilum.domain.model import Model, crops_of
from hilum.domain.specs import EnsembleSpec, Job, Modality, TrainSpec
from hilum.domain.training import TrainRequest
from hilum.domain.values import Outputs
from hilum.engine.measures import measured
from hilum.engine.steps import Steps
from hilum.ingestion.measures import Framed
from hilum.orchestrator.images import deduplicate
from hilum.segmentation.cropping import with_crop_masks


async def _with_crop_masks(steps: Steps, catalogue: Catalogue, crops: Sequence[Modality]) -> Catalogue:
    return catalogue.model_copy(update={"table": await with_crop_masks(steps, catalogue.table, crops)})


async def train_model(steps: Steps, job: Job) -> Outputs:
    recipe = job.spec(TrainSpec).recipe()
    await steps.run(check_recipe(recipe))
    catalogue = await deduplicate(steps, job)
    if "cropping" in catalogue.labelling.remedy.to_apply:
        catalogue = await _with_crop_masks(steps, catalogue, [catalogue.modality])
    split = await steps.run(split_for_training(catalogue))
    rows = await measured(steps, split.rows, Framed(framing=split.framing(recipe.size)), job.datasets)
    split = split.model_copy(update={"rows": rows})
    request = TrainRequest(recipe=recipe, training_set=split, seed=job.options.seed, owner=job.datasets[0].reading)
    await steps.run(forecast([request]))
    return await steps.run(train(request))


def _check_alike(models: Sequence[Model]) -> None:
    first = models[0]
    for model in models:
        if model.members or model.served:
            raise InputError(f"{model.name} is an ensemble or a served model; give models that are files")
        if (model.card.classes, model.card.multi_label) != (first.card.classes, first.card.multi_label):
            raise InputError(f"{model.name} and {first.name} have different classes, or have them in another order")
        if (model.card.fit, model.card.crop_share) != (first.card.fit, first.card.crop_share):
            raise InputError(f"{model.name} and {first.name} crop or pad images differently, so no heatmap fits both")


async def ensemble(steps: Steps, job: Job) -> Outputs:
    options = job.spec(EnsembleSpec)
    models = (await steps.run(import_models(options.model, options.model_card))).models
    _check_alike(models)
    catalogue = await deduplicate(steps, job)
    models = tuple(model.for_files_with(catalogue.labelling.remedy.in_pixels) for model in models)
    catalogue = await _with_crop_masks(steps, catalogue, crops_of(models))
    split = await steps.run(split_for_ensemble(catalogue, models))
    rows = split.rows
    for model in models:
        rows = await measured(steps, rows, Predictions(model=model), job.datasets)
    split = split.model_copy(update={"rows": rows})
    return await steps.run(choose_ensemble(models, split))
