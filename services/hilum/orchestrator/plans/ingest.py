"""From files to a manifest, and its groups of copies."""

from hilum.domain.manifest import Manifest
from hilum.domain.options import Dataset, Job, Modality
from hilum.domain.shard import IMAGES_PER_SHARD
from hilum.domain.steps import Steps, Table
from hilum.ingestion import steps as ingestion
from hilum.orchestrator.steps import USABLE_ROWS
from hilum.segmentation.steps import FIND_LUNGS, MaskRequest

_PAIRS_PER_STEP = 200
_FEWEST_STEPS, _FEWEST_PAIRS = 16, 50
"""Small jobs are cut finer, to keep every worker busy to the end. But a step costs as much as several pairs do."""
_SEARCH_ROUNDS = 5


def _shared_out(table: Table, most_rows: int, fewest_rows: int = 1) -> list[Table]:
    return table.parts(min(most_rows, max(len(table) // _FEWEST_STEPS + 1, fewest_rows)))


async def ingest(
    steps: Steps,
    datasets: tuple[Dataset, ...],
    survey: ingestion.Survey,
    modality: Modality | None,
    *,
    traces: bool = False,
    anonymous: bool = False,
) -> Manifest:
    requests = [
        ingestion.DecodeRequest(datasets=datasets, files=part, pseudonyms=survey.pseudonyms, traces=traces)
        for part in _shared_out(survey.files, IMAGES_PER_SHARD)
    ]
    frames = await steps.map(ingestion.DECODE, requests)
    names = tuple(dataset.name for dataset in datasets)
    return await steps.run(
        ingestion.ASSEMBLE,
        ingestion.AssembleRequest(
            names=names, survey=survey, frames=tuple(frames), modality=modality, anonymous=anonymous
        ),
    )


async def ingest_unlabelled(steps: Steps, datasets: tuple[Dataset, ...], modality: Modality | None = None) -> Manifest:
    survey = await steps.run(ingestion.SURVEY, ingestion.SurveyRequest(datasets=datasets, read_labels=False))
    return await ingest(steps, datasets, survey, modality)


async def find_copies(steps: Steps, manifest: Manifest, job: Job) -> Manifest:
    references = (await ingest_unlabelled(steps, job.references)).table if job.references else None
    if job.options.collections:
        recall = ingestion.RecallRequest(names=job.options.collections, but=job.remember_as, beside=references)
        references = (await steps.run(ingestion.RECALL, recall)).rows
    search = ingestion.Search(images=manifest.table, references=references)
    for _ in range(_SEARCH_ROUNDS):
        candidates, before = await steps.run(ingestion.SHORTLIST, search), search
        for spanning in (True, False):
            pairs = await steps.run(
                ingestion.SELECT_PAIRS, ingestion.SelectRequest(search=search, candidates=candidates, spanning=spanning)
            )
            verified = await steps.map(ingestion.VERIFY_PAIRS, _shared_out(pairs, _PAIRS_PER_STEP, _FEWEST_PAIRS))
            search = search.model_copy(update={"verified": (*search.verified, *verified)})
        if search == before:
            break
    return await steps.run(
        ingestion.GROUP_COPIES, ingestion.GroupRequest(manifest=manifest, search=search, seed=job.options.seed)
    )


async def remember(steps: Steps, manifest: Manifest, job: Job) -> None:
    if job.remember_as:
        await steps.run(ingestion.REMEMBER, ingestion.RememberRequest(name=job.remember_as, rows=manifest.table))


async def deduplicate(steps: Steps, job: Job) -> Manifest:
    """Single images come without labels."""
    loose = any(dataset.files for dataset in job.datasets)
    survey = await steps.run(ingestion.SURVEY, ingestion.SurveyRequest(datasets=job.datasets, read_labels=not loose))
    manifest = await ingest(steps, job.datasets, survey, job.options.modality)
    if len(await steps.run(USABLE_ROWS, manifest.table)):
        manifest = await find_copies(steps, manifest, job)
    await remember(steps, manifest, job)
    return manifest


async def find_lungs(steps: Steps, usable: Table, modality: Modality) -> tuple[Table, ...]:
    requests = [MaskRequest(rows=part, modality=modality) for part in usable.parts(IMAGES_PER_SHARD)]
    return tuple(await steps.map(FIND_LUNGS, requests))
