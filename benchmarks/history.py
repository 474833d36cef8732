"""A long history against a short one: python benchmarks/history.py IMAGES FOLDER SIZE [PER_COLLECTION]... [s3]

IMAGES is a folder of at least SIZE + 500 distinct images, as scale.py draws them. The first 500 are the delivery. The
short history has the next 500, and the long one the next SIZE, in collections of PER_COLLECTION (500, unless it is
given). The stores are filled once and kept in FOLDER, at about 30 KB an image. Every run has a fresh process and an
empty cache. With `s3`, the stores are copied to a MinIO on this machine, and read there: directly,
and then with 10 ms added to each request.
"""

import os
import shutil
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import cv2
from common import timed, timed_process

import hilum
from hilum.domain.specs import Dataset
from hilum.engine.local import LocalSteps, one_core_each
from hilum.engine.opening import open_store
from hilum.engine.workspace import Workspace
from hilum.ingestion.collections import collection_names
from hilum.ingestion.remembering import remember
from hilum.ingestion.steps import ingest_unlabelled

from relay import Relay
from servers import HilumServer, MinioServer

DELIVERY = 500
PLANTED = 10
"""Images of the delivery that are crops of remembered ones."""
ROUNDS = 3
DELAY = 0.01
AUDIT = """
import sys, hilum
hilum.audit(sys.argv[1], out=sys.argv[2], collections="*", history=sys.argv[3:])
"""


def copy(files, folder):
    folder.mkdir(parents=True)
    for number, path in enumerate(files):
        shutil.copyfile(path, folder / f"{number}{path.suffix}")


def fill(folder, files, stores):
    """`stores` has each one's images to a collection. The files are read once for all of them."""
    stores = {store: size for store, size in stores.items() if not store.exists()}
    if not stores:
        return
    with tempfile.TemporaryDirectory(dir=folder) as scratch, one_core_each():
        copy(files, Path(scratch, "images"))
        workspace = Workspace(open_store(f"{scratch}/store"))
        steps = LocalSteps(lambda task: task.run(workspace), workspace.settings.workers)
        dataset = Dataset(name="history", location=f"{scratch}/images")
        rows = steps.complete(ingest_unlabelled(steps, (dataset,))).usable_rows
        for store, size in stores.items():
            for number, part in enumerate(rows.parts(size)):
                steps.complete(remember(steps, f"site/{number:04}", part))
            Path(scratch, "filled").mkdir()
            Path(scratch, "store/fingerprints").rename(Path(scratch, "filled/fingerprints"))
            Path(scratch, "filled").rename(store)


def crop(path):
    return cv2.imencode(".jpg", cv2.imread(str(path), 0)[10:-6, 8:-4])[1].tobytes()


def write_delivery(folder, new, remembered):
    for label in (0, 1):
        (folder / str(label)).mkdir(parents=True)
    contents = [*map(crop, remembered[:PLANTED]), *(path.read_bytes() for path in new[PLANTED:])]
    for number, content in enumerate(contents):
        (folder / f"{number % 2}/{number}.jpg").write_bytes(content)


def empty_the_cache(store):
    open_store(str(store)).delete_folder("cache")


def deliver(delivery, store):
    """The default audit, with `drift` against the last ten collections, as a site's delivery gets it."""
    empty_the_cache(store)
    latest = collection_names(open_store(str(store)))[-10:]
    with tempfile.TemporaryDirectory() as out:
        seconds, megabytes = timed_process(sys.executable, "-c", AUDIT, delivery, out, *latest, HILUM_STORE=store)
        report = hilum.Report.model_validate_json(Path(out, "report.json").read_text())
    found = report.checks["leakage"].metrics["images_in_other_datasets"]
    print(f"  {Path(store).name}: {seconds:.1f} s, {megabytes:.0f} MB, {found} of {PLANTED} copies found", flush=True)
    return {"delivery": seconds}


def find_copy(new, remembered, settings, store):
    """A fresh server's first call for each kind of image, and its later ones. Each call has another image."""
    seconds = {}
    for kind, images in (("a new image", map(Path.read_bytes, new[-9:])), ("a copy", map(crop, remembered[:9]))):
        empty_the_cache(store)
        with (
            tempfile.TemporaryDirectory() as logs,
            HilumServer(Path(logs), ["serve"], settings | {"HILUM_STORE": store}) as server,
        ):
            client = hilum.Client(server.address)
            times, answers = zip(*(timed(partial(client.find_copy, image)) for image in images), strict=True)
        print(
            f"  {Path(store).name}, {kind}: {sum(answer.seen for answer in answers)} of {len(answers)} seen", flush=True
        )
        seconds[f"first FindCopy of {kind}"] = times[0]
        seconds[f"later FindCopy of {kind}"] = statistics.median(times[1:])
    return seconds


def compare(seconds_of, short, longs, rounds):
    """The sides take turns, and each one's best counts."""
    runs = [{store: seconds_of(store) for store in (short, *longs)} for _ in range(rounds)]
    for work in runs[0][short]:
        best = {store: min(run[store][work] for run in runs) for store in runs[0]}
        for store in longs:
            ratio = best[store] / best[short]
            print(
                f"{work}, {Path(store).name}: {best[store]:.3f} s against {best[short]:.3f} s: {ratio:.2f}", flush=True
            )


def measure(new, remembered, short, longs, settings):
    compare(partial(find_copy, new, remembered, settings), short, longs, ROUNDS)
    with tempfile.TemporaryDirectory() as delivery:
        write_delivery(Path(delivery), new, remembered)
        compare(partial(deliver, delivery), short, longs, ROUNDS - 1)


def measure_on_s3(new, remembered, stores):
    with tempfile.TemporaryDirectory() as folder, MinioServer(Path(folder)) as minio:
        os.environ.update(minio.settings)
        minio.client.make_bucket("stores")
        for store in stores:
            empty_the_cache(store)
        short, *longs = (minio.copy(store, f"s3://stores/{store.name}") for store in stores)
        measure(new, remembered, short, longs, minio.settings)
        print(f"With {DELAY * 1000:.0f} ms added to each request:", flush=True)
        with Relay(minio, DELAY) as relay:
            settings = minio.settings | {"HILUM_S3_ENDPOINT": f"http://{relay.address}"}
            os.environ.update(settings)
            measure(new, remembered, short, longs, settings)


def main(images, folder, size, *words):
    per_collection = [word for word in words if word != "s3"]
    files, folder, size = sorted(Path(images).rglob("*.jpg")), Path(folder), int(size)
    new, remembered = files[:DELIVERY], files[DELIVERY : DELIVERY + size]
    if len(remembered) < size:
        raise SystemExit(f"{images} has too few images for a history of {size}")
    folder.mkdir(parents=True, exist_ok=True)
    short = folder / "short"
    longs = {folder / f"{size}-by-{each}": int(each) for each in per_collection or [DELIVERY]}
    fill(folder, remembered[:DELIVERY], {short: DELIVERY})
    fill(folder, remembered, longs)
    if "s3" in words:
        measure_on_s3(new, remembered, [short, *longs])
    else:
        measure(new, remembered, short, longs, {})


if __name__ == "__main__":
    main(*sys.argv[1:])
