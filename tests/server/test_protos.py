"""The gRPC contract."""

import subprocess
import sys
from pathlib import Path

from hilum.domain.specs import JOB_OPTIONS, DatasetOptions
from hilum.v1 import common_pb2, orchestrator_pb2

from servers import program

ROOT = Path(__file__).parents[2]


def buf(*arguments):
    done = subprocess.run([program("buf"), *arguments], cwd=ROOT, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


def test_the_protos_pass_buf_lint():
    assert buf("lint", "protos") == (0, "")


def test_the_protos_keep_what_was_released():
    assert buf("breaking", "protos", "--against", "protos/released.binpb") == (0, "")


def test_the_stubs_are_not_stale(tmp_path):
    subprocess.run(
        ["make", "--silent", "stubs", f"STUBS={tmp_path}", f"BIN={Path(sys.executable).parent}"], cwd=ROOT, check=True
    )
    fresh, kept = (
        {p.name: p.read_text() for p in (folder / "hilum/v1").glob("*_pb2*")}
        for folder in (tmp_path, ROOT / "services")
    )
    assert len(fresh) == 24
    assert fresh == kept, "run 'make stubs'"


def test_every_option_can_be_sent():
    assert set(common_pb2.DatasetOptions.DESCRIPTOR.fields_by_name) == DatasetOptions.model_fields.keys()
    assert set(orchestrator_pb2.JobOptions.DESCRIPTOR.fields_by_name) == JOB_OPTIONS.keys()
