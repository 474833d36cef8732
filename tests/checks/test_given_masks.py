"""Given masks are used when they are the image's lungs, and named and replaced when they are not."""

from functools import cache

import cv2
import nibabel as nib
import numpy as np
import polars as pl
import pytest

from hilum.domain.masks import MaskFault
from hilum.imaging.filters import blur
from hilum.imaging.phantom import cloud, draw_film, draw_slice
from hilum.segmentation.choice import COMPARED, choose_masks
from hilum.segmentation.comparison import OwnLungs
from hilum.segmentation.segmenter import Segmenter

from builders import audit, column, encoded, hounsfield, put
from recipes.segmentation import corpus

ROWS, COLUMNS = np.mgrid[:256, :256]
segmenter = cache(Segmenter)


@cache
def phantom(seed, modality="cxr"):
    return (draw_film if modality == "cxr" else draw_slice)(np.random.default_rng(seed))


def own_lungs(picture, modality="cxr"):
    lungs = segmenter(modality).segment(np.ascontiguousarray(picture))
    return OwnLungs(picture, modality, lungs.mask(behind_heart=False), lungs.mask(behind_heart=True), lungs.problem())


def grown(mask, pixels):
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3) <= pixels


def white(mask):
    return mask.astype(np.uint8) * 255


def named_in(finding):
    (table,) = [exhibit for exhibit in finding.evidence if exhibit.title.startswith("Images whose given mask")]
    assert table.identifying
    return {row[0]: row[1] for row in table.rows}


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (np.invert, MaskFault.INVERTED),
        (np.fliplr, MaskFault.MIRRORED),
        (np.flipud, MaskFault.UPSIDE_DOWN),
        (np.rot90, MaskFault.TURNED),
        (np.transpose, MaskFault.TRANSPOSED),
        (lambda mask: np.roll(mask, (9, 14), (0, 1)), MaskFault.SHIFTED),
        (lambda mask: mask & (COLUMNS < 128), MaskFault.ONE_LUNG),
        (lambda _: np.hypot(ROWS - 160, COLUMNS - 138) < 35, MaskFault.SMALLER),
        (lambda _: np.hypot(ROWS - 120, COLUMNS - 80) < 12, MaskFault.SMALLER),
        (lambda mask: grown(mask, 30), MaskFault.LARGER),
        (lambda mask: mask | (np.hypot(ROWS - 16, COLUMNS - 16) < 12), MaskFault.LARGER),
        (lambda mask: mask | (abs(ROWS - COLUMNS) < 8) & (ROWS < 90), MaskFault.LARGER),
        (lambda _: (abs(ROWS - 120) < 80) & (abs(COLUMNS - 128) < 90), MaskFault.BOX),
        (np.zeros_like, MaskFault.EMPTY),
        (np.ones_like, MaskFault.FULL),
        (lambda mask: cv2.resize(white(mask)[25:-25, 25:-25], (256, 256)) > 127, MaskFault.OTHER_LUNGS),
    ],
)
def test_a_wrong_mask_is_told_by_its_fault(spoil, fault):
    for seed in range(3):
        assert own_lungs(phantom(seed).pixels).judge(spoil(phantom(seed).lungs)).fault == fault


@pytest.mark.parametrize("modality", ["cxr", "ct"])
@pytest.mark.parametrize("redraw", [np.copy, lambda mask: grown(mask, 6), lambda mask: ~grown(~mask, 3)])
def test_a_mask_that_is_drawn_wider_or_narrower_is_sound(modality, redraw):
    for seed in range(3):
        drawn = phantom(seed, modality)
        assert own_lungs(drawn.pixels, modality).judge(redraw(drawn.lungs)).fault is None


def test_a_mask_is_sound_where_an_opaque_lung_defeats_the_segmenter():
    drawn = phantom(0)
    hidden = blur(grown(drawn.lungs, 3) & (COLUMNS < 128), 2)
    own = own_lungs((drawn.pixels * (1 - hidden) + 170 * hidden).astype(np.uint8))
    failed = OwnLungs(own.picture, "cxr", own.visible & (COLUMNS > 128), own.whole & (COLUMNS > 128), "one lung")
    assert [lungs.judge(drawn.lungs).fault for lungs in (own, failed)] == [None, None]
    assert failed.judge(~drawn.lungs).fault == MaskFault.INVERTED


