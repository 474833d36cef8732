"""What an image is known by does not depend on how this version decodes it."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from image_builders import PRONE, ct_dicom, units

from hilum.domain.catalogue import is_among
from hilum.imaging.decode import decode
from hilum.imaging.picture import Picture, as_levels
from hilum.ingestion import decoding, identity

from builders import audit, column, dicom, encoded, film, put

RELEASE = Path(__file__).parents[1] / "releases/1"
FILMS = {f"{number}.png": (RELEASE / f"dataset/images/{number:04d}.png").read_bytes() for number in (15, 17, 30)}


@pytest.fixture
def next_version(monkeypatch):
    """Call it for a decoder that gives every file a picture which looks nothing like the one before."""

    def decode_otherwise(content, budget):
        noise = np.random.default_rng(len(content)).integers(0, 256, (96, 96), np.uint8)
        yield Picture(noise, "PNG", is_ct=False)

    def install():
        for module in (identity, decoding):
            monkeypatch.setattr(module, "DECODER_VERSION", "next")
        monkeypatch.setattr(decoding, "decode", decode_otherwise)

    return install


def test_an_image_id_is_the_key_that_release_1_stored():
    stored = pl.read_parquet(next(RELEASE.glob("store/fingerprints/*/*.parquet")))
    assert identity.FileName.of(FILMS["15.png"]).image_id(0) in stored["key"]


def test_a_collection_knows_files_that_now_decode_otherwise(tmp_path, store, next_version):
    shutil.copytree(RELEASE / "store/fingerprints", store / "fingerprints")
    next_version()
    _, rows = audit(put(tmp_path, FILMS), collections="north/june", checks="leakage")
    assert column(rows, "reason") == {"15.png": "also in north/june", "17.png": "also in north/june", "30.png": ""}


def test_a_new_decoder_keeps_the_split_and_the_copies_and_uses_no_cached_picture(tmp_path, store, next_version):
    files = {f"{seed}.png": encoded(film(seed)[::2, ::2]) + bytes(seed) for seed in range(20)}
    put(tmp_path, files | {"copy.png": files["0.png"]})
    _, before = audit(tmp_path, checks="duplicates")
    cached = set(store.glob("cache/shards/*"))
    next_version()
    _, after = audit(tmp_path, checks="duplicates")
    assert column(after, "suggested_split") == column(before, "suggested_split")
    assert {path for path, group in column(after, "duplicate_group").items() if group} == {"0.png", "copy.png"}
    assert set(store.glob("cache/shards/*")) > cached


STALE = {"WindowCenter": 600, "WindowWidth": 200}
CORRECTED = {
    "prone": (lambda: ct_dicom(units(), PRONE), "82e51c4c40c91664ffb33e78109a66f1"),
    "shifted units": (
        lambda: encoded((units().astype(np.int32) + 32768).astype(np.uint16)),
        "507769a6e87114e83ab1ed05887c896a",
    ),
    "stale window": (lambda: dicom(film(), **STALE), "bdd795af4f0432467a1b0a60be72f912"),
}


@pytest.mark.parametrize("kind", CORRECTED)
def test_a_corrected_picture_keeps_the_digest_that_release_1_gave_its_models(kind):
    build, digest_then = CORRECTED[kind]
    picture = next(decode(build()))
    assert identity.pixel_digest(as_levels(picture.uncorrected)) == digest_then != identity.pixel_digest(picture.levels)


def test_a_model_knows_its_training_images_by_any_of_their_names():
    rows = pl.DataFrame(
        {"pixel_digest": list("abcd"), "uncorrected_digest": [None, "B", None, None], "image_id": list("1234")}
    )
    assert rows.select(is_among(["a", "B", "3"])).to_series().to_list() == [True, True, True, False]
