import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hilum
from hilum.imaging.phantom import cloud
from hilum.ingestion.duplicates import shortlist
from hilum.ingestion.duplicates.pixel_cosine import PixelCosine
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
    copies = {f"copy{number}.png": edit(film(number)) for number, edit in enumerate(EDITS.values())}
    report, rows = audit(put(tmp_path, originals | copies), checks="duplicates")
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


def test_the_approximate_index_finds_what_the_exact_one_does(monkeypatch):
    """The copies are about as unlike as a candidate may be, so that most lie in another cell of the index."""
    rng = np.random.default_rng(0)
    vectors = np.tile(rng.normal(size=(4000, 128)), (2, 1)) + rng.normal(0, 0.75, (8000, 128))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    exact = set(map(tuple, shortlist.shortlist(vectors, np.arange(8000))[0]))
    monkeypatch.setattr(shortlist, "EXACT_SEARCH_UP_TO", 0)
    approximate = set(map(tuple, shortlist.shortlist(vectors, np.arange(8000))[0]))
    assert len(exact) > 3500
    assert approximate < exact  # it misses a few, so it is not the exact search again
    assert len(approximate) > 0.99 * len(exact)


def test_pruned_pixel_cosines_equal_those_of_all_pairs():
    rng = np.random.default_rng(0)
    pictures = np.stack(
        [film(n) for n in range(50)]
        + [cv2.convertScaleAbs(film(n % 7) + rng.normal(0, n, (256, 256))) for n in range(1, 16)]
    )
    units = pictures.reshape(len(pictures), -1) / np.linalg.norm(
        pictures.reshape(len(pictures), -1), axis=1, keepdims=True
    )
    cosines = units @ units.T - 2 * np.eye(len(units))
    histogram, threshold, groups = PixelCosine(len(pictures), lambda rows: pictures[list(rows)]).search(
        np.ones(len(pictures), int)
    )
    assert histogram.tolist() == np.histogram(cosines.max(1), EDGES)[0].tolist()
    assert groups.tolist() == components(len(pictures), np.argwhere(cosines >= threshold)).tolist()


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
