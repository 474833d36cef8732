import shutil

import cv2
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hilum
from hilum.engine.local import LocalSteps
from hilum.engine.opening import open_store
from hilum.engine.shards import write_shard
from hilum.engine.workspace import Workspace
from hilum.imaging.phantom import cloud
from hilum.ingestion import copies, pixel_cosines
from hilum.ingestion.duplicates import shortlist
from hilum.stats.grouping import components, partition, seeded_ranks
from hilum.stats.valley import EDGES, valley_threshold

from builders import as_bytes, audit, column, ct_slice, dicom_dataset, encoded, film, hounsfield, put


def jpeg(image, quality=50):
    return encoded(image, ".jpg", cv2.IMWRITE_JPEG_QUALITY, quality)


EDITS = {
    "identical pixels": lambda image: encoded(image, ".bmp"),
    "re-encoded": jpeg,
    "resized": lambda image: cv2.resize(image, (400, 360)),
    "changed in tone": lambda image: (255 * (image / 255) ** 0.6).astype(np.uint8),
    "cropped or padded": lambda image: image[20:-9, 6:-22],
    "tilted": lambda image: cv2.warpAffine(image, cv2.getRotationMatrix2D((128, 128), 6, 1), (256, 256)),
    "mirrored": lambda image: image[:, ::-1],
    "turned": np.rot90,
    "inverted": lambda image: 255 - image,
    "marked differently": lambda image: cv2.arrowedLine(image.copy(), (30, 150), (80, 120), 255, 2),
    "mirrored, inverted and cropped or padded": lambda image: jpeg(np.pad(255 - image[:, ::-1], 25), 80),
}


def test_each_edit_is_found_and_named_and_strangers_stay_apart(tmp_path):
    originals = {f"{number}.png": number for number in range(40)}
    edited = {f"copy{number}.png": edit(film(number)) for number, edit in enumerate(EDITS.values())}
    report, rows = audit(put(tmp_path, originals | edited), checks="duplicates")
    groups, finding = column(rows, "duplicate_group"), report.checks["duplicates"]
    assert finding.metrics["removable"] == finding.metrics["groups"] == len(EDITS)
    captions = [strip.caption for strip in finding.evidence[0].strips]
    for number, name in enumerate(EDITS):
        assert groups[f"{number}.png"] == groups[f"copy{number}.png"] != ""
        assert f"Group {groups[f'{number}.png']}, 2 images: {name}." in captions


def test_the_upright_lossless_labelled_copy_is_kept(tmp_path):
    files = {
        "best.png": 0,
        "lossy.jpg": jpeg(film()),
        "turned.png": cv2.resize(np.rot90(film()), (512, 512)),
        "negative.png": 255 - film(),
    }
    _, rows = audit(put(tmp_path, files | {f"{n}.png": n for n in range(1, 9)}), checks="duplicates")
    assert [name for name in files if rows[name]["keep"] == "true"] == ["best.png"]


def test_a_follow_up_film_is_no_copy(tmp_path):
    rng, grid = np.random.default_rng(0), np.mgrid[:256, :256].astype(np.float32)
    moved = cv2.remap(
        film(),
        grid[1] + 2 * cloud(rng, 7),
        grid[0] + 2 * cloud(rng, 7),
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REPLICATE,
    )
    report, _ = audit(put(tmp_path, {"a.png": 0, "b.png": moved}), checks="duplicates")
    assert report.checks["duplicates"].metrics["removable"] == 0


def test_thin_slices_of_one_series_are_no_copies_but_a_second_export_is(tmp_path):
    def scan(image, height, series):
        return as_bytes(
            dicom_dataset(hounsfield(image), bits=16, Modality="CT", SeriesInstanceUID=series, SliceLocation=height)
        )

    neighbour = cv2.addWeighted(ct_slice(0), 0.97, ct_slice(1), 0.03, 0)
    put(
        tmp_path,
        {
            "a": scan(ct_slice(0), 1, "1.2"),
            "b": scan(neighbour, 2, "1.2"),
            "c": scan(ct_slice(2), 3, "1.2"),
            "d.jpg": jpeg(ct_slice(2), 80),
        },
    )
    assert column(audit(tmp_path, checks="duplicates")[1], "duplicate_group") == {
        "a": "",
        "b": "",
        "c": "1",
        "d.jpg": "1",
    }