def test_a_turned_film_is_usable_with_a_mask_that_is_turned_alike():
    own = own_lungs(np.rot90(phantom(0).pixels))
    assert own.problem
    assert own.judge(np.rot90(phantom(0).lungs)) == (None, True)


def test_a_plausible_mask_does_not_make_another_picture_usable(tmp_path):
    clouds = (128 + 50 * cloud(np.random.default_rng(0), 6)).clip(0, 255).astype(np.uint8)
    masks = {f"masks/{name}.png": white(phantom(0).lungs) for name in "ab"}
    report, rows = audit(put(tmp_path, {"a.png": 0, "b.png": clouds} | masks), checks="segmentation")
    assert {path: bool(problem) for path, problem in column(rows, "mask_problem").items()} == {
        "a.png": False,
        "b.png": True,
    }
    assert named_in(report.checks["segmentation"]) == {"b.png": MaskFault.WRONG_VIEW}


def chosen(faults, confirmed=True, own_problem=None, **columns):
    """`faults` has None for a sound mask, and "absent" where none was given."""
    table = pl.DataFrame({"fault": faults}, {"fault": pl.String}).with_row_index("row")
    given = pl.col("fault").ne_missing("absent")
    compared = table.select(
        "row",
        own_mask=pl.lit("own"),
        own_problem=pl.Series(own_problem or [None] * len(faults), dtype=pl.String),
        given_mask=pl.when(given).then(pl.lit("given")),
        given_problem=None,
        given_fault=pl.when(given).then("fault"),
        mask_confirmed=confirmed if isinstance(confirmed, bool) else pl.Series(confirmed),
    ).cast(COMPARED)
    blank = dict.fromkeys(("dataset", "path", "frame", "label", "split", "patient", "series"), pl.lit(None, pl.String))
    images = table.select("row", key=pl.col("row").cast(pl.String), **blank)
    return choose_masks(images.with_columns(pl.Series(*item) for item in columns.items()), compared, None)


def test_a_loose_fit_is_trusted_only_among_sound_masks():
    faults, labels = [MaskFault.MIRRORED.value] * 3 + [None] * 37, ["sick"] * 5 + ["well"] * 35
    confirmed = [False] * 4 + [True] * 35 + [False]
    assert chosen(faults, confirmed)["mask"].to_list() == ["own"] * 3 + ["given"] * 37
    by_class = chosen(faults, confirmed, label=labels)
    assert by_class["mask"].to_list() == ["own"] * 4 + ["given"] * 36
    assert by_class["mask_fault"][3] == MaskFault.SUSPECT
    mixed_up = chosen([MaskFault.OTHER_LUNGS.value] * 3 + [None] * 37, confirmed)
    assert mixed_up["mask"].to_list() == ["own"] * 4 + ["given"] * 35 + ["own"]


def test_masks_for_one_class_are_used_only_where_hilums_own_failed():
    finding = {"finding:sick": [1] * 12 + [0] * 12}
    one_class = chosen([None] * 12 + ["absent"] * 12, own_problem=["unsure"] + [None] * 23, **finding)
    assert one_class["mask"].to_list() == ["given"] + ["own"] * 23
    assert one_class["mask_problem"].count() == 0
    assert chosen([None, "absent"] * 12, **finding)["mask"].to_list() == ["given", "own"] * 12


def test_masks_of_lesions_are_not_called_broken(tmp_path):
    files = {f"images/{n}.png": phantom(n).pixels for n in range(4)}
    files |= {f"masks/{n}.png": white(np.hypot(ROWS - 120, COLUMNS - 80) < 12 * (n % 2)) for n in range(4)}
    segmentation = audit(put(tmp_path, files), checks="segmentation")[0].checks["segmentation"]
    assert (segmentation.metrics["masks_used"], len(segmentation.advice)) == (0, 1)
    assert "'lesion masks'" in segmentation.advice[0]
    (tmp_path / "masks").rename(tmp_path / "lesion masks")
    report, _ = audit(tmp_path, checks="segmentation")
    assert (report.dataset.usable, report.checks["segmentation"].status) == (4, "pass")


