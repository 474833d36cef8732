"""The pictures of a report are read back: no identity is left in them, and markers are."""

import base64
import re
from pathlib import Path

import cv2
import numpy as np
import polars as pl
import pytest
from burned_text import burn

import hilum
from hilum.checks.shared import pictures
from hilum.domain.model import Framing
from hilum.domain.values import Blob
from hilum.engine.opening import store_of
from hilum.engine.settings import load_settings
from hilum.engine.shards import write_shard
from hilum.engine.workspace import Workspace
from hilum.imaging.filters import shrink
from hilum.imaging.framing import frame_picture
from hilum.imaging.picture import Picture
from hilum.ingestion.text.lines import find_lines
from hilum.ingestion.text.measure import BurnedInIdentities
from hilum.ingestion.text.reading import read_line
from hilum.report.heatmap_grid import Panel, draw_grid

from builders import audit, film, put

NAME = "ZORBLAT, QUENBY"


def marked(seed=0):
    return burn(film(seed), "PORTABLE", (150, 236), 10)[0]


def named(seed=0):
    return burn(marked(seed), NAME, (30, 26), 10)[0]


def text_in(content):
    """All that can be read, whatever it means."""
    picture = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_GRAYSCALE)
    return " ".join(read_line(picture, line).text for line in find_lines(picture)).upper()


def assert_covered(content):
    text = text_in(content)
    assert "PORTABLE" in text
    assert not re.search("ZOR|BLAT|QUE|NBY", text)


@pytest.fixture
def workspace():
    return Workspace(store_of(load_settings()))


def row_of(workspace, original, *, measured):
    (address,) = write_shard(workspace.store, [shrink(original, 256).tobytes()])
    row = {"picture": address, "path": "a.png", "frame": 0, "width": original.shape[1], "height": len(original)}
    if measured:
        measure = BurnedInIdentities()
        value = measure.pack(measure.of_picture(Picture(original, "png")))
        (row[measure.column],) = write_shard(workspace.store, [value])
    return row


def jpeg_of(workspace, tile):
    return workspace.blob(Blob(digest=tile.image))


def test_the_name_can_be_read_back_if_nothing_covers_it():
    assert "ZORBLAT" in text_in(cv2.imencode(".jpg", named())[1].tobytes())


def test_copies_are_covered_though_privacy_did_not_run(tmp_path):
    in_colour, _ = burn(np.dstack([marked(1)] * 3), NAME, (30, 26), 10, shade=(0, 255, 255))
    files = {"a.png": named(), "b.png": named()[:-2], "c.png": in_colour, "d.png": in_colour[:-2]}
    report, _ = audit(put(tmp_path, files), checks="duplicates")
    assert len(report.images) >= 4
    for image in report.images.values():
        assert_covered(base64.b64decode(image))


@pytest.mark.parametrize("checks", ["leakage", "leakage,privacy"])
def test_another_datasets_copy_is_covered_though_this_one_has_no_name(tmp_path, checks):
    ours = put(tmp_path / "ours", {"a.png": marked(), "b.png": 1})
    theirs = put(tmp_path / "theirs", {"c.png": named(), "d.png": 2})
    report, _ = audit(ours, checks=checks, against=[theirs])
    assert len(report.images) == 2
    for image in report.images.values():
        assert_covered(base64.b64decode(image))


def test_type_too_small_to_find_in_the_tile_is_covered_by_the_measure(workspace):
    original, ink = burn(np.zeros((1024, 1024), np.uint8), NAME, (100, 100), 8)
    row = row_of(workspace, original, measured=True)
    assert pictures.original(workspace, row).max() > 60
    assert pictures.covered_grey(workspace, row).max() < 20
    shown = cv2.imdecode(np.frombuffer(jpeg_of(workspace, pictures.unmarked(workspace, row, "")), np.uint8), 0)
    assert shown[shrink(ink.astype(np.float32), 256) > 0].max() < 20


@pytest.mark.parametrize("measured", [False, True])
def test_heatmaps_and_averages_are_covered(workspace, measured):
    rows = [row_of(workspace, named(seed), measured=measured) for seed in range(3)]
    heated = pictures.heated(pictures.original(workspace, rows[0]), np.full((256, 256), 0.1))
    assert_covered(jpeg_of(workspace, pictures.tile(workspace, heated, row=rows[0])))
    assert_covered(cv2.imencode(".png", pictures.average(workspace, pl.DataFrame(rows)))[1].tobytes())


def test_a_picture_without_a_row_is_read_itself(workspace):
    assert_covered(jpeg_of(workspace, pictures.tile(workspace, named())))


@pytest.mark.parametrize("framing", [Framing(size=(256, 256), fit="pad"), Framing(size=(256, 256), crop_share=0.85)])
def test_the_cover_follows_a_models_padding_and_cropping(workspace, framing):
    original = burn(burn(film()[:180], NAME, (30, 26), 10)[0], "PORTABLE", (150, 140), 10, shade=0)[0]
    (given,) = frame_picture(Picture(original, "png"), framing)
    row = row_of(workspace, original, measured=True)
    assert_covered(jpeg_of(workspace, pictures.tile(workspace, given, row=row, framing=framing)))


def test_the_figure_of_an_explanation_is_covered_in_its_maps_too():
    pixels = burn(burn(film() // 3, NAME, (10, 26), 14)[0], "PORTABLE", (100, 226), 14)[0] / np.float32(255)
    maps = {"vanilla_gradients": pixels}
    panel = Panel("model", "case", {"case": 0.9}, pixels[None], None, maps, dict.fromkeys(maps))
    assert_covered(draw_grid("a.png", [panel]))


def test_only_one_function_makes_the_pictures_of_a_report():
    sources = Path(hilum.__file__).parent.rglob("*.py")
    makers = {path.name for path in sources if re.search(r"(?<!class )\bTile\(", path.read_text())}
    assert makers == {"pictures.py"}
