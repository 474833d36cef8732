"""The Dockerfile's own install steps, in a clean environment. Those that add torch are too large to run."""

import json
import shutil

from chart import ROOT
from dockerfile import Build

from hilum.engine.steps import build_digest

USE = """
import hilum, hilum.client.client, hilum.models.triton, hilum.server.serve, hilum.server.temporal.workers
from importlib.util import find_spec
from pathlib import Path
from hilum.cli.demo import draw_dataset
from hilum.engine.steps import build_digest

assert not find_spec("torch")
draw_dataset(Path("films"), patients=16)
hilum.audit("films", out="audit", checks=["duplicates", "segmentation", "embeddings"])
print(Path(hilum.__file__).parent, build_digest())
"""


def files_in(package):
    return {path.relative_to(package) for path in package.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def test_the_install_steps_give_a_hilum_that_audits_offline(tmp_path):
    image = Build(ROOT, tmp_path, FLAVOUR="core")
    image.stage("hilum")
    shutil.rmtree(tmp_path / "build")
    image.environment["HF_HUB_OFFLINE"] = "1"
    (image.folder / "use.py").write_text(USE)
    package, digest = image.run("pip check >&2 && hilum --version >&2 && python use.py").split()

    assert package.startswith(f"{tmp_path}/opt/hilum/")
    assert files_in(tmp_path / package) == files_in(ROOT / "services/hilum")
    assert digest == build_digest()
    assert json.loads((image.folder / "audit/report.json").read_text())["checks"]["duplicates"]["metrics"]["removable"]
    assert "<html" in (image.folder / "audit/report.html").read_text()
    assert list((tmp_path / "opt/weights").glob("*.safetensors"))
