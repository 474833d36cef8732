"""Steps: idempotent functions over small values, which a plan awaits and a runner carries out, here or elsewhere."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Protocol, TypeVar, get_args

from pydantic import TypeAdapter, create_model

from hilum.domain.shard import digest
from hilum.domain.values import Value
from hilum.engine import layout
from hilum.engine.store import get_if_there
from hilum.engine.workspace import Workspace

Arguments = ParamSpec("Arguments")
Response = TypeVar("Response")
Service = Literal["ingestion", "segmentation", "classifier", "training", "attribution", "orchestrator"]
QUEUES: tuple[Service, ...] = get_args(Service)


@cache
def build_digest() -> str:
    """Names this exact code and its weights, so that no answer outlives them."""
    package = Path(__file__).parents[1]
    files = (path for path in sorted(package.rglob("*")) if path.suffix in {".py", ".onnx", ".html", ".css"})
    return digest(*(path.read_bytes() for path in files))


@dataclass(frozen=True)
class Step(Generic[Arguments, Response]):
    """Calling it, without a workspace, gives a task for a runner. Its arguments and response must survive JSON."""

    function: Callable[Concatenate[Workspace, Arguments], Response]
    name: str
    service: Service
    title: str
    pure: bool = True
    """The arguments alone decide the response, so that can be cached. A step that reads a user's files is not pure."""
    spreads: bool = False
    """It is mostly large matrix products, which may use every core while it runs alone."""
    hours: int = 12
    """After which a cluster takes it for stuck."""

    def __post_init__(self) -> None:
        if STEPS.setdefault((self.service, self.name), self) is not self:
            raise TypeError(f"{self.service} has two steps called {self.name}")

    @cached_property
    def request(self) -> type[Value]:
        _, *parameters = inspect.signature(self.function).parameters.values()
        fields: dict[str, Any] = {
            p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in parameters
        }
        return create_model(self.name, __base__=Value, **fields)

    @cached_property
    def response(self) -> TypeAdapter[Response]:
        return TypeAdapter(inspect.signature(self.function).return_annotation)

    def __call__(self, *values: Arguments.args, **named: Arguments.kwargs) -> "Task[Response]":
        return Task(self, self.request(**dict(zip(self.request.model_fields, values, strict=False)), **named))


@dataclass(frozen=True)
class Task(Generic[Response]):
    """A step with its arguments."""

    step: Step[..., Response]
    request: Value

    def run(self, workspace: Workspace) -> Response:
        step = self.step
        if not step.pure:
            return step.function(workspace, **dict(self.request))
        key = f"{layout.STEP_ANSWERS}/{digest(build_digest(), step.service, step.name, self.request.model_dump_json())}"
        answer = get_if_there(workspace.store, key)
        if answer is None:
            answer = step.response.dump_json(step.function(workspace, **dict(self.request)))
            workspace.store.put(key, answer)
        return step.response.validate_json(answer)


STEPS: dict[tuple[str, str], Step[..., Any]] = {}
"""Every step, by its service and name. A cluster's worker is told only those."""


def step(
    service: Service, title: str, *, pure: bool = True, spreads: bool = False, hours: int = 12
) -> Callable[[Callable[Concatenate[Workspace, Arguments], Response]], Step[Arguments, Response]]:
    """Makes a step of a function whose first parameter is the workspace. Progress displays show its `title`."""
    return lambda function: Step(function, function.__name__, service, title, pure, spreads, hours)


def steps_at_once(service: str, workers: int) -> int:
    """Training uses every core by itself."""
    return 1 if service == "training" else workers


class Steps(Protocol):
    """Runs tasks for a plan. `title` replaces their step's own."""

    async def run(self, task: Task[Response], title: str = "") -> Response: ...

    async def map(self, tasks: Sequence[Task[Response]], title: str = "") -> list[Response]:
        """Runs tasks of one step side by side, and answers in their order."""
        ...
