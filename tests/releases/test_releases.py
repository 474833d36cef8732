"""What a release stored still opens, and a program written against it still runs. Never edit a release's fixture."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hilum
from hilum.cli import model_commands
from hilum.domain.model import ModelCard

from builders import audit, put, read_rows
from gateway import TOKEN, Api, GatewayServer, path_of
from servers import HilumServer, WebhookReceiver, http_get, until

RELEASE = Path(__file__).with_name("1")
DATASET, MODEL = RELEASE / "dataset", RELEASE / "store/models/tiny"


def is_within(old, new):
    """A later release may add fields."""
    if isinstance(old, dict):
        return all(name in new and is_within(value, new[name]) for name, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


def restored(folder):
    """The release's store, whose waiting job names its upload by the store's own path."""
    store = shutil.copytree(RELEASE / "store", folder / "store")
    record = store / "audits/waiting/job.json"
    record.write_text(record.read_text().replace("/srv/hilum/store", str(store)))
    return store


@pytest.fixture(scope="module")
def server(tmp_path_factory, weights):
    folder = tmp_path_factory.mktemp("release")
    with HilumServer(folder, ["serve"], {"HILUM_STORE": restored(folder)}) as running:
        yield running


def test_its_reports_open_whole():
    paths = sorted(RELEASE.rglob("report.json"))
    assert len(paths) == 3
    for path in paths:
        opened = hilum.Report.model_validate_json(path.read_text())
        assert is_within(json.loads(path.read_text()), opened.model_dump(mode="json"))


def test_the_card_that_its_server_trains_is_described(tmp_path, monkeypatch, capsys):
    card = ModelCard.model_validate_json((MODEL / "model.json").read_bytes())
    monkeypatch.setattr(model_commands, "_make_model", lambda *_: (card, []))
    model_commands.train(str(DATASET), tmp_path, {})
    assert "was best on" in " ".join(capsys.readouterr().out.split())


def test_its_jobs_are_listed_and_their_files_fetched(server):
    with hilum.Client(server.address) as client:
        assert {job.id for job in client.jobs()} >= {job.name for job in (RELEASE / "store/audits").iterdir()}
        for path in (RELEASE / "store/audits").glob("*/files/*"):
            assert client.fetch(path.parents[1].name, path.name) == path.read_bytes()


def test_its_waiting_job_is_finished_from_its_upload_with_the_same_figures(server):
    with hilum.Client(server.address) as client:
        client.wait("waiting")
        before, now = client.report("finished"), client.report("waiting")
    for name in ("files", "duplicates", "leakage"):
        assert is_within(before.checks[name].metrics, now.checks[name].metrics)


def test_its_collection_still_knows_its_images(server):
    with hilum.Client(server.address) as client:
        found = [client.find_copy(DATASET / f"images/{n:04d}.png", collections=["north/june"]).seen for n in (15, 30)]
    assert found == [True, False]


def test_its_model_scores_as_it_did_and_knows_its_training_images():
    before = json.loads((RELEASE / "report/report.json").read_text())["checks"]["performance"]
    for model in (MODEL, MODEL / "model.onnx"):
        now = audit(DATASET, model=model, checks="performance")[0].checks["performance"]
        assert [part["images"] for part in now.splits] == [part["images"] for part in before["splits"]]
        for then, part in zip(before["splits"], now.splits, strict=True):
            assert part["brier"] == pytest.approx(then["brier"], abs=1e-3)


def test_its_images_csv_gives_the_same_cleaned_set_and_split():
    table = RELEASE / "report/images.csv"
    kept = {row["path"]: row["suggested_split"] for row in read_rows(table) if row["keep"] == "true"}
    _, cleaned = audit(DATASET, labels=table, cleaned=True)
    assert {path: row["split"] for path, row in cleaned.items() if row["status"] == "usable"} == kept
    _, again = audit(DATASET, labels=table, checks="duplicates")
    assert {path: again[path]["suggested_split"] for path in kept} == kept


def test_its_deliveries_stay_audited_and_a_new_one_is_compared_with_them(tmp_path, weights):
    store, incoming = restored(tmp_path), tmp_path / "incoming"
    films = {f"north/july/{n}.png": (DATASET / f"images/{n:04d}.png").read_bytes() for n in range(21, 27)}
    put(incoming, films | {"north/hilum.yaml": "checks: [duplicates]", "north/july/READY": "", "north/june/READY": ""})
    settings = {"HILUM_STORE": store, "HILUM_SCAN_SECONDS": 0.2}
    with WebhookReceiver() as hook, HilumServer(tmp_path, ["watch", incoming], settings | hook.settings) as watcher:
        call = until(lambda: hook.accepted("july"), "the verdict")[0]
        until(lambda: "july" in http_get(f"http://{watcher.address}/deliveries/index.html"), "the index")
        assert "june" in http_get(f"http://{watcher.address}/deliveries/index.html")
    assert len(hook.calls) == 1
    assert call.keys() >= json.loads((RELEASE / "webhook.json").read_text()).keys()
    report = hilum.Report.model_validate_json((store / f"audits/{call['job_id']}/files/report.json").read_text())
    assert report.checks["leakage"].metrics["images_in_other_datasets"] == 3


def test_its_delivery_records_are_migrated_into_the_gateways_database(tmp_path, weights):
    with GatewayServer(tmp_path, {"HILUM_STORE": restored(tmp_path), "HILUM_TOKEN": TOKEN}) as gateway:
        api, june = Api([gateway.url]), path_of("north", "june")
        listed = {
            view["name"]: (view["state"], view["verdict"], view["images"])
            for view in api("GET", "/deliveries")["deliveries"]
        }
        assert listed == {"june": ("audited", "pass", 12), "empty": ("unreadable", None, None)}
        stored = RELEASE / f"store/audits/{api('GET', june)['job_id']}/files"
        assert api("GET", f"{june}/files/images.csv") == (stored / "images.csv").read_bytes()
        assert "gave no advice" in http_get(f"{gateway.url}{june}", Authorization=f"Bearer {TOKEN}")
        assert (
            api.as_role("reviewer", "north").refusal("GET", f"{june}/files/report.html")[0] == 403
        )  # it may name others
        assert api("POST", f"{june}/accept", json={"note": "Long in use."})["state"] == "accepted"


def test_its_program_runs(server, tmp_path):
    command = [sys.executable, RELEASE / "program.py", DATASET, MODEL, server.address, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_every_field_of_its_report_is_still_written(demo):
    before = json.loads((RELEASE / "report/report.json").read_text())
    now = json.loads((demo[1] / "report.json").read_text())
    for part in (lambda report: report, lambda report: report["dataset"], lambda report: report["policy"]):
        assert part(now).keys() >= part(before).keys()
    for name in before["checks"].keys() - {"performance", "attention"}:  # those describe its model
        assert now["checks"][name].keys() >= before["checks"][name].keys()
        assert now["checks"][name]["metrics"].keys() >= before["checks"][name]["metrics"].keys()
    columns = list(read_rows(RELEASE / "report/images.csv")[0])
    assert list(read_rows(demo[1] / "images.csv")[0])[: len(columns)] == columns
