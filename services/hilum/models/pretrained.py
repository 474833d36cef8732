"""ImageNet weights for the probe's backbone."""

import hashlib
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hilum.domain.errors import UnavailableError
from hilum.engine.files import write_whole

BACKBONE = "timm/resnet18.a1_in1k"
_REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
_SHA256 = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"


def weights_path(folder: Path) -> Path:
    return folder / "resnet18.a1_in1k.safetensors"


@contextmanager
def scratch_cache() -> Iterator[str]:
    """A folder for a quiet download that leaves no second copy behind."""
    logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as scratch:
        yield scratch


def _download(folder: Path) -> bytes:
    import huggingface_hub

    try:
        with scratch_cache() as scratch:
            path = huggingface_hub.hf_hub_download(
                BACKBONE, "model.safetensors", revision=_REVISION, cache_dir=scratch, token=False
            )
            return Path(path).read_bytes()
    except Exception as error:
        raise UnavailableError(
            f"the weights {BACKBONE} are not in {folder} and cannot be downloaded; run 'hilum models pull' "
            "where there is a network, and point HILUM_MODELS at a copy of that folder"
        ) from error


def pull(folder: Path) -> Path:
    """The verified weights, downloaded if need be."""
    path = weights_path(folder)
    try:
        content = path.read_bytes() if path.exists() else _download(folder)
        if hashlib.sha256(content).hexdigest() != _SHA256:
            raise UnavailableError(f"{path} is not the expected file; delete it and run 'hilum models pull'")
        if not path.exists():
            write_whole(path, content)
    except OSError as error:
        raise UnavailableError(f"cannot keep weights in {folder} (HILUM_MODELS): {error.strerror}") from error
    return path
