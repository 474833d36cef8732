import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilum.checks.shortcuts.location import SCATTERED, locate
from hilum.domain.shard import LOCAL_MEASURES
from hilum.imaging.filters import blur
from hilum.imaging.lettering import boxes_around
from hilum.imaging.phantom import draw_film
from hilum.imaging.regions import never_lung
from hilum.ingestion.marks import find_marks
from hilum.stats.design import Design

from builders import audit, ct_slice, film, put, write_rows

SPINE, ABDOMEN, LUNG = (128, 80), (128, 222), (78, 120)
LUNGS = draw_film(np.random.default_rng(0)).lungs


def stamped(image, at, level=255, opacity=1.0):
    ink = cv2.putText(np.zeros_like(image), "P", (at[0] - 4, at[1] + 5), cv2.FONT_HERSHEY_SIMPLEX, 0.45, 255, 1)
    return np.rint(image + opacity * ink / 255 * (level - image.astype(float))).astype(np.uint8)


def assert_marked_only_at(marks, at):
    assert marks.any()
    assert np.abs((np.argwhere(marks)[:, ::-1] + 0.5) * 8 - at).max() <= 16


@pytest.mark.parametrize("at", [SPINE, ABDOMEN, LUNG])
@pytest.mark.parametrize(("level", "opacity"), [(255, 1), (0, 1), (255, 0.6)])
def test_a_light_dark_or_faint_letter_is_found_where_it_lies(at, level, opacity):
    """The faint one is 30 grey levels above this film's spine. Below that, marks are often missed."""
    assert_marked_only_at(find_marks(stamped(film(3), at, level, opacity)), at)


def test_a_letter_that_shrinking_would_erase_is_found_on_a_large_film():
    large = cv2.resize(film(2), (1024, 1200), interpolation=cv2.INTER_CUBIC)
    assert_marked_only_at(find_marks(stamped(large, (312, 562))), LUNG)


def test_disease_is_no_mark():
    rng = np.random.default_rng(0)
    miliary = film(0) + 200 * LUNGS * blur(rng.random(LUNGS.shape) < 0.02, 0.8)
    emphysema = film(0) * (1 - 0.4 * LUNGS)
    images = [cv2.convertScaleAbs(miliary), cv2.convertScaleAbs(emphysema)]
    images += [draw(seed, diseased=True) for draw in (film, ct_slice) for seed in range(10)]
    assert [number for number, image in enumerate(images) if find_marks(image).any()] == []


@given(st.integers(1, 1500), st.integers(1, 1500), st.sampled_from([0, 128, 255]))
def test_a_blank_picture_of_any_shape_has_no_mark(rows, columns, level):
    assert np.array_equal(find_marks(np.full((rows, columns), level, np.uint8)), np.zeros((32, 32), bool))


def test_touching_cells_share_a_box():
    cells = np.zeros((32, 32), bool)
    cells[2, 3:5] = cells[20, 20] = True
    assert boxes_around(cells) == [(24, 16, 16, 8), (160, 160, 8, 8)]


def located(places, modality="cxr"):
    """Each case has a mark near one of the places."""
    rng, positive = np.random.default_rng(0), np.arange(400) % 2 == 1
    stamps = np.zeros((400, 32, 32), bool)
    for image in np.flatnonzero(positive):
        x, y = (rng.choice(places) + rng.integers(-10, 11, 2)) // 8
        stamps[image, y, x] = True
    design = Design.build(positive, np.ones(400), np.arange(400), np.arange(400), 0, per_patient=False)
    outside = {"stamps": stamps, "local": np.zeros((400, len(LOCAL_MEASURES), 16, 16))}
    return locate(outside, design, never_lung(LUNGS[None]), LUNGS.astype(np.float32), modality)


@pytest.mark.parametrize(
    ("at", "modality", "place"),
    [
        (SPINE, "cxr", "over the spine"),
        (SPINE, "ct", "between the lungs"),
        (ABDOMEN, "cxr", "over the upper abdomen"),
        (LUNG, "cxr", "over the lung on the left of the picture"),
        ((20, 20), "cxr", "at the top left"),
    ],
)
def test_a_marks_place_is_named_and_the_map_peaks_there(at, modality, place):
    location = located([at], modality)
    assert location.place == place
    assert location.centre == pytest.approx(np.array(at) / 256, abs=0.05)
    assert np.unravel_index(location.aucs.argmax(), (16, 16))[::-1] == pytest.approx(np.array(at) / 16, abs=1.5)


@pytest.mark.parametrize(
    "places",
    [
        [(40, 40), (216, 40), (40, 216), (216, 216)],
        [LUNG, LUNG, LUNG, (78, 70), (70, 165), (178, 70), (178, 115), (186, 160)],
    ],
)
def test_marks_in_several_places_have_no_hotspot(places):
    location = located(places)
    assert (location.place, location.centre, location.mark) == (SCATTERED, None, None)


@pytest.mark.parametrize(
    ("at", "extent", "words"), [(SPINE, "background", "over the spine"), (LUNG, "over the lungs", "over the lung on")]
)
def test_a_stamp_within_the_chest_fails_and_the_advice_knows_if_cropping_leaves_it(
    tmp_path, weights, at, extent, words
):
    rng = np.random.default_rng(0)
    files = {f"normal/{number}.png": number for number in range(25)}
    files |= {f"sick/{n}.png": stamped(film(n), (at + rng.integers(-4, 5, 2)).tolist()) for n in range(25, 50)}
    shortcuts = audit(put(tmp_path, files), checks="shortcuts")[0].checks["shortcuts"]
    metrics = shortcuts.metrics
    assert (shortcuts.status, metrics["mark"], metrics["extent"]) == ("fail", True, extent)
    assert (metrics["hotspot_x"], metrics["hotspot_y"]) == pytest.approx(np.array(at) / 256, abs=0.06)
    assert shortcuts.summary.startswith(f"A small mark {words}")
    assert ("cropping to the lungs would not remove it" in shortcuts.advice[1]) == (at == LUNG)


@pytest.mark.parametrize(
    ("other", "status", "words"),
    [
        ("Rare", "not_assessed", "too few images to tell whether there is a shortcut for Rare. It is ruled out only"),
        ("Hernia", "pass", "Not tested, as a sign outside the lungs is expected: Hernia."),
    ],
)
def test_a_pass_for_one_finding_is_no_pass_for_another(tmp_path, weights, other, status, words):
    put(tmp_path, {f"{number}.png": number for number in range(50)})
    labels = [f"Mass|{other}", *["No Finding", "Mass"] * 24, "No Finding"]
    write_rows(tmp_path / "labels.csv", [{"path": f"{n}.png", "label": label} for n, label in enumerate(labels)])
    shortcuts = audit(tmp_path, checks="shortcuts", policy={"shortcut_pass": 0.99})[0].checks["shortcuts"]
    assert {each["finding"]: each["status"] for each in shortcuts.findings} == {"Mass": "pass", other: "not_assessed"}
    assert shortcuts.status == status
    assert words in shortcuts.summary
