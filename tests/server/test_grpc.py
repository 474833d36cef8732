"""`hilum serve` alone, over a real socket."""

import json
import os
import re
import signal
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import grpc
import numpy as np
import pytest
import torch
from grpc_health.v1 import health_pb2, health_pb2_grpc

import hilum
from hilum.cli import commands, model_commands
from hilum.v1 import classifier_pb2, classifier_pb2_grpc, orchestrator_pb2_grpc
from hilum.v1 import orchestrator_pb2 as messages

from builders import audit, ct_slice, encoded, film, put, read_rows, run, write_rows
from servers import HilumServer, certificates, program, until
from toy_models import CORNER, PLAIN, SIDE, PatchModel, marked_films, save_onnx

TOKEN, CARD = "s3cret", PLAIN | {"classes": ["control", "case"]}
AUTHORISED = (("authorization", f"Bearer {TOKEN}"),)
Code = grpc.StatusCode


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = marked_films(tmp_path_factory.mktemp("small") / "delivery", CORNER, 24)
    return put(folder, {"again.png": (folder / "1.png").read_bytes(), ".DS_Store": b"x", "bad.png": b"\x89PNG"})


@pytest.fixture(scope="module")
def offered(minio, small):
    minio.client.make_bucket(name := f"offered-{uuid.uuid4().hex[:8]}")
    minio.copy(small, f"s3://{name}/private")
    return minio.copy(small, f"s3://{name}/open/june")


@pytest.fixture(scope="module")
def server(tmp_path_factory, minio, offered):
    folder = tmp_path_factory.mktemp("server")
    settings = {"HILUM_STORE": folder / "store", "HILUM_TOKEN": TOKEN, "HILUM_BUCKETS": offered.removesuffix("/june")}
    limits = {"HILUM_MAX_JOBS": 20, "HILUM_WORKERS": 1, "HILUM_MAX_WAITING_CALLS": 1, "HILUM_MAX_UPLOAD_GIGABYTES": 0.1}
    with HilumServer(folder, ["serve"], minio.settings | settings | limits) as running:
        yield running


@pytest.fixture
def client(server, monkeypatch):
    monkeypatch.setenv("HILUM_TOKEN", TOKEN)
    with hilum.Client(server.address) as connected:
        yield connected


@pytest.fixture
def stub(server):
    with grpc.insecure_channel(server.address) as channel:
        yield orchestrator_pb2_grpc.OrchestratorServiceStub(channel)


def code_of(call, *arguments, **options):
    with pytest.raises((grpc.RpcError, hilum.HilumError)) as caught:
        call(*arguments, **options)
    return (caught.value if isinstance(caught.value, grpc.RpcError) else caught.value.__cause__).code()


def test_an_uploaded_audit_equals_the_embedded_one(client, small, tmp_path):
    remote = client.audit(small, checks="duplicates", out=tmp_path)
    local, rows = audit(small, checks="duplicates")
    assert remote.model_copy(update={"next_command": local.next_command}) == local
    assert remote.next_command.startswith(f"hilum audit {small} --server ")
    assert {row["path"]: row for row in read_rows(tmp_path / "images.csv")} == rows


def test_commands_send_tables_zips_and_configuration(server, client, small, tmp_path):
    rows = [{"file": row["path"], "dx": row["label"]} for row in read_rows(small / "labels.csv")[:6]]
    folder = put(
        tmp_path / "set", {row["file"]: (small / row["file"]).read_bytes() for row in rows} | {"private.png": 99}
    )
    table = write_rows(folder / "some.csv", rows)
    config = put(tmp_path, {"c.yaml": "class_map: {case: ill}\npolicy: {lost_files_fail: 0.5}\nseed: 7"}) / "c.yaml"
    done = run(
        "audit", table, "--config", config, "--checks", "files", "--server", server.address, "--out", tmp_path / "o"
    )
    assert done.returncode == 0, done.stderr
    report = json.loads((tmp_path / "o/report.json").read_text())
    assert (report["dataset"]["classes"], report["seed"], report["policy"]["lost_files_fail"]) == (
        {"control": 3, "ill": 3},
        7,
        0.5,
    )
    assert not list(Path(server.environment["HILUM_STORE"]).rglob("private.png"))
    commands.segment(str(folder), tmp_path / "masks", {"server": server.address})
    assert len(list((tmp_path / "masks").glob("*.png"))) == 7


