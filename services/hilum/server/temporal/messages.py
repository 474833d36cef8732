"""What travels through Temporal. It is all small: requests and responses stay in the store."""

from dataclasses import dataclass

from hilum.domain.shard import digest
from hilum.engine.steps import build_digest
from hilum.engine.store import Store

PLANS = "plans"
"""The orchestrator's second queue, so that a long check keeps no other job from its next step."""

BAD_INPUT = "InputError"
CACHE_LOSS = "CacheLossError"
STORE_FULL = "StoreFullError"


def queue_name(service: str, store: Store) -> str:
    """Each build and store has its own queues, so no workflow is replayed, and no step answered, by other code."""
    return f"hilum-{digest(build_digest(), store.location)[:12]}-{service}"


@dataclass(frozen=True)
class Position:
    """How far a job has come. This is all that a workflow needs to go on with an empty history."""

    job_id: str
    created: str
    """Tells the job from a later one with its id."""
    heartbeat_seconds: float
    attempt: str = ""
    """Names one pass through the plan."""
    repair: int = 0
    """How often the cache has lost something that the job relied on."""
    round: int = 0
    """How many of the plan's maps have been answered. A step that runs alone is a map of one."""


@dataclass(frozen=True)
class Round:
    """The map that a plan waits for."""

    position: Position
    service: str
    step: str
    title: str
    steps: int
    hours: int


@dataclass(frozen=True)
class Failure:
    position: Position
    reason: str
    anonymous_reason: str | None
    bad_input: bool = False
