"""The audit plan. It only awaits steps: no I/O, clock or randomness, so that a workflow engine can replay it."""

from collections.abc import Sequence
from typing import Any, Literal

from hilum.attribution.steps import PROBE_MAPS, ProbeMapRequest
from hilum.classifier.steps import LOAD_BACKBONE, REGION_FEATURES, VIEW_FEATURES, Nothing, RegionRequest, ViewRequest
from hilum.domain.manifest import Manifest
from hilum.domain.options import AuditRequest, Dataset, Modality
from hilum.domain.shard import IMAGES_PER_SHARD
from hilum.domain.steps import Steps, Table
from hilum.imaging.regions import WHOLE
from hilum.ingestion import steps as ingestion
from hilum.orchestrator import steps as own
from hilum.orchestrator.checks import select_checks
from hilum.orchestrator.checks.check import MOST_FOR_ALL_PAIRS, MOST_FOR_EMBEDDINGS, Check, Use
from hilum.segmentation.steps import DRAW_MASKS, FIND_LUNGS, DrawRequest, MaskRequest

_PAIRS_PER_STEP = 200
_IMAGES_PER_PROBE_STEP = 50
_SEARCH_ROUNDS = 5


def _with(materials: own.Materials, **more: Any) -> own.Materials:
    return materials.model_copy(update=more)