def test_a_job_is_created_once_listed_and_deleted(client, offered):
    name = client.submit("audit", offered, job_id="once", checks="files")
    created = client.wait(name)
    assert client.job(client.submit("audit", offered, job_id="once", checks="files")) == created
    assert (created.verdict, set(created.files)) == (
        "warn",
        {"report.html", "report.json", "images.csv", "flags.csv", "for-the-sender.csv"},
    )
    assert code_of(client.submit, "audit", offered, job_id="once", checks="duplicates") == Code.ALREADY_EXISTS
    assert code_of(client.fetch, name, "../job.json") == Code.NOT_FOUND
    client.delete(name)
    assert code_of(client.job, name) == Code.NOT_FOUND


def test_twenty_audits_all_finish_and_one_more_is_refused(server, client, stub, small, offered):
    endless = client.submit("train", small, arch="test_resnet", from_scratch=True, size=32, epochs=10_000)
    names = [client.submit("audit", offered, checks="duplicates", seed=seed) for seed in range(19)]
    assert code_of(client.submit, "audit", offered) == Code.RESOURCE_EXHAUSTED
    assert code_of(client.delete, endless) == code_of(client.fetch, endless) == Code.FAILED_PRECONDITION
    assert next(job for job in client.watch(endless) if job.progress.stage == "Training").progress.note.startswith(
        "Training 1"
    )
    assert client.cancel(endless).state == messages.JOB_STATE_CANCELLED
    names.append(client.submit("audit", offered, checks="duplicates"))
    assert {client.report(client.wait(name).id).checks["duplicates"].metrics["removable"] for name in names} == {1}

    pages, token = [], ""
    while token or not pages:
        page = stub.ListJobs(messages.ListJobsRequest(page_size=7, page_token=token), metadata=AUTHORISED)
        pages, token = [*pages, [job.id for job in page.jobs]], page.next_page_token
    listed = [name for page in pages for name in page]
    assert (len(pages[0]), listed) == (7, sorted({*listed, *names}))
    assert server.metric("hilum_verdicts_total") >= 20
    assert server.metric("hilum_images_total", stage="decode") >= 20 * 26
    assert {event["event"] for event in server.events() if event.get("job") == names[0]} == {
        "job created",
        "step",
        "job ended",
    }


def test_bad_input_fails_the_job_with_a_message_free_of_server_paths(server, client, tmp_path):
    location = client.upload(put(tmp_path / "empty", {"notes.txt": "nothing"}))
    with pytest.raises(hilum.InputError, match=r"no images were found in upload://\S+/empty$"):
        client.audit(location)


def test_one_image_gets_its_mask_prediction_and_heatmap(client, small, tmp_path):
    mask, problem = client.segment(encoded(cv2.resize(film(3), (300, 200))))
    assert (mask.shape, problem) == ((200, 300), None)
    assert 0.1 < mask.mean() < 0.5
    assert client.segment(encoded(ct_slice()))[0].any()
    assert (
        code_of(client.segment, b"not an image")
        == code_of(client.segment, small / "1.png", frame=2)
        == Code.INVALID_ARGUMENT
    )

    path = save_onnx(PatchModel(**CORNER), tmp_path / "m.onnx", CARD)
    model = client.register_model("corner", path)
    assert client.register_model("corner", path) == model == "model://corner"
    assert code_of(client.register_model, "corner", save_onnx(PatchModel(), path, CARD)) == Code.ALREADY_EXISTS
    assert client.predict(small / "1.png", model)["case"] > 0.5 > client.predict(small / "2.png", model)["case"]
    with pytest.warns(UserWarning, match="unfit for a prediction: black and white are swapped"):
        client.predict(encoded(255 - film(3)), model)
    heatmap = client.heatmap(small / "1.png", model, method="squaregrid", samples=16)
    assert (heatmap.shape, heatmap[2, 2]) == ((SIDE, SIDE), heatmap.max())
    assert code_of(client.heatmap, small / "1.png", model, method="gradcam") == Code.FAILED_PRECONDITION
    assert client.audit(small, model=model, checks="performance").checks["performance"].metrics["auc"] == 1


