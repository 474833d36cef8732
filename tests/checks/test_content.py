import cv2
import numpy as np
import polars as pl
import pytest
import skimage.data
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

import hilum
from hilum.checks.content.headers import header_flags
from hilum.checks.content.reasons import with_reasons
from hilum.classifier.content import KINDS, RECORD
from hilum.imaging.dicom_view import OTHER_PART, body_part_notes

from builders import ct_slice, dicom, dicom_dataset, film, put, read_rows
from recipes.content import corpus

FILMS = {f"film-{seed}.png": film(seed, diseased=seed % 2 == 1) for seed in range(10)}
SLICES = {f"slice-{seed}.png": ct_slice(seed, diseased=seed % 2 == 1) for seed in range(10)}
CT = {"Modality": "CT", "SOPClassUID": uid.CTImageStorage}


@pytest.fixture
def screen(tmp_path):
    """Audits files, and answers with the finding and each file's flags."""

    def run(files, **options):
        report = hilum.audit(put(tmp_path / "in", files), out=tmp_path / "out", checks="content", **options)
        flags = {}
        for row in read_rows(tmp_path / "out/flags.csv"):
            if row["check"] == "content":
                flags.setdefault(row["path"], set()).add(f"{row['action']} {row['flag']}")
        return report.checks["content"], flags

    return run


