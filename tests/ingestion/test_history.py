"""Remembered images are searched through an index, which never changes what is found."""

import shutil

import cv2
import numpy as np
import pytest

from hilum.domain.catalogue import ANOTHER_SOURCE
from hilum.domain.errors import UnreadableRecordError
from hilum.domain.specs import AuditSpec, Dataset, Delivered, Job
from hilum.engine import read_ahead
from hilum.engine.local import LocalSteps
from hilum.engine.opening import open_store
from hilum.engine.steps import Task
from hilum.engine.workspace import Workspace
from hilum.ingestion import collection_index, collections, history, recall, remembering
from hilum.ingestion.collections import Acceptance, folder_of, forget, keep_accepted_images, note_acceptance
from hilum.ingestion.measures import Fingerprint
from hilum.orchestrator.images import deduplicate

from builders import encoded, film, put

NEW = {"same.bmp": encoded(film(3), ".bmp"), "crop.png": film(28)[20:-9, 6:-22], "stranger.png": 99}
FOUND = {"same.bmp": "3.png", "crop.png": "28.png", "stranger.png": None}


class Site:
    """A store whose collections have parts of 4 images, and sections of 2 parts."""

    def __init__(self, folder):
        self.folder = folder
        self.store = open_store(str(folder / "store"))

    def ingest(self, files, against=(), **job):
        dataset = put(self.folder / f"set-{len(list(self.folder.iterdir()))}", files)
        workspace = Workspace(self.store)
        steps = LocalSteps(lambda task: task.run(workspace), 1)
        job = Job(datasets=(Dataset(name="set", location=str(dataset)),), options=AuditSpec(collections=against), **job)
        return workspace.table(steps.complete(deduplicate(steps, job)).table)

    def find(self, files=NEW, what="elsewhere_path", **job):
        self.store.delete_folder("cache")
        return dict(self.ingest(files, ("*",), **job).select("path", what).rows())

    def files(self, pattern, name="north/june"):
        return sorted((self.folder / "store" / folder_of(name)).glob(pattern))


@pytest.fixture(scope="module", autouse=True)
def small_parts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(remembering, "IMAGES_PER_SHARD", 4)
        for module in (remembering, collection_index):
            patch.setattr(module, "PARTS_PER_SECTION", 2)
        patch.setattr(recall, "_SEARCHED_AT_ONCE", 10)
        yield


@pytest.fixture(scope="module")
def filled(tmp_path_factory, small_parts):
    site = Site(tmp_path_factory.mktemp("filled"))
    site.ingest({f"{n}.png": n for n in range(30)}, remember_as="north/june")
    return site.folder


@pytest.fixture
def site(filled, tmp_path):
    shutil.copytree(filled / "store/fingerprints", tmp_path / "store/fingerprints")
    return Site(tmp_path)


@pytest.fixture
def decoded(monkeypatch):
    """The remembered pictures that were decoded."""
    pngs, as_picture = [], collection_index.as_picture
    monkeypatch.setattr(collection_index, "as_picture", lambda png: pngs.append(png) or as_picture(png))
    return pngs


def test_only_the_pictures_of_candidates_are_read(site, decoded):
    assert site.find() == FOUND
    assert 2 <= len(decoded) < 15


def test_it_finds_what_a_search_among_the_files_does(site, filled, monkeypatch):
    monkeypatch.setattr(recall, "IMAGES_PER_STEP", 4)
    rng = np.random.default_rng(0)
    files = NEW | {f"n{n}.png": cv2.convertScaleAbs(film(n % 3 * 20) + rng.normal(0, 2, (256, 256))) for n in range(7)}
    columns = ("path", "elsewhere_path", "elsewhere_id", "elsewhere_score", "duplicate_group", "keep")
    (remembered,) = filled.glob("set-*")
    among_files = site.ingest(files, references=(Dataset(name="old", location=str(remembered)),))
    assert site.ingest(files, ("north/june",)).select(columns).rows() == among_files.select(columns).rows()


def test_a_picture_in_many_collections_hides_no_other_and_is_named_by_the_first(site):
    for number in range(12):
        site.ingest({"again.png": 28}, remember_as=f"south/{number}")
    assert site.find(what="elsewhere") == {"same.bmp": "north/june", "crop.png": "north/june", "stranger.png": None}


def test_a_search_without_candidates_still_counts_as_one(site):
    assert site.find({"stranger.png": 99}, "searched_elsewhere") == {"stranger.png": True}
    forget(site.store, "north/june")
    assert site.find({"stranger.png": 99}, "searched_elsewhere") == {"stranger.png": False}