async def ingest(
    steps: Steps, datasets: tuple[Dataset, ...], survey: ingestion.Survey, modality: Modality | None
) -> Manifest:
    batch = min(IMAGES_PER_SHARD, len(survey.files) // 16 + 1)
    requests = [ingestion.DecodeRequest(datasets=datasets, files=part) for part in survey.files.parts(batch)]
    frames = await steps.map(ingestion.DECODE, requests)
    names = tuple(dataset.name for dataset in datasets)
    return await steps.run(
        ingestion.ASSEMBLE,
        ingestion.AssembleRequest(names=names, survey=survey, frames=tuple(frames), modality=modality),
    )


async def _ingest_unlabelled(steps: Steps, datasets: tuple[Dataset, ...], modality: Modality | None = None) -> Manifest:
    survey = await steps.run(ingestion.SURVEY, ingestion.SurveyRequest(datasets=datasets, read_labels=False))
    return await ingest(steps, datasets, survey, modality)


async def _find_copies(steps: Steps, manifest: Manifest, request: AuditRequest) -> Manifest:
    references = await _ingest_unlabelled(steps, request.references) if request.references else None
    search = ingestion.Search(images=manifest.table, references=references.table if references else None)
    for _ in range(_SEARCH_ROUNDS):
        candidates, before = await steps.run(ingestion.SHORTLIST, search), search
        for spanning in (True, False):
            pairs = await steps.run(
                ingestion.SELECT_PAIRS, ingestion.SelectRequest(search=search, candidates=candidates, spanning=spanning)
            )
            verified = await steps.map(ingestion.VERIFY_PAIRS, pairs.parts(_PAIRS_PER_STEP))
            search = search.model_copy(update={"verified": (*search.verified, *verified)})
        if search == before:
            break
    return await steps.run(
        ingestion.GROUP_COPIES, ingestion.GroupRequest(manifest=manifest, search=search, seed=request.options.seed)
    )


async def _study_copies(steps: Steps, materials: own.Materials, usable: Table, uses: Use) -> own.Materials:
    if Use.COPIES in uses and len(usable) <= MOST_FOR_ALL_PAIRS:
        materials = _with(materials, pixel_cosines=await steps.run(ingestion.PIXEL_COSINE, usable))
    if Use.EMBEDDINGS in uses and len(usable) <= MOST_FOR_EMBEDDINGS:
        requests = [ViewRequest(rows=part, views=(WHOLE,)) for part in usable.parts(IMAGES_PER_SHARD)]
        materials = _with(materials, embeddings=tuple(await steps.map(VIEW_FEATURES, requests, "Embedding images")))
    return materials


async def _study_lungs(
    steps: Steps, materials: own.Materials, usable: Table, checks: Sequence[Check], uses: Use
) -> own.Materials:
    manifest = materials.manifest
    masks = await steps.map(
        FIND_LUNGS, [MaskRequest(rows=part, modality=manifest.modality) for part in usable.parts(IMAGES_PER_SHARD)]
    )
    cohort = await steps.run(
        own.CHOOSE_COHORT, own.CohortRequest(manifest=manifest, masks=tuple(masks), options=materials.options)
    )
    materials = _with(materials, cohort=cohort, manifest=cohort.manifest)
    if not cohort.targets or Use.PROBES not in uses:
        return materials

    views = tuple(dict.fromkeys(view for check in checks for view in check.views))
    sample = cohort.sample.parts(_IMAGES_PER_PROBE_STEP)
    materials = _with(
        materials, views=tuple(await steps.map(VIEW_FEATURES, [ViewRequest(rows=part, views=views) for part in sample]))
    )
    wanted: dict[Literal["outside", "outside_equalised", "inside"], list[Table]] = {
        "outside": cohort.scored.parts(IMAGES_PER_SHARD // 2),
        "inside": sample,
        "outside_equalised": sample if Use.EQUALISED in uses else [],
    }
    for region, parts in wanted.items():
        blobs = await steps.map(
            REGION_FEATURES, [RegionRequest(rows=part, region=region, outside=cohort.outside) for part in parts]
        )
        materials = _with(materials, regions=materials.regions | {region: tuple(blobs)})
    fits = await steps.map(
        own.FIT_OUTSIDE, [own.FitRequest(materials=materials, target=target) for target in cohort.targets]
    )
    materials = _with(materials, fits=tuple(fits))
    if Use.HEATMAPS in uses:
        explained = await steps.run(own.CHOOSE_EXPLAINED, materials)
        heatmaps = await steps.map(
            PROBE_MAPS, [ProbeMapRequest(rows=part) for part in explained.parts(_IMAGES_PER_PROBE_STEP)]
        )
        materials = _with(materials, explained=explained, heatmaps=tuple(heatmaps))
    return materials


async def audit(steps: Steps, request: AuditRequest) -> own.Outputs:
    checks = select_checks(request.options)
    uses = Use(0)
    for check in checks:
        uses |= check.uses
    survey = await steps.run(ingestion.SURVEY, ingestion.SurveyRequest(datasets=request.datasets))
    if Use.EMBEDDINGS in uses or (Use.PROBES in uses and survey.labelling.targets):
        await steps.run(LOAD_BACKBONE, Nothing())  # fail now, not after an hour of decoding
    manifest = await ingest(steps, request.datasets, survey, request.options.modality)
    materials = own.Materials(options=request.options, manifest=manifest)
    if len(usable := await steps.run(own.USABLE_ROWS, manifest.table)):
        if Use.COPIES in uses:
            materials = _with(materials, manifest=await _find_copies(steps, manifest, request))
        materials = await _study_copies(steps, materials, usable, uses)
        if Use.MASKS in uses:
            materials = await _study_lungs(steps, materials, usable, checks, uses)
    outcomes = await steps.map(
        own.RUN_CHECK, [own.CheckRequest(materials=materials, check=check.name) for check in checks]
    )
    by_name = {check.name: outcome for check, outcome in zip(checks, outcomes, strict=True)}
    return await steps.run(own.WRITE_REPORT, own.ReportRequest(materials=materials, outcomes=by_name))


async def segment(
    steps: Steps, dataset: Dataset, modality: Modality | None, *, behind_heart: bool
) -> tuple[Manifest, list[Table]]:
    manifest = await _ingest_unlabelled(steps, (dataset,), modality)
    parts = (await steps.run(own.USABLE_ROWS, manifest.table)).parts(_IMAGES_PER_PROBE_STEP)
    requests = [DrawRequest(rows=part, modality=manifest.modality, behind_heart=behind_heart) for part in parts]
    return manifest, await steps.map(DRAW_MASKS, requests)
