"""Makes a release's fixture with that release's own code, from drawn images.

    PYTHONPATH=RELEASE/services:tests/support python tests/releases/freeze.py tests/releases/N

It works in /srv/hilum, since a job's record holds the paths that it was given.
"""

import os
import shutil
import sys
from pathlib import Path

import cv2

import hilum
from hilum.cli.demo import draw_dataset

from builders import put, run
from servers import HilumServer, WebhookReceiver, until

ROOT = Path("/srv/hilum")
SIDE = 96
TINY = {"arch": "test_resnet", "from_scratch": True, "size": 64, "epochs": 3}


def draw(folder):
    draw_dataset(folder, patients=48)
    for path in sorted((folder / "images").iterdir())[:-1]:  # the last one is cut short on purpose
        small = cv2.resize(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        cv2.imwrite(str(path), small)
    put(folder, {"hilum.yaml": "version: 1\nlabel_column: label\npolicy:\n  leaked_fail: 0.01\n"})


def deliver(dataset, settings):
    incoming = put(ROOT / "incoming", {"north/hilum.yaml": "checks: [duplicates]", "north/june/READY": ""})
    put(incoming, {"north/empty/READY": ""})
    for number in range(12, 24):
        film = (dataset / f"images/{number:04d}.png").read_bytes()
        put(incoming, {f"north/june/{'pneumonia' if number % 2 else 'normal'}/{number}.png": film})
    with WebhookReceiver() as hook, HilumServer(ROOT, ["watch", incoming], settings | hook.settings) as watcher:
        until(lambda: hook.accepted("june") and hook.accepted("empty"), "both deliveries", 600)
        until(lambda: not watcher.metric("hilum_webhooks_waiting"), "the records of the calls")
    return next(body for _, body in hook.calls if b'"june"' in body)


def serve(dataset, settings):
    with HilumServer(ROOT, ["serve"], settings) as server, hilum.Client(f"127.0.0.1:{server.port}") as client:
        upload = client.upload(dataset)
        client.wait(client.submit("train", upload, job_id="tiny", **TINY))
        for job_id in ("finished", "waiting"):
            client.wait(client.submit("audit", upload, job_id=job_id, checks=["leakage"]))
    # As a job is left when its server stops before it has run.
    (ROOT / "store/audits/waiting/outcome.json").unlink()
    shutil.rmtree(ROOT / "store/audits/waiting/files")
    put(ROOT, {"store/pending/waiting": ""})


def main(fixture):
    dataset, store = ROOT / "dataset", ROOT / "store"
    ROOT.mkdir()
    os.environ["HILUM_STORE"] = str(store)
    settings = {"HILUM_STORE": store, "HILUM_SCAN_SECONDS": 0.2}
    draw(dataset)
    put(fixture, {"webhook.json": deliver(dataset, settings)})
    serve(dataset, settings)
    audit = run("audit", dataset, "--model", "model://tiny", "--heatmap-budget", 100, "--out", fixture / "report")
    assert audit.returncode == 1, audit.stderr
    shutil.rmtree(store / "cache")
    for folder in (dataset, store):
        shutil.copytree(folder, fixture / folder.name)
    shutil.rmtree(ROOT)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