@pytest.mark.parametrize("pattern", ["*.fingerprints", "*.rows"])
@pytest.mark.parametrize("harm", ["deleted", "zeroed", "swapped"])
def test_a_harmed_index_is_built_again_once(site, decoded, pattern, harm):
    paths = site.files(pattern)
    contents = [path.read_bytes() for path in paths]
    for path, content, other in zip(paths, contents, contents[1:] + contents[:1], strict=True):
        path.write_bytes(other if harm == "swapped" else content[:8] + bytes(len(content) - 8))
        if harm == "deleted":
            path.unlink()
    assert site.find() == FOUND
    decoded.clear()
    assert site.find() == FOUND
    assert len(decoded) < 15


def test_a_new_network_gets_an_index_in_place_of_the_old(site, monkeypatch):
    before = site.files("index-*")
    monkeypatch.setattr(Fingerprint, "made_with", lambda *_: "other weights")
    assert site.find() == FOUND
    assert len(site.files("index-*")) == len(before) == 8
    assert not set(before) & set(site.files("index-*"))


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize("harm", ["deleted", "zeroed"])
def test_a_copy_whose_picture_is_lost_is_an_error(site, harm, indexed):
    for path in site.files("*.parquet"):
        path.write_bytes(bytes(path.stat().st_size))
        if harm == "deleted":
            path.unlink()
    for path in () if indexed else site.files("index-*"):
        path.unlink()
    with pytest.raises(UnreadableRecordError, match=folder_of("north/june")):
        site.find()


def test_a_collection_that_goes_during_the_search_is_left_out_and_leaves_nothing(site, monkeypatch):
    rows = history.History.rows
    monkeypatch.setattr(history.History, "rows", lambda *args: (forget(site.store, "north/june"), rows(*args))[1])
    assert not any(site.find().values())
    assert not site.files("*")


def test_a_delivery_sees_what_was_accepted_and_no_name_of_another_site(site):
    ids = dict(site.ingest({"3.png": 3}).select("path", "image_id").rows())
    note_acceptance(site.store, "north/june", Acceptance(released=(ids["3.png"],)))
    assert site.find() == FOUND
    assert site.find(delivered=Delivered(site="north")) == FOUND | {"same.bmp": None}
    assert not any(site.find(delivered=Delivered(site="south")).values())
    assert site.find(what="elsewhere", delivered=Delivered(site="south"))["crop.png"] == ANOTHER_SOURCE

    keep_accepted_images(site.store, "north/june", "north/june/accepted")
    site.ingest({"50.png": 50}, remember_as="north/june")
    assert site.find(delivered=Delivered(site="north")) == FOUND | {"same.bmp": None}
    assert len(site.files("index-*")) == 2


def test_a_history_in_a_bucket_gives_the_same_answers_and_errors(site, minio, bucket, monkeypatch):
    monkeypatch.setattr(read_ahead, "_MOST_HELD", 3)
    for number in range(4):
        site.ingest({"other.png": 60 + number}, remember_as=f"north/{number}")
    ids = dict(site.ingest({"3.png": 3}).select("path", "image_id").rows())
    note_acceptance(site.store, "north/june", Acceptance(released=(ids["3.png"],)))
    site.files("*.fingerprints")[0].unlink()
    site.store = open_store(minio.copy(site.folder / "store", f"{bucket}/store"))

    assert site.find() == FOUND
    assert site.find(delivered=Delivered(site="north")) == FOUND | {"same.bmp": None}
    named = site.ingest({"a.png": 62, "b.png": 61}, ("north/2", "north/1"))
    assert dict(named.select("path", "elsewhere").rows()) == {"a.png": "north/2", "b.png": "north/1"}

    for part in site.files("*.parquet"):
        site.store.delete(f"{folder_of('north/june')}/{part.name}")
    with pytest.raises(UnreadableRecordError, match=folder_of("north/june")):
        site.find()


def test_parts_that_are_cleared_before_their_collection_is_finished_are_written_again(tmp_path, monkeypatch):
    site, run = Site(tmp_path), Task.run

    def after_another_job(task, workspace):
        if task.step is remembering.finish_collection:
            site.files("*.parquet")[0].unlink()
        return run(task, workspace)

    monkeypatch.setattr(Task, "run", after_another_job)
    site.ingest({f"{n}.png": n for n in range(30)}, remember_as="north/june")
    assert len(site.files("*.parquet")) == 8
    assert collections.all_collections(site.store)["north/june"].images == 30
    assert site.find() == FOUND
