"""Finds a job's plan."""

from hilum.domain.specs import Job
from hilum.domain.values import Outputs
from hilum.engine.steps import Steps
from hilum.orchestrator import audit, export, images, models

_PLANS = {
    "audit": audit.audit,
    "compare": audit.compare,
    "train": models.train_model,
    "ensemble": models.ensemble,
    "explain": images.explain,
    "segment": images.segment,
    "export": export.export_delivery,
}


async def carry_out(steps: Steps, job: Job) -> Outputs:
    return await _PLANS[job.kind](steps, job)
