"""S3 as the source of datasets and as the store; and expiring a store's data."""

import shutil
from datetime import timedelta

import pytest

import hilum
from hilum.app import expiry
from hilum.app.jobs.records import Jobs, now
from hilum.app.options.building import build_job
from hilum.app.options.locations import ServerLocator
from hilum.app.uploads import receive
from hilum.engine.opening import open_store

from builders import audit, dicom, film, put, run
from servers import free_port


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    root = tmp_path_factory.mktemp("awkward")
    inner = shutil.make_archive(root / "inner", "zip", put(root / "inner", {"z1.png": 7, "z2.png": 8}))
    files = {
        "sick/a b+c%20#?.png": 1,
        "sick/ünï.png": 2,
        "sick/IM0001": dicom(film(3)),
        "sick/empty.png": b"",
        "sick/more.zip": open(inner, "rb").read(),  # noqa: SIM115
        "well/1.png": 4,
        "well/copy.png": 4,
        "masks/1.png": (film(4) < 90).astype("uint8") * 255,
        ".git/config": "x",
        "hilum.yaml": "class_map: {sick: ill}",
    }
    return put(root / "set", files)


def test_a_prefix_or_a_zip_in_a_bucket_reads_as_the_folder_does(awkward, minio, bucket, tmp_path):
    archive = shutil.make_archive(tmp_path / "set", "zip", awkward)
    minio.put(f"{bucket}/set.zip", open(archive, "rb").read())  # noqa: SIM115
    minio.put(f"{bucket}/data/set/unused/", b"")
    minio.put(f"{bucket}/data/set-2/other.png", b"not of this dataset")
    for there, here in ((minio.copy(awkward, f"{bucket}/data/set") + "/", awkward), (f"{bucket}/set.zip", archive)):
        found = audit(there, checks="duplicates")
        assert found == audit(here, checks="duplicates")
        assert found[0].dataset.classes == {"ill": 5, "well": 2}


def test_a_store_in_a_bucket_gives_the_same_report(awkward, bucket, monkeypatch):
    expected = audit(awkward, checks="duplicates,segmentation")
    for scratch in (0, 512):
        monkeypatch.setenv("HILUM_STORE", f"{bucket}/store-{scratch}")
        monkeypatch.setenv("HILUM_SCRATCH_MEGABYTES", str(scratch))
        assert (
            audit(awkward, checks="duplicates,segmentation")
            == expected
            == audit(awkward, checks="duplicates,segmentation")
        )


@pytest.mark.parametrize(
    ("settings", "location", "message"),
    [
        ({}, "{bucket}/nothing", "does not exist"),
        ({}, "s3://no-such-bucket/x", "the bucket no-such-bucket does not exist"),
        ({"HILUM_S3_SECRET_KEY": "wrong"}, "{bucket}/x", "S3 refuses a request"),
        ({"HILUM_S3_ENDPOINT": ""}, "{bucket}/x", "needs HILUM_S3_ENDPOINT"),
        ({"HILUM_S3_ENDPOINT": f"http://127.0.0.1:{free_port()}"}, "{bucket}/x", "does not answer"),
    ],
)
def test_trouble_with_s3_is_named(settings, location, message, bucket, monkeypatch):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(hilum.HilumError, match=message):
        audit(location.format(bucket=bucket))


@pytest.mark.parametrize("in_bucket", [False, True])
def test_expiry_takes_only_what_is_old_and_unused(in_bucket, request, tmp_path, monkeypatch):
    store = open_store(f"{request.getfixturevalue('bucket')}/store" if in_bucket else str(tmp_path / "store"))
    jobs, job = Jobs(store), build_job("audit", [put(tmp_path / "d", {"1.png": 1})], {})
    used, _ = (receive(store, [("a.png", b"x")], 10).removeprefix("upload://") for _ in range(2))
    waiting = job.model_copy(update={"datasets": (job.datasets[0].model_copy(update={"location": f"uploads/{used}"}),)})
    jobs.create("waiting", "", waiting)
    jobs.cancel(jobs.create("ended", "", job).id)
    for key in ("models/m/model.json", "cache/blobs/x"):
        store.put(key, b"{}")

    def expire(days, *, cache=False, dry_run=False):
        return dict(expiry.expire(store, days, cache=cache, fingerprints=True, dry_run=dry_run))

    assert expire(1) == {}
    monkeypatch.setattr(expiry, "now", lambda: now() + timedelta(days=2))
    assert expire(1, dry_run=True) == expire(1) == {"job": 1, "upload": 1}
    assert (jobs.ids(), store.names("uploads")) == (["waiting"], [used])
    with pytest.raises(hilum.InputError, match="in use by 1 unfinished job"):
        expire(None, cache=True)
    jobs.cancel("waiting")
    expire(None, cache=True)
    assert (store.names("cache"), store.names("models")) == ([], ["m"])


def test_expire_needs_to_be_told_what(store):
    assert run("expire").returncode == 2


def test_no_location_reaches_a_store_that_shares_its_bucket(bucket):
    locator = ServerLocator(open_store(f"{bucket}/hilum/store"), [bucket])
    assert locator.dataset("labels.csv", f"{bucket}/data") == f"{bucket}/data/labels.csv"
    for location, base in (
        (bucket, ""),
        (f"{bucket}/hilum/store/audits", ""),
        (f"{bucket}/labels.csv", ""),
        ("store/x", f"{bucket}/hilum"),
    ):
        with pytest.raises(hilum.InputError, match="reads only uploads"):
            locator.dataset(location, base)
