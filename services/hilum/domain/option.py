"""How an option is declared. Its flag, its line in `hilum.yaml` and its reading from gRPC all follow from that."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator


@dataclass(frozen=True)
class Flag:
    """Annotates an option that has a flag. That is named as the option is, unless `name` says otherwise."""

    help: str
    metavar: str | None = None
    name: str | None = None


class Location:
    """Annotates an option that names files, so that they are found, checked and uploaded."""


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Several = Annotated[tuple[str, ...], BeforeValidator(listed)]
