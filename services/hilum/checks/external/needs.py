"""What `external` needs: the probe's features of the images that are compared, or in the paper profile, networks."""

from hilum.checks.context import Context
from hilum.checks.external.transfer import FEATURES, Compared, Comparison, Trial, choose_compared, trials
from hilum.checks.needs import Audit, Plan, need
from hilum.checks.shared.copies import copies
from hilum.checks.shared.samples import backbone
from hilum.checks.shared.training_sets import fit_request
from hilum.classifier.training.steps import check_recipe, fit_network, forecast
from hilum.domain.training import TrainingSet
from hilum.domain.values import Blob, Table
from hilum.engine.steps import step
from hilum.engine.workspace import Workspace

_TUNING_RATE = 0.1
"""Silva fine-tunes at a tenth of the learning rate."""


@step("orchestrator", "Splitting the images")
def split_for_transfer(workspace: Workspace, audit: Audit, compared: Table) -> tuple[TrainingSet, ...]:
    return Comparison(Context(workspace, audit), Compared(rows=compared)).training_sets()


async def _train_networks(plan: Plan, compared: Table) -> tuple[Blob, ...]:
    splits = await plan.steps.run(split_for_transfer(plan.audit(), compared))
    runs = {
        trial: fit_request(plan, "silva", split)
        for trial, split in zip(trials(plan.catalogue.names), splits, strict=True)
    }
    await plan.steps.run(forecast(list(runs.values())))
    firsts = [trial for trial in runs if not trial.target]
    fitted = await plan.steps.map([fit_network(runs[trial], keep_weights=True) for trial in firsts])
    sources = dict(zip(firsts, fitted, strict=True))
    seconds = []
    for trial, run in runs.items():
        if trial.target and trial.source:
            gentler = run.recipe.model_copy(update={"learning_rate": run.recipe.learning_rate * _TUNING_RATE})
            start = sources[Trial(trial.source, trial.fold)].weights
            seconds.append(run.model_copy(update={"recipe": gentler, "start_from": start}))
        elif trial.target:
            seconds.append(run)
    tuned = await plan.steps.map([fit_network(run) for run in seconds], "Fine-tuning networks")
    return tuple(fit.probabilities for fit in (*sources.values(), *tuned))


@need(early=True, when=lambda options, _: options.profile == "paper")
async def silva_recipe(plan: Plan) -> None:
    await plan.steps.run(check_recipe(plan.options.recipe("silva")))


@need(backbone, silva_recipe, copies)
async def compared(plan: Plan) -> Compared | None:
    if len(plan.catalogue.names) < 2:
        return None
    rows = await plan.steps.run(choose_compared(plan.audit()))
    if plan.options.profile == "paper":
        return Compared(rows=rows, probabilities=await _train_networks(plan, rows))
    return Compared(rows=await plan.measured(rows, FEATURES, "Embedding images"))
