"""A program written against release 1, from its manual. It must run unchanged on every later release.

python program.py DATASET MODEL SERVER OUT
"""

import csv
import json
import subprocess
import sys
from pathlib import Path

import grpc

import hilum
from hilum.v1 import orchestrator_pb2, orchestrator_pb2_grpc

dataset, model, server, out = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], Path(sys.argv[4])
film = dataset / "images/0020.png"


def command(*arguments, status=0):
    done = subprocess.run(
        [sys.executable, "-m", "hilum", *map(str, arguments)], capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def use_python():
    report = hilum.audit(dataset, out=out / "audit", positive="pneumonia", checks=["leakage", "shortcuts"], seed=1)
    assert (report.schema_version, report.verdict, report.seed, report.anonymous) == (1, "fail", 1, False)
    assert (report.dataset.usable, report.dataset.patients, report.dataset.modality) == (54, 48, "cxr")
    assert report.dataset.classes == {"normal": 27, "pneumonia": 27}
    assert report.policy.leaked_fail == 0.01
    assert report.checks["files"].metrics["unreadable"] == report.checks["files"].metrics["missing"] == 1
    assert report.checks["leakage"].metrics["patients_across_splits"] == 6
    assert 0.6 < report.checks["shortcuts"].metrics["auc_outside"] <= 1
    assert hilum.Report.model_validate_json((out / "audit/report.json").read_text()) == report
    with (out / "audit/images.csv").open(newline="", encoding="utf-8") as file:
        kept = [row for row in csv.DictReader(file) if row["keep"] == "true"]
    assert len(kept) == 54 - report.checks["duplicates"].metrics["removable"]
    assert {row["suggested_split"] for row in kept} == {"train", "val", "test"}
    assert hilum.read_image(film, frame=0).pixels.shape == (96, 96)
    try:
        hilum.audit(dataset, label_column="absent")
    except hilum.InputError as error:
        assert isinstance(error, hilum.HilumError)
    else:
        raise AssertionError("an absent column was accepted")


def use_commands():
    assert "pneumonia" in command("inspect", dataset, "--label-column", "label", "--where", "split=train")
    cleaned = ["--labels", out / "audit/images.csv", "--cleaned", "--checks", "leakage", "--anonymous"]
    command("audit", dataset, *cleaned, "--out", out / "cleaned")
    assert json.loads((out / "cleaned/report.json").read_text())["checks"]["leakage"]["status"] == "pass"
    command("explain", film, "--model", model, "--methods", "grad_cam", "--class", "pneumonia", "--out", out / "maps")
    assert json.loads((out / "maps/explanations.json").read_text())["schema_version"] == 1
    assert (out / "maps/0020.npz").exists()
    command("audit", out / "absent", "--out", out / "never", status=2)


def use_calls():
    with hilum.Client(server, timeout=120) as client:
        upload = client.upload(dataset)
        job = client.wait(client.submit("audit", upload, job_id="program", checks=["duplicates"]))
        assert set(job.files) >= {"report.json", "report.html", "images.csv"}
        assert client.report("program").checks["duplicates"].metrics["removable"] == 6
        assert client.fetch("program", "images.csv").startswith(b"path,frame,status,reason,label,patient,split,")
        assert "program" in [job.id for job in client.jobs()]
        assert len(client.ingest(upload, collection="program")) >= 56
        assert client.find_copy(film, collections=["program"]).seen
        mask, _ = client.segment(film.read_bytes(), modality="cxr")
        assert mask.shape == (96, 96)
        location = client.register_model("program", model)
        assert abs(sum(client.predict(film, location).values()) - 1) < 1e-5
        assert client.heatmap(film, location, method="vanilla_gradients").shape == (64, 64)
        with grpc.insecure_channel(server) as channel:
            stub = orchestrator_pb2_grpc.OrchestratorServiceStub(channel)
            answer = stub.GetJob(orchestrator_pb2.GetJobRequest(job_id="program"))
        assert answer.job.state == orchestrator_pb2.JOB_STATE_SUCCEEDED
        client.delete("program")


use_python()
use_commands()
use_calls()