def test_a_model_trained_by_a_job_can_be_named_explained_and_deleted(server, client, small, tmp_path):
    job = client.wait(
        client.submit(
            "train", small, job_id="tiny", arch="test_resnet", from_scratch=True, size=64, epochs=1, batch_size=4
        )
    )
    assert {"model.json", "model.onnx", "model.safetensors"} <= set(job.files)
    assert np.ptp(client.heatmap(small / "1.png", "model://tiny", method="vanilla"))
    model_commands.explain(
        [str(small / "1.png")], tmp_path, {"model": ["model://tiny"], "methods": ["vanilla"], "server": server.address}
    )
    assert "tiny/vanilla_gradients" in np.load(tmp_path / "1.npz")
    with grpc.insecure_channel(server.address) as channel:
        models = classifier_pb2_grpc.ClassifierServiceStub(channel)
        assert "tiny" in models.ListModels(classifier_pb2.ListModelsRequest(), metadata=AUTHORISED).names
        models.DeleteModel(classifier_pb2.DeleteModelRequest(name="tiny"), metadata=AUTHORISED)
    assert code_of(client.predict, small / "1.png", "model://tiny") == Code.NOT_FOUND
    with pytest.raises(hilum.InputError, match="the server has no weights for resnet34"):
        client.wait(client.submit("train", small, arch="resnet34"))


def test_an_ingested_image_is_recognised_even_after_the_cache_has_gone(server, client, small):
    rows = {row.path: row for row in client.ingest(small, collection="first")}
    assert (rows["1.png"].duplicate_group, rows["bad.png"].status) == (rows["again.png"].duplicate_group, "unreadable")
    assert rows["1.png"].duplicate_group > rows["2.png"].duplicate_group == 0
    environment = os.environ | {"HILUM_STORE": server.environment["HILUM_STORE"]}
    subprocess.run([*server.command[:3], "expire", "--cache"], env=environment, check=True, capture_output=True)
    found = client.find_copy(encoded(cv2.imread(str(small / "4.png"), 0)[10:-6, ::-1][:, 8:], ".jpg"))
    assert (found.seen, found.collection, found.path) == (True, "first", "4.png")
    assert not client.find_copy(encoded(film(500))).seen
    assert code_of(client.find_copy, small / "4.png", collections=["other"]) == Code.NOT_FOUND


def test_calls_past_the_queue_are_refused_and_a_deadline_frees_the_worker(server, client, small, tmp_path):
    model = client.register_model(
        "slow", save_onnx(PatchModel(), tmp_path / "m.onnx", CARD | {"size": None}, (2, 3, SIDE, SIDE))
    )

    def ask(_):
        try:
            return client.heatmap(small / "1.png", model, method="rise", samples=4096) is not None and Code.OK
        except hilum.HilumError as error:
            return error.__cause__.code()

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(ask, range(6))) == {Code.OK, Code.RESOURCE_EXHAUSTED}
    with hilum.Client(server.address, timeout=0.2) as hasty:
        assert (
            code_of(hasty.heatmap, small / "1.png", model, method="squaregrid", samples=16_384)
            == Code.DEADLINE_EXCEEDED
        )
    assert until(
        lambda: server.metric("hilum_grpc_calls_total", method="Explain", code="CANCELLED"), "the call to stop"
    )


@pytest.mark.parametrize("metadata", [(), (("authorization", "Bearer wrong"),), (("authorization", TOKEN),)])
def test_a_call_without_the_token_is_refused_but_health_is_open(server, stub, metadata):
    assert code_of(stub.ListJobs, messages.ListJobsRequest(), metadata=metadata) == Code.UNAUTHENTICATED
    assert code_of(lambda: next(stub.WatchJob(messages.WatchJobRequest(), metadata=metadata))) == Code.UNAUTHENTICATED
    assert code_of(stub.Upload, iter([messages.UploadRequest(path="a")]), metadata=metadata) == Code.UNAUTHENTICATED
    with grpc.insecure_channel(server.address) as channel:
        asked = health_pb2.HealthCheckRequest(service="hilum.v1.IngestionService")
        assert health_pb2_grpc.HealthStub(channel).Check(asked).status == health_pb2.HealthCheckResponse.SERVING


def test_a_caller_can_name_only_what_the_server_offers(server, client, stub, small, offered):
    def create(location=offered, options=None, **job_options):
        request = messages.CreateJobRequest(datasets=[{"location": location, "options": options}], options=job_options)
        return code_of(stub.CreateJob, request, metadata=AUTHORISED)

    bucket, upload = offered.removesuffix("/open/june"), client.upload(small)
    elsewhere = [
        str(small),
        "delivery",
        f"file://{small}",
        f"http://{server.address}/",
        f"{bucket}/private",
        f"{bucket}/open-too",
        bucket,
        f"{upload}/../..",
    ]
    for location in elsewhere:
        assert create(location) == Code.PERMISSION_DENIED, location
        for options in ({"labels": [location]}, {"masks": location}):
            assert create(options=options) == Code.PERMISSION_DENIED, options
        for name in ("against", "predictions", "model"):
            assert create(**{name: [location]}) == Code.PERMISSION_DENIED, (name, location)
    assert create(f"{bucket}/open/../private") == Code.INVALID_ARGUMENT
    assert create(model=[f"triton://{server.address}/m"]) == create(model=["triton://m"]) == Code.PERMISSION_DENIED
    assert create(model=["model://../audits"]) == create("upload://nothing") == Code.NOT_FOUND


