"""Writes a model that a job made to the folder that the user named."""

from collections.abc import Iterable
from pathlib import Path

from hilum.app.out_folder import check_holds_no_input, check_writable, write_outputs
from hilum.domain.model import CARD_FILE, ONNX_FILE, SEEN_FILE, WEIGHTS_FILE
from hilum.domain.specs import Job, ModelSpec
from hilum.models.folder import split_architecture


def _earlier_model(out: Path) -> list[Path]:
    """Its files and folders. One that was left would pass for part of the new model."""
    if not (out / CARD_FILE).is_file():
        return []
    files = [out / name for name in (CARD_FILE, WEIGHTS_FILE, ONNX_FILE, SEEN_FILE, "search.png")]
    return [*files, *out.glob("members/[0-9]*"), *out.glob("snapshots/epoch-*")]


def check_model_folder(job: Job, out: Path) -> None:
    check_writable(out)
    check_holds_no_input(out, [split_architecture(model)[1] for model in job.spec(ModelSpec).model])


def write_model(out: Path, files: Iterable[tuple[str, bytes]]) -> list[str]:
    return write_outputs(out, files, obsolete=_earlier_model(out))