def test_the_few_wrong_masks_are_named_and_replaced_whichever_part_they_fall_in(tmp_path):
    masks = {f"masks/invented{n}.png": white(phantom(n).lungs) for n in range(10)}
    masks["masks/invented0.png"] = encoded(white(phantom(0).lungs), ".jpg", cv2.IMWRITE_JPEG_QUALITY, 30)
    masks["masks/invented1.png"] = blur(white(phantom(1).lungs), 4).astype(np.uint8)
    masks["masks/invented7.png"] = white(~phantom(7).lungs)
    masks["masks/invented8.png"] = np.zeros((64, 64), np.uint8)
    masks["masks/invented9.png"] = b""
    put(tmp_path, {f"invented{n}.png": n for n in range(10)} | masks)
    report, rows = audit(tmp_path, checks="segmentation")
    finding = report.checks["segmentation"]
    assert (finding.status, set(column(rows, "mask_problem").values())) == ("warn", {""})
    assert [finding.metrics[f"masks_{name}"] for name in ("given", "used", "rejected")] == [10, 7, 3]
    assert named_in(finding) == {"invented7.png": "inverted", "invented8.png": "empty", "invented9.png": "unreadable"}
    assert any("lungs white" in advice for advice in finding.advice)
    anonymous = audit(tmp_path, checks="segmentation", anonymous=True)[0].checks["segmentation"]
    assert "invented" not in anonymous.model_dump_json()
    assert anonymous.summary == finding.summary


def test_masks_for_one_class_alone_are_reported(tmp_path):
    films = {f"{'sick' if n < 6 else 'normal'}/{n}.png": n for n in range(12)}
    put(tmp_path, films | {f"masks/{n}.png": white(phantom(n).lungs) for n in range(6)})
    finding = audit(tmp_path, checks="segmentation")[0].checks["segmentation"]
    assert (finding.status, finding.metrics["masks_used"], finding.metrics["masks_rejected"]) == ("warn", 0, 0)
    assert "every class" in finding.advice[0]


def test_a_volumes_mask_in_reverse_order_is_replaced_whole(tmp_path):
    def narrowing(array, step):
        """The chest narrows from slice to slice."""
        scale = 1 - 0.06 * step
        matrix = np.float32([[scale, 0, 128 * (1 - scale)], [0, scale, 128 * (1 - scale)]])
        return cv2.warpAffine(array, matrix, (256, 256), borderMode=cv2.BORDER_REPLICATE)

    for seed, order in ((0, 1), (1, -1)):
        drawn = phantom(seed, "ct")
        voxels = np.dstack([hounsfield(narrowing(drawn.pixels, step)).T for step in range(7)])
        labels = np.dstack([narrowing(drawn.lungs.astype(np.uint8), step).T for step in range(7)][::order])
        for folder, array in (("imagesTr", voxels), ("labelsTr", labels)):
            (tmp_path / folder).mkdir(exist_ok=True)
            nib.save(nib.Nifti1Image(array, np.diag([-1, -1, 1, 1])), tmp_path / folder / f"c{seed}.nii.gz")
    finding = audit(tmp_path, checks="segmentation")[0].checks["segmentation"]
    assert named_in(finding) == {"imagesTr/c1.nii.gz": MaskFault.REVERSED}
    assert (finding.metrics["masks_used"], finding.metrics["masks_rejected"]) == (7, 7)


def test_inverted_masks_do_not_hide_a_marker(real_data, weights):
    report, _ = audit(real_data / "cases/masks-inverted", checks="shortcuts")
    finding = report.checks["segmentation"]
    assert (report.checks["shortcuts"].status, finding.status) == ("fail", "warn")
    assert report.checks["shortcuts"].metrics["auc_outside"] > 0.95
    assert list(named_in(finding).values()) == ["inverted"] * 48


def test_the_case_of_rotated_masks(real_data):
    finding = audit(real_data / "cases/masks-rotated", checks="segmentation")[0].checks["segmentation"]
    assert (finding.status, finding.metrics["masks_used"]) == ("warn", 0)
    assert list(named_in(finding).values()) == ["turned"] * 24


@pytest.mark.parametrize(
    ("modality", "examples"),
    [
        ("cxr", lambda data: corpus.tuberculosis_films(data, "shenzhen")),
        ("cxr", corpus.cohen_images),
        ("ct", corpus.lctsc_slices),
    ],
    ids=["shenzhen", "cohen", "lctsc"],
)
def test_published_masks_are_sound(real_data, modality, examples):
    held_out = [example for example in examples(real_data) if example.held_out and example.mask][::3]
    faults = [
        own_lungs(corpus.read_square(e.image), modality).judge(corpus.read_square(e.mask, binary=True) > 127).fault
        for e in held_out
    ]
    assert len(faults) > 10
    assert set(faults) == {None}
