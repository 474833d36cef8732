"""The plan of an audit."""

from collections.abc import Sequence
from typing import Literal

from hilum.attribution.steps import PROBE_MAPS, ProbeMapRequest
from hilum.classifier.steps import LOAD_BACKBONE, REGION_FEATURES, VIEW_FEATURES, Nothing, RegionRequest, ViewRequest
from hilum.domain.options import Job
from hilum.domain.shard import IMAGES_PER_SHARD
from hilum.domain.steps import Outputs, Steps, Table
from hilum.imaging.regions import CURVES, GLANCE, WHOLE
from hilum.ingestion import steps as ingestion
from hilum.orchestrator import steps as own
from hilum.orchestrator.checks import select_checks
from hilum.orchestrator.checks.check import MOST_FOR_ALL_PAIRS, MOST_FOR_EMBEDDINGS, Check, Use
from hilum.orchestrator.plans import networks
from hilum.orchestrator.plans.ingest import find_copies, find_lungs, ingest, remember
from hilum.orchestrator.plans.models import import_models, study_models
from hilum.segmentation.steps import CHOOSE_MASKS, ChoiceRequest

_IMAGES_PER_PROBE_STEP = 50


async def _study_copies(steps: Steps, materials: own.Materials, usable: Table, uses: Use) -> own.Materials:
    if Use.COPIES in uses and len(usable) <= MOST_FOR_ALL_PAIRS:
        materials = materials.adding(pixel_cosines=await steps.run(ingestion.PIXEL_COSINE, usable))
    if Use.EMBEDDINGS in uses and len(usable) <= MOST_FOR_EMBEDDINGS:
        requests = [ViewRequest(rows=part, views=(GLANCE,)) for part in usable.parts(IMAGES_PER_SHARD)]
        materials = materials.adding(embeddings=tuple(await steps.map(VIEW_FEATURES, requests, "Embedding images")))
    return materials


async def _study_lungs(
    steps: Steps, materials: own.Materials, usable: Table, checks: Sequence[Check], uses: Use
) -> own.Materials:
    manifest = materials.manifest
    masks = await find_lungs(steps, usable, manifest.modality)
    if len(masks) > 1:
        masks = (await steps.run(CHOOSE_MASKS, ChoiceRequest(rows=usable, found=masks)),)
    cohort = await steps.run(
        own.CHOOSE_COHORT, own.CohortRequest(manifest=manifest, masks=masks, options=materials.options)
    )
    materials = materials.adding(cohort=cohort, manifest=cohort.manifest)
    if not cohort.targets or Use.PROBES not in uses:
        return materials

    views = tuple(dict.fromkeys(view for check in checks for view in check.views))
    sample = cohort.sample.parts(_IMAGES_PER_PROBE_STEP)
    materials = materials.adding(
        views=tuple(await steps.map(VIEW_FEATURES, [ViewRequest(rows=part, views=views) for part in sample]))
    )
    if Use.OCCLUSION in uses and materials.options.profile == "standard":
        requests = [
            ViewRequest(rows=part, views=CURVES) for part in cohort.curve_sample.parts(_IMAGES_PER_PROBE_STEP // 2)
        ]
        materials = materials.adding(curve_views=tuple(await steps.map(VIEW_FEATURES, requests)))
    wanted: dict[Literal["outside", "outside_equalised", "inside"], list[Table]] = {
        "outside": cohort.scored.parts(IMAGES_PER_SHARD // 2),
        "inside": sample,
        "outside_equalised": sample if Use.EQUALISED in uses else [],
    }
    for region, parts in wanted.items():
        blobs = await steps.map(
            REGION_FEATURES, [RegionRequest(rows=part, region=region, outside=cohort.outside) for part in parts]
        )
        materials = materials.adding(regions=materials.regions | {region: tuple(blobs)})
    fits = await steps.map(
        own.FIT_OUTSIDE, [own.FitRequest(materials=materials, target=target) for target in cohort.targets]
    )
    materials = materials.adding(fits=tuple(fits))
    if Use.HEATMAPS in uses:
        explained = await steps.run(own.CHOOSE_EXPLAINED, materials)
        heatmaps = await steps.map(
            PROBE_MAPS, [ProbeMapRequest(rows=part) for part in explained.parts(_IMAGES_PER_PROBE_STEP)]
        )
        materials = materials.adding(explained=explained, heatmaps=tuple(heatmaps))
    return materials


async def _study_history(steps: Steps, materials: own.Materials) -> own.Materials:
    history = (
        await steps.run(ingestion.RECALL, ingestion.RecallRequest(names=materials.options.history, may_be_gone=True))
    ).rows
    if history is None:
        return materials
    sample = await steps.run(own.CHOOSE_DRIFT_SAMPLE, materials.adding(drift=history))
    requests = [ViewRequest(rows=part, views=(WHOLE,)) for part in sample.parts(IMAGES_PER_SHARD)]
    return materials.adding(
        drift=sample, drift_features=tuple(await steps.map(VIEW_FEATURES, requests, "Embedding images"))
    )


async def audit(steps: Steps, job: Job) -> Outputs:
    checks = select_checks(job.options)
    uses = Use(0)
    for check in checks:
        uses |= check.uses
    survey = await steps.run(ingestion.SURVEY, ingestion.SurveyRequest(datasets=job.datasets))
    probes = Use.PROBES in uses and bool(survey.labelling.targets)
    # What can fail does so now, not after an hour of decoding.
    if probes or uses & (Use.EMBEDDINGS | Use.TRANSFER | Use.HISTORY):
        await steps.run(LOAD_BACKBONE, Nothing())
    models = await import_models(steps, job) if Use.MODELS in uses and job.options.model else None
    published = job.options.profile == "paper"
    if published:
        await networks.check_recipes(steps, job.options, uses)
    manifest = await ingest(
        steps, job.datasets, survey, job.options.modality, traces=probes, anonymous=job.options.anonymous
    )
    materials = own.Materials(options=job.options, manifest=manifest)
    if len(usable := await steps.run(own.USABLE_ROWS, manifest.table)):
        if Use.COPIES in uses:
            materials = materials.adding(manifest=await find_copies(steps, manifest, job))
        materials = await _study_copies(steps, materials, usable, uses)
        if Use.MASKS in uses:
            materials = await _study_lungs(steps, materials, usable, checks, uses)
        if Use.MODELS in uses:
            materials = await study_models(steps, materials, job, models, attention=Use.MODEL_HEATMAPS in uses)
        if Use.HISTORY in uses:
            materials = await _study_history(steps, materials)
        if Use.TRANSFER in uses:
            materials = await networks.study_transfer(steps, materials, job.datasets[0].reading)
        if published and Use.OCCLUSION in uses and materials.fits:
            materials = await networks.study_occlusion(steps, materials, job.datasets[0].reading)
    outcomes = await steps.map(
        own.RUN_CHECK, [own.CheckRequest(materials=materials, check=check.name) for check in checks]
    )
    by_name = {check.name: outcome for check, outcome in zip(checks, outcomes, strict=True)}
    await remember(steps, materials.manifest, job)
    return await steps.run(own.WRITE_REPORT, own.ReportRequest(materials=materials, outcomes=by_name))