def test_a_dataset_cannot_reach_the_servers_files_either(client, small, tmp_path):
    configured = put(tmp_path / "a", {"1.png": 1, "hilum.yaml": f"labels: {small / 'labels.csv'}"})
    assert code_of(client.audit, client.upload(configured)) == Code.PERMISSION_DENIED
    pointing = put(tmp_path / "b", {"1.png": 1, "t.csv": f"path,label\n1.png,a\n{small / '22.png'},b\n"})
    assert client.audit(f"{client.upload(pointing)}/t.csv", checks="files").dataset.usable == 1
    torch.save({}, tmp_path / "w.pt")
    assert (
        code_of(client.predict, small / "1.png", f"resnet18:{client.upload(tmp_path / 'w.pt')}")
        == Code.PERMISSION_DENIED
    )


@pytest.mark.parametrize("paths", [["../x"], ["/x"], ["a", "a"], ["a", "a/b"], [""], [], ["big"] + [""] * 110])
def test_a_bad_upload_is_refused_and_leaves_nothing(server, stub, paths):
    uploads = Path(server.environment["HILUM_STORE"], "uploads")
    before = set(uploads.glob("*"))
    chunks = (messages.UploadRequest(path=path, content=bytes(2**20)) for path in paths)
    assert code_of(stub.Upload, chunks, metadata=AUTHORISED) == Code.INVALID_ARGUMENT
    assert set(uploads.glob("*")) == before


def test_the_documented_grpcurl_examples_run(server, small, offered):
    page = (Path(__file__).parents[2] / "docs/service.md").read_text()
    (script,) = [block for block in re.findall(r"```sh\n(.*?)```", page, re.DOTALL) if "grpcurl" in block]
    given = {"ADDRESS": server.address, "TOKEN": TOKEN, "DATASET": offered, "IMAGE": str(small / "1.png")}
    path = {"PATH": f"{Path(program('grpcurl')).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script], env=given | path, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    for expected in (
        "hilum.v1.AttributionService",
        '"SERVING"',
        "JOB_STATE_SUCCEEDED",
        '"mask_png"',
        "ONNX Runtime on the CPU",
    ):
        assert expected in done.stdout


def test_jobs_resume_after_a_kill_and_after_a_graceful_stop(tmp_path):
    dataset = marked_films(tmp_path / "many", CORNER, 150)
    with HilumServer(tmp_path, ["serve"], {"HILUM_STORE": tmp_path / "store", "HILUM_WORKERS": 1}) as server:
        client = hilum.Client(server.address)
        name = client.submit("audit", dataset, checks="duplicates,segmentation")
        until(lambda: server.metric("hilum_images_total", stage="decode"), "the first images")
        server.kill()
        server.start()
        until(lambda: server.metric("hilum_images_total", stage="decode"), "more images")
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(60) == 0
        server.start()
        assert client.report(client.wait(name).id) == audit(dataset, checks="duplicates,segmentation")[0]


def test_with_a_client_authority_only_its_certificates_get_in(tmp_path, monkeypatch):
    certificates(tmp_path)
    files = {
        "HILUM_TLS_CERT": "server.pem",
        "HILUM_TLS_KEY": "server.key",
        "HILUM_TLS_CLIENT_CA": "client.pem",
        "HILUM_STORE": "store",
    }
    with HilumServer(
        tmp_path, ["serve", "segmentation"], {name: tmp_path / file for name, file in files.items()}
    ) as server:
        assert code_of(hilum.Client(server.address).segment, encoded(film())) == Code.UNAVAILABLE
        monkeypatch.setenv("HILUM_TLS_CA", str(tmp_path / "server.pem"))
        assert code_of(hilum.Client(server.address).segment, encoded(film())) == Code.UNAVAILABLE
        monkeypatch.setenv("HILUM_TLS_CERT", str(tmp_path / "client.pem"))
        monkeypatch.setenv("HILUM_TLS_KEY", str(tmp_path / "client.key"))
        assert hilum.Client(server.address).segment(encoded(film()))[0].any()
        assert code_of(hilum.Client(server.address).job, "any") == Code.UNIMPLEMENTED