def test_many_near_copies_are_one_group(tmp_path):
    rng = np.random.default_rng(0)
    versions = [film(), film()[10:-10, 12:-6], 255 - film()]
    files = {
        f"{n}.png": cv2.convertScaleAbs(versions[n % 3] + rng.normal(0, 1, versions[n % 3].shape)) for n in range(60)
    }
    metrics = audit(put(tmp_path, files), checks="duplicates")[0].checks["duplicates"].metrics
    assert (metrics["groups"], metrics["removable"]) == (1, 59)


def test_conflicts_and_leaks_are_counted_and_cleaning_removes_them(tmp_path):
    table = """path,label,patient,split
        0.png,sick,a,train\n0b.png,normal,b,train\n1.png,sick,c,train\n1b.png,sick,c,test\n2.png,normal,d,train\n3.png,normal,d,test"""
    dataset = put(
        tmp_path / "set",
        {f"{n}.png": n for n in range(4)} | {"0b.png": jpeg(film(0)), "1b.png": film(1)[:, ::-1], "labels.csv": table},
    )
    other = put(tmp_path / "other", {"x.png": film(3)[8:-8], "y.png": 9})
    report = hilum.audit(dataset, out=tmp_path / "out", against=other, checks="leakage")
    duplicates = report.checks["duplicates"].metrics
    assert (duplicates["label_conflicts"], duplicates["patient_conflicts"], report.verdict) == (1, 1, "fail")
    assert report.checks["leakage"].metrics == {
        "images_across_splits": 2,
        "patients_across_splits": 2,
        "images_in_other_datasets": 1,
    }

    cleaned, rows = audit(dataset, labels=tmp_path / "out/images.csv", cleaned=True, against=other, checks="leakage")
    assert (
        cleaned.dataset.usable,
        cleaned.checks["duplicates"].metrics["removable"],
        cleaned.checks["leakage"].status,
    ) == (3, 0, "pass")
    assert float(rows["0.png"]["weight"]) == 0


def test_leakage_says_what_it_could_not_assess(tmp_path):
    leakage = audit(put(tmp_path, {"train/a.png": 0, "test/b.png": 1}), checks="leakage")[0].checks["leakage"]
    assert leakage.metrics == {
        "images_across_splits": 0,
        "patients_across_splits": None,
        "images_in_other_datasets": None,
    }
    assert "patient leakage was not assessed" in leakage.summary
    assert "--patient-pattern" in leakage.notes[0]


def test_the_nearest_are_those_of_all_pairs_however_they_are_searched(monkeypatch):
    vectors = np.random.default_rng(0).normal(0, 0.1, (500, 128)).astype(np.float16)
    products = vectors[:50].astype(float) @ vectors.astype(float).T
    monkeypatch.setattr(shortlist, "_AT_ONCE", 71)
    found, likeness = shortlist.exactly(shortlist.nearest(vectors, vectors[:50], 11), vectors, vectors[:50])
    assert found.tolist() == np.argsort(-products)[:, :11].tolist()
    assert likeness.tolist() == np.take_along_axis(products, found, 1).astype(np.float32).tolist()


def test_the_groups_do_not_depend_on_how_the_search_is_cut(tmp_path, store, monkeypatch):
    """The crowd hides the crop at first, so it takes a second round."""
    rng = np.random.default_rng(0)
    crowd = {f"c{n}.png": cv2.convertScaleAbs(film() + rng.normal(0, 1, film().shape)) for n in range(20)}
    put(tmp_path, crowd | {f"{n}.png": n for n in range(1, 25)} | {"crop.png": film()[20:-9, 6:-22]})
    _, whole = audit(tmp_path, checks="duplicates")
    shutil.rmtree(store / "cache/steps")
    monkeypatch.setattr(copies, "QUERIES_PER_STEP", 7)
    monkeypatch.setattr(copies, "KEPT_NEIGHBOURS", 11)
    assert audit(tmp_path, checks="duplicates")[1] == whole
    assert sum(bool(row["duplicate_group"]) for row in whole.values()) == 21