def in_a_viewer(image):
    window = np.full((400, 640), 10, np.uint8)
    window[:36], window[:, :130] = 220, 60
    cv2.putText(window, "File  Edit  View  Tools", (140, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 0)
    for line in range(8):
        cv2.putText(window, f"Series {line}", (8, 60 + 24 * line), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 230)
    window[50:390, 210:550] = cv2.resize(image, (340, 340))
    return window


def spoilt(image):
    """By the flag that each should get."""
    return {
        "turned": np.rot90(image),
        "inverted": 255 - image,
        "cropped": image[:, :128],
        "exposure": cv2.convertScaleAbs(image, alpha=3.5),
        "too_small": cv2.resize(image, (48, 48)),
        "screenshot": in_a_viewer(image),
        "not_chest": skimage.data.chelsea(),
    }


def seen(**values):
    """One row, as the network and the headers describe it."""
    usual = {"row": 0, "width": 256, "height": 256, "notes": "", "stated_view": "", "stated_age": ""}
    return pl.DataFrame([usual | {"stated_modality": ""} | dict.fromkeys(RECORD.names, 0.0) | values])


def test_sound_films_pass_whatever_their_size_frame_or_marker(screen):
    stamped = cv2.putText(film(20).copy(), "PORT", (8, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.42, 255)
    varied = {"stamped.png": stamped, "padded.png": np.pad(film(21), ((0, 0), (70, 70)))}
    finding, flags = screen(FILMS | varied | {"wide.png": cv2.resize(film(22), (224, 170))})
    assert (finding.status, flags) == ("pass", {})
    assert (finding.metrics["flagged"], finding.metrics["dropped"]) == (0, 0)


@pytest.mark.parametrize(("sound", "image"), [(FILMS, film(30)), (SLICES, ct_slice(30))], ids=["films", "slices"])
def test_each_spoilt_image_is_dropped_for_its_true_reason(screen, sound, image):
    faulty = spoilt(image)
    finding, flags = screen(sound | {f"{name}.png": picture for name, picture in faulty.items()})
    assert flags == {f"{name}.png": {f"drop {name}"} for name in faulty}
    assert (finding.status, finding.metrics["dropped"]) == ("fail", len(faulty))


def test_a_mirrored_film_is_kept_for_review(screen, tmp_path):
    finding, flags = screen(FILMS | {"mirrored.png": film(30)[:, ::-1]})
    assert flags == {"mirrored.png": {"review mirrored"}}
    assert (finding.status, finding.metrics["flagged"], finding.metrics["dropped"]) == ("warn", 1, 0)
    assert {row["keep"] for row in read_rows(tmp_path / "out/images.csv")} == {"true"}


def test_the_other_modality_is_dropped(screen):
    assert screen(FILMS | {"stray.png": ct_slice()})[1] == {"stray.png": {"drop not_chest"}}
    assert screen({}, modality="ct")[1] == {name: {"drop not_axial"} for name in FILMS}


def test_the_policy_sets_the_share_that_fails(screen):
    assert screen(FILMS | {"inverted.png": 255 - film(30)})[0].status == "warn"
    assert screen({}, policy={"dropped_images_fail": 0.05})[0].status == "fail"


def test_junk_that_is_taken_for_ct_neither_escapes_nor_costs_the_films(screen):
    rng = np.random.default_rng(0)
    junk = {f"noise-{number}.dcm": dicom(rng.integers(0, 256, (200, 200)), **CT) for number in range(12)}
    finding, flags = screen(FILMS | junk)
    assert finding.status == "fail"
    assert flags.keys() == junk.keys()
    assert "--modality cxr" in " ".join(finding.advice)


def test_a_scans_scout_views_are_dropped_and_do_not_fail_it(screen):
    scouts = {f"scout-{n}.dcm": dicom(film(n), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], **CT) for n in range(5)}
    finding, flags = screen(SLICES | scouts)
    assert (finding.status, flags) == ("warn", {name: {"drop not_axial"} for name in scouts})


def test_a_delivery_of_nothing_but_mri_fails(screen):
    finding, flags = screen({"mr.dcm": dicom(ct_slice(), Modality="MR")})
    assert (finding.status, flags) == ("fail", {"mr.dcm": {"drop not_chest"}})


def test_nothing_readable_is_no_pass(screen):
    assert screen({"broken.png": b"\x89PNG\r\n\x1a\n"})[0].status == "not_assessed"


def test_a_partial_gallery_says_so_and_shows_the_rare_reason(screen):
    tiny = {f"tiny-{number}.png": cv2.resize(film(), (30 + number, 40)) for number in range(30)}
    gallery = screen(tiny | {"inverted.png": 255 - film(30)})[0].evidence[1]
    assert gallery.caption.startswith("24 of 31")
    assert "inverted.png" in [strip.tiles[0].name for strip in gallery.strips]


@pytest.mark.parametrize("anonymous", [False, True])
def test_a_single_header_that_contradicts_its_picture_is_for_review(screen, anonymous):
    files = {
        "pa.dcm": dicom(film(1), ViewPosition="PA", PatientAge="050Y"),
        "ll.dcm": dicom(film(2), ViewPosition="LL"),
    }
    assert screen(files, anonymous=anonymous)[1] == {"ll.dcm": {"review header_disagrees"}}


@pytest.mark.parametrize(
    ("values", "detail"),
    [
        ({"stated_view": "PA", "ap": 0.999}, "looks AP"),
        ({"attribute:view": "ap", "ap": 0.001}, "looks PA"),
        ({"stated_view": "PA", "frontal": 0.0, "lateral": 1.0}, "looks lateral"),
        ({"stated_age": "adult", "child": 0.999}, "like a child"),
        ({"stated_age": "child", "child": 0.001}, "like an adult"),
        ({"stated_modality": "ct"}, "like an X-ray"),
        ({"notes": OTHER_PART}, "like a chest"),
        ({"stated_view": "PA", "ap": 0.9}, None),
        ({"stated_view": "PA", "ap": 0.999, "turned": 1.0}, None),
    ],
)
def test_a_header_is_contradicted_only_by_a_sure_reading(values, detail):
    details = header_flags(with_reasons(seen(**{"frontal": 1.0} | values), "cxr"))["detail"]
    assert [said.endswith(detail) for said in details] == ([True] if detail else [])


@pytest.mark.parametrize(("part", "noted"), [("KNEE", True), ("CHEST", False), ("CHESTABDOMEN", False), ("", False)])
def test_only_a_plainly_other_body_part_is_noted(part, noted):
    assert bool(body_part_notes(dicom_dataset(None, BodyPartExamined=part))) == noted


def test_an_almost_blank_picture_is_burnt_out_whatever_it_was(screen):
    blank = np.full((256, 256), 255, np.uint8)
    blank[:20, :30] = 0
    assert screen({"blank.png": blank})[1] == {"blank.png": {"drop exposure"}}


def test_an_unsure_reading_is_for_review():
    assert with_reasons(seen(frontal=0.4, lateral=0.6), "cxr").select("flag", "action").row(0) == ("lateral", "review")


CHANCE = st.floats(0, 1)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.floats(0.001, 1), min_size=len(KINDS), max_size=len(KINDS)), CHANCE, CHANCE)
def test_allowing_laterals_drops_no_more_and_a_mirror_never_drops(weights, turned, mirrored):
    rows = seen(**dict(zip(KINDS, np.divide(weights, sum(weights)), strict=True)), turned=turned, mirrored=mirrored)
    strict, lenient = (with_reasons(rows, "cxr", allow_laterals=allow).row(0, named=True) for allow in (False, True))
    assert lenient["flag"] != "lateral"
    assert lenient["action"] != "drop" or strict["action"] == "drop"
    assert (strict["flag"], strict["action"]) != ("mirrored", "drop")


def test_no_patient_is_in_two_parts_of_the_corpus(real_data):
    parts = {example.path.name: example.part for example in corpus.examples(real_data) if example.source == "nih"}
    assert len({(name.split("_")[0], part) for name, part in parts.items()}) == len({name[:8] for name in parts})


def test_real_images_that_training_never_saw(real_data, screen):
    groups = {}
    for example in corpus.examples(real_data):
        if example.part == "test":
            groups.setdefault(example.source if example.kind == "frontal" else example.kind, []).append(example.path)
    wanted = ("montgomery", "kermany", "cohen", "lateral", "other_part")
    files = {f"{name}-{path.name}": path.read_bytes() for name in wanted for path in groups[name][:10]}

    def dropped(**policy):
        flags = screen(files, policy=policy)[1]
        return [name.split("-")[0] for name, found in flags.items() if any(each.startswith("drop") for each in found)]

    assert sorted(dropped()) == ["lateral"] * 10 + ["other_part"] * 10
    assert dropped(allow_laterals=True) == ["other_part"] * 10
