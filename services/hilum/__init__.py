"""Audits chest X-ray and CT datasets, and classifiers trained on them."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hilum.api import audit, compare, explain, export, train
    from hilum.client.client import Client
    from hilum.domain.errors import HilumError, InputError
    from hilum.domain.report import Report
    from hilum.imaging.decode import read_image

__all__ = [
    "Client",
    "HilumError",
    "InputError",
    "Report",
    "audit",
    "compare",
    "explain",
    "export",
    "read_image",
    "train",
]

_HOMES = {
    "Client": "client.client",
    "HilumError": "domain.errors",
    "InputError": "domain.errors",
    "Report": "domain.report",
    "audit": "api",
    "compare": "api",
    "explain": "api",
    "export": "api",
    "train": "api",
    "read_image": "imaging.decode",
}


def __getattr__(name: str) -> object:
    """Imports on first use, so that `hilum --help` loads no numerical library."""
    if name not in _HOMES:
        raise AttributeError(f"module 'hilum' has no attribute '{name}'")
    return getattr(import_module(f"hilum.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