def test_pixel_cosines_equal_those_of_all_pairs_as_images_come_and_go(store, monkeypatch):
    rng = np.random.default_rng(0)
    noisy = [cv2.convertScaleAbs(film(n % 7) + rng.normal(0, n, (256, 256))) for n in range(1, 16)]
    pictures = np.stack([film(n) for n in range(50)] + noisy)
    monkeypatch.setattr(pixel_cosines, "PICTURES_PER_STEP", 16)
    summarised, summarise = [], pixel_cosines.summarise
    monkeypatch.setattr(pixel_cosines, "summarise", lambda part: summarised.append(len(part)) or summarise(part))
    workspace = Workspace(open_store(str(store)))
    steps = LocalSteps(lambda task: task.run(workspace), 1)
    addresses = write_shard(workspace.store, [picture.tobytes() for picture in pictures])
    everything = pl.DataFrame({"pixel_digest": [f"{n:02}" for n in range(65)], "picture": addresses})

    def compare(chosen):
        summarised.clear()
        table = workspace.put_table(everything[chosen].with_row_index("row"))
        found = steps.complete(pixel_cosines.compare_pixels(steps, table))
        units = pictures[chosen].reshape(len(chosen), -1).astype(float)
        units /= np.linalg.norm(units, axis=1, keepdims=True)
        cosines = units @ units.T - 2 * np.eye(len(units))
        assert list(found.histogram) == np.histogram(cosines.max(1).clip(max=1), EDGES)[0].tolist()
        groups = components(len(chosen), np.argwhere(cosines >= found.threshold))
        assert workspace.table(found.groups)["pixel_group"].to_list() == groups.tolist()
        return sum(summarised)

    assert compare(list(range(53))) == 53
    assert compare(list(range(65))) == 12
    assert compare([*range(3, 50), *range(54, 65), 9]) < 30


def test_pixel_cosines_hold_when_a_film_comes_again_at_another_size(tmp_path, store):
    rng = np.random.default_rng(0)
    noisy = {f"n{n}.png": cv2.convertScaleAbs(film(n) + rng.normal(0, 1, (256, 256))) for n in range(3)}
    larger = cv2.resize(film(21), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    for added in ({f"{n}.png": n for n in range(12)} | noisy, {"x.png": 21}, {"y.png": larger}):
        grown, _ = audit(put(tmp_path, added), checks="duplicates")
    shutil.rmtree(store / "cache")
    fresh, _ = audit(tmp_path, checks="duplicates")
    assert grown.checks["duplicates"].metrics == fresh.checks["duplicates"].metrics
    assert fresh.checks["duplicates"].metrics["pixel_cosine_removable"] == 4


@pytest.mark.parametrize(
    ("right_end", "threshold"),
    [
        ([300, 200, 80, 20, 4, 90], 0.998),
        ([300, 100, 10, 0, 0, 0], 0.997),
        ([0, 0, 0, 0, 0, 900], 0.999),
        ([5, 9, 20, 80, 300, 900], 0.999),
    ],
)
def test_the_valley_rule_copes_with_no_copies_and_with_all(right_end, threshold):
    assert valley_threshold(np.array([0] * 44 + right_end)) == threshold


@given(
    st.lists(st.tuples(st.integers(0, 150), st.integers(0, 2)), min_size=1, max_size=300),
    st.integers(0, 9),
    st.randoms(),
)
def test_a_split_keeps_groups_whole_and_ignores_order(items, seed, random):
    groups, classes = np.array(items).T
    ranks, strata, shares = seeded_ranks(map(str, range(len(items))), seed), np.eye(3)[classes], [0.7, 0.1, 0.2]
    parts = partition(groups, strata, ranks, shares)
    assert all(len(set(parts[groups == group])) == 1 for group in set(groups))
    order = np.array(random.sample(range(len(items)), len(items)))
    assert (partition(groups[order], strata[order], ranks[order], shares) == parts[order]).all()


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(0, 2)), min_size=30, max_size=200), st.integers(0, 9))
def test_a_split_is_stratified_to_within_a_group(patients, seed):
    sizes, labels = np.array(patients).T
    groups, classes = np.repeat(np.arange(len(sizes)), sizes), np.repeat(labels, sizes)
    parts = partition(groups, np.eye(3)[classes], seeded_ranks(map(str, groups), seed), [0.7, 0.1, 0.2])
    for label in set(classes):
        assert (
            np.abs(
                np.bincount(parts[classes == label], minlength=3) - np.array([0.7, 0.1, 0.2]) * (classes == label).sum()
            ).max()
            <= 4
        )
