import logging
import subprocess
import sys

import cv2
import numpy as np
import pytest
from burned_text import FONTS, burn
from hypothesis import given
from hypothesis import strategies as st

from hilum.imaging.decode import decode
from hilum.ingestion.text import lines, reading, search
from hilum.ingestion.text.detail import fine_detail
from hilum.ingestion.text.measure import BurnedInIdentities, Identity, covered, find_identities
from hilum.ingestion.text.search import identities_in
from hilum.models.network import open_session

from builders import dicom, encoded, film

NAME = "ZORBLAT, QUENBY"
SERIF = FONTS / "STIXGeneral.ttf"


def large_film(side=512):
    return cv2.resize(film(), (side, side), interpolation=cv2.INTER_CUBIC)


def kinds(found):
    return {identity.kind for identity in found}


def hides(found, ink):
    numbered = np.arange(ink.size).reshape(ink.shape)
    return (covered(numbered, found) != numbered)[ink].mean() > 0.99


@pytest.mark.parametrize(
    ("text", "kind", "place", "height", "shade"),
    [
        (NAME, "name", (4, 2), 8, 255),
        ("Quenby Blixström", "name", (30, 200), 36, 255),
        ("DOB 03/04/1961", "date", (210, 400), 12, 0),
        ("4821377", "number", (8, 20), 14, 90),
    ],
)
def test_an_identity_is_found_where_it_is(text, kind, place, height, shade):
    burned, ink = burn(large_film(), text, place, height, shade, SERIF)
    (found,) = find_identities(burned)
    assert found.kind == kind
    assert hides([found], ink)
    assert found.bottom - found.top < 3 * height / 512


def test_small_type_is_read_on_a_large_film_also_where_two_tiles_meet():
    burned, ink = burn(large_film(1500), NAME, (470, 505), 8)
    found = find_identities(burned)
    assert kinds(found) == {"name"}
    assert hides(found, ink)


@pytest.mark.parametrize("turn", [np.rot90, np.fliplr, np.flipud, lambda film: film[::-1, ::-1], np.transpose])
def test_turned_and_mirrored_films_are_read(turn):
    burned, ink = burn(film(), NAME, (8, 6), 9)
    found = find_identities(np.ascontiguousarray(turn(burned)))
    assert kinds(found) == {"name"}
    assert hides(found, turn(ink))


def test_inverted_deep_and_coloured_files_are_read():
    burned, _ = burn(film(), NAME, (8, 6), 9)
    # As bright as the grey behind it.
    coloured, _ = burn(np.full((256, 256, 3), 76, np.uint8), NAME, (8, 6), 9, shade=(0, 0, 255))
    for content in (encoded(255 - burned), dicom(burned), encoded(burned * np.uint16(257)), encoded(coloured)):
        (picture,) = decode(content)
        assert kinds(identities_in(picture)) == {"name"}


def test_only_the_words_that_say_how_a_film_was_taken_are_kept():
    marked, _ = burn(large_film(), "PORTABLE SUPINE\nMAJORS", (300, 10))
    (picture,) = decode(encoded(burn(marked, "SUPINO, QUENBY DOB 03/04/1961", (8, 480))[0]))
    assert search.text_in(picture).positions == {"PORTABLE", "SUPINE"}


def test_markers_are_no_identity_and_stay_visible_beside_one():
    marked, marker = burn(large_film(), "L PORTABLE AP\n120 kVp 14:32", (330, 10))
    assert find_identities(marked) == []
    burned, _ = burn(marked, NAME, (8, 6))
    assert (covered(burned, find_identities(burned)) == burned)[marker].all()


def test_a_recent_date_counts_only_beside_an_identity():
    dated, ink = burn(large_film(), "03/04/2021", (8, 30))
    assert find_identities(dated) == []
    found = find_identities(burn(dated, NAME, (8, 6))[0])
    assert kinds(found) == {"name", "date"}
    assert hides(found, ink)


def test_a_name_on_two_lines_is_found():
    burned, ink = burn(large_film(), "ZORBLAT\nQUENBY", (8, 6))
    found = find_identities(burned)
    assert kinds(found) == {"name"}
    assert hides(found, ink)


def test_a_page_of_text_is_read_in_part_and_the_rest_is_not_taken_for_clean(monkeypatch):
    widths = []
    read = reading._read
    monkeypatch.setattr(reading, "_read", lambda strip: widths.append(strip.shape[1]) or read(strip))
    monkeypatch.setattr(search, "_MOST_READ", 2000)
    page, _ = burn(np.zeros((500, 400), np.uint8), "PORTABLE AP SUPINE CHEST\n" * 20, (8, 6), 10)
    page, ink = burn(page, "4821377", (8, 470), 10)
    (picture,) = decode(encoded(page))
    boxes = BurnedInIdentities().of_picture(picture)["boxes"].reshape(-1, 4)
    assert 0 < sum(widths) <= 2000
    assert hides([Identity("unread", *box) for box in boxes if box.any()], ink)
    assert kinds(find_identities(page)) == {"unread"}


def test_a_script_that_the_reader_lacks_is_not_taken_for_clean():
    burned, ink = burn(large_film(), "Жужжащий Щебетун", (8, 6), 14)
    assert hides(find_identities(burned), ink)


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (97, 41), (400, 400)])
def test_noise_of_any_size_has_no_identity(shape):
    assert find_identities(np.random.default_rng(0).integers(0, 256, shape, np.uint8)) == []


def test_what_was_read_is_neither_returned_nor_logged(caplog, capfd):
    caplog.set_level(logging.DEBUG, "hilum")
    found = find_identities(burn(film(), NAME, (8, 6), 9)[0])
    assert found
    assert "ZORBLAT" not in f"{found}{caplog.text}{capfd.readouterr()}{reading.Reading(NAME, 1)}"


def test_the_package_that_has_the_weights_is_never_imported():
    program = (
        "import sys; from hilum.ingestion.text import reading; reading._reader(); print('rapidocr' in sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout == "False\n"
    )


@given(
    st.sampled_from([(40, 30), (7, 90, 3), (25, 25, 1)]),
    st.sampled_from([np.uint8, np.uint16, np.float32]),
    st.lists(st.floats(0, 1), min_size=4, max_size=4),
)
def test_covering_flattens_the_box_and_leaves_the_original(shape, depth, edges):
    picture = np.random.default_rng(0).integers(0, 255, shape).astype(depth)
    before = picture.copy()
    left, right = sorted(edges[:2])
    top, bottom = sorted(edges[2:])
    painted = covered(picture, [Identity("name", left, top, right, bottom)])
    box = painted[int(top * shape[0]) : int(bottom * shape[0]) + 1, int(left * shape[1]) : int(right * shape[1]) + 1]
    assert (picture == before).all()
    assert (painted.shape, painted.dtype) == (shape, depth)
    assert (box == box[:1, :1]).all()


def test_real_films_are_clean_until_a_name_is_burned_in(real_data):
    for path in sorted((real_data / "rsna").glob("*.dcm"))[:8]:
        (picture,) = decode(path.read_bytes())
        assert identities_in(picture) == []
        burned, ink = burn(picture.levels, NAME, (200, 420), 10, font=SERIF)
        assert hides(find_identities(burned), ink)


def test_the_finders_maps_are_those_of_its_whole_graph():
    levels, _ = burn(film()[:200, :160], NAME, (10, 50))
    (whole,) = open_session(lines.WEIGHTS.read_bytes(), gpu=False).run(
        None, {"pixels": fine_detail(levels)[None, None]}
    )
    assert np.array_equal(lines._answers(levels), whole[0])
