"""Which files are masks, and whose."""

import cProfile
import os
import pstats
import random
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import polars as pl
import pytest

import hilum
from hilum.imaging.filters import blur
from hilum.imaging.phantom import draw_film, draw_slice
from hilum.ingestion import mask_files
from hilum.ingestion.files import take_inventory
from hilum.ingestion.masks import pair_masks
from hilum.ingestion.source import Source

from builders import audit, dicom, encoded, film, hounsfield, put

LUNGS = draw_film(np.random.default_rng(0)).lungs.astype(np.uint8)


def pairs_in(folder):
    inventory = take_inventory(Source(folder))
    paired = pair_masks(inventory.images, inventory.masks, inventory.mask_folders)
    return {image: paired.get(image, []) for image in inventory.images}


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("imagesTr/chest_{}_0000.png", "labelsTr/chest_{}.png"),
        ("Dataset7/imagesTr/chest_{}.png", "Dataset7/labelsTr/chest_{}.png"),
        *(
            ("images/{}.png", folder + "/{}.png")
            for folder in ("labels", "annotations", "gt", "GT", "ground_truth", "seg", "lungs", "Masken", "masks_256")
        ),
        ("sick/{}.png", "labels/sick/{}.png"),
        ("sick/images/{}.png", "sick/contornos/{}.png"),
        ("sick/{}.png", "sick/unet_masks/{}.png"),
        ("train_images/{}.png", "train_labels/{}.png"),
        ("images_001/{}.png", "masks/{}.png"),
        *(("sick/{}.png", "sick/{}" + suffix + ".png") for suffix in ("_seg", "-label", "_gt", "_lung", ".lung_seg")),
        ("sick/{}.png", "sick/mask_{}.png"),
        ("nodule_{}.png", "nodule_{}_mask.png"),
        ("{}_lung.png", "masks/{}_lung.png"),
        ("case{}/imaging.png", "case{}/segmentation.png"),
        ("p{}/1.png", "p{}_masks/1.png"),
    ],
)
def test_masks_are_found_and_paired_in_each_usual_layout(tmp_path, image, mask):
    put(tmp_path, {image.format(n): n for n in range(3)} | {mask.format(n): LUNGS for n in range(3)})
    assert pairs_in(tmp_path) == {image.format(n): [mask.format(n)] for n in range(3)}


@pytest.mark.parametrize(
    "content",
    [encoded(LUNGS * 255, ".jpg"), encoded((blur(LUNGS, 3) * 255).astype(np.uint8)), encoded(LUNGS * 0), b""],
    ids=["jpeg", "soft", "blank", "damaged"],
)
def test_a_folder_of_labels_is_no_class_however_its_masks_were_saved(tmp_path, content):
    put(tmp_path, {"images/a.png": 0, "labels/a.png": content})
    assert pairs_in(tmp_path) == {"images/a.png": ["labels/a.png"]}


@pytest.mark.parametrize(
    "classes",
    [
        ("GT/{}.png", "normal/{}.png"),
        ("mask/{}.png", "no_mask/{}.png"),
        ("oxygen_mask/a{}.png", "room_air/b{}.png"),
        ("labels/sick/{}.png", "extra/well/{}.png"),
        ("Segmentation/images/a{}.png", "Classification/b{}.png"),
        ("{}_lung.png", "{}.png"),
        ("seg/{}.dcm", "normal/{}.dcm"),
    ],
)
def test_films_are_never_taken_for_masks(tmp_path, classes):
    names = [pattern.format(n) for pattern in classes for n in range(2)]
    put(tmp_path, {name: dicom(film(n)) if name.endswith(".dcm") else n for n, name in enumerate(names)})
    assert pairs_in(tmp_path) == {name: [] for name in names}


def test_masks_of_lesions_and_masks_without_an_image_are_no_images(tmp_path):
    put(tmp_path, {"images/a.png": 0, "lesions/a.png": LUNGS, "images/a_tumor_seg.png": LUNGS, "gt/z.png": LUNGS})
    assert pairs_in(tmp_path) == {"images/a.png": []}


def test_no_picture_is_opened_when_names_are_ordinary(tmp_path, monkeypatch):
    put(tmp_path, {"sick/a.png": 0, "well/b.png": 1, "masks/a.png": LUNGS})
    monkeypatch.delattr(mask_files, "decode")
    assert pairs_in(tmp_path) == {"sick/a.png": ["masks/a.png"], "well/b.png": []}


def test_a_zip_of_masks_is_read_as_its_folder(tmp_path):
    put(tmp_path / "set", {"sick/1.png": 0, "well/1.png": 1})
    shutil.make_archive(tmp_path / "set/labels", "zip", put(tmp_path / "drawn", {"sick/1.png": LUNGS}))
    assert pairs_in(tmp_path / "set") == {"sick/1.png": ["labels.zip/sick/1.png"], "well/1.png": []}


def test_a_parquet_files_masks_stay_with_their_own_rows(tmp_path):
    for name, seed in (("train-0", 0), ("train-1", 1)):
        row = {
            "image": {"bytes": encoded(film(seed)), "path": "a.png"},
            "mask": {"bytes": encoded(LUNGS), "path": None},
        }
        pl.DataFrame([row]).write_parquet(tmp_path / f"{name}.parquet")
    assert pairs_in(tmp_path) == {
        f"{name}.parquet/a.png": [f"{name}.parquet/mask masks/a.png"] for name in ("train-0", "train-1")
    }


@pytest.mark.parametrize(("locked", "status"), [("lost+found", "ignored"), ("sick", "unreadable")])
def test_a_folder_that_cannot_be_listed_passes_only_if_it_is_the_systems(tmp_path, monkeypatch, locked, status):
    put(tmp_path, {"normal/a.png": 0, f"{locked}/b.png": 1})
    scandir = os.scandir

    def refusing(folder):
        if not isinstance(folder, int) and Path(folder).name == locked:
            raise PermissionError(13, "Permission denied")
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", refusing)
    report, rows = audit(tmp_path)
    assert rows[f"{locked}/"]["status"] == status
    assert (report.checks["files"].status == "pass") == (status == "ignored")


def test_a_damaged_parquet_file_is_unreadable(tmp_path):
    inventory = take_inventory(Source(put(tmp_path, {"a.png": 0, "more.parquet": b"PAR1 cut short"})))
    assert inventory.others == {"more.parquet/": ("unreadable", "the Parquet file is truncated or damaged")}


def test_the_decathlons_test_volumes_do_not_get_the_masks_of_its_training_volumes(tmp_path):
    drawn = [draw_slice(np.random.default_rng(seed)) for seed in range(2)]
    volume = np.dstack([hounsfield(one.pixels) for one in drawn])
    labels = np.dstack([one.lungs for one in drawn]).astype(np.uint8)
    files = {"imagesTr/c_1_0000": volume, "imagesTs/c_1_0000": volume, "imagesTs/c_2_0000": volume}
    for name, voxels in (files | {"labelsTr/c_1": labels, "labelsTr/c_2": labels}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        nib.save(nib.Nifti1Image(voxels, np.eye(4)), tmp_path / f"{name}.nii.gz")
    assert pairs_in(tmp_path) == {
        "imagesTr/c_1_0000.nii.gz": ["labelsTr/c_1.nii.gz"],
        "imagesTs/c_1_0000.nii.gz": [],
        "imagesTs/c_2_0000.nii.gz": [],
    }


LAYOUTS = [
    ("{who}/{name}.png", "masks/{who}/{name}.png"),
    ("{who}/{name}.png", "{who}/{name}_mask.png"),
    ("{who}/images/{name}.png", "{who}/labels/{name}.png"),
    ("{who}/{name}.png", "{who}_masks/{name}.png"),
    ("site/{who}/study/{name}.png", "masks/{who}/study/{name}.png"),
    ("{who}/{name}.png", "export/masks/{who}/{name}.png"),
    ("imagesTr/{who}_{name}_0000.png", "labelsTr/{who}_{name}.png"),
    ("{who}.zip/{name}.png", "gt/{who}/{name}.png"),
]


@pytest.mark.parametrize("seed", range(4))
def test_no_image_gets_another_patients_mask_whichever_files_are_absent(seed):
    rng = random.Random(seed)
    for _ in range(300):
        image, mask = rng.choice(LAYOUTS)
        prefix = rng.choice(["p", "cxr", "images_", "scans", "Invented Name ", ""])
        files = [(f"{prefix}{who}", name) for who in (1, 2, 11, 12) for name in rng.sample(["1", "2", "front"], 2)]
        images = {image.format(who=who, name=name): (who, name) for who, name in files if rng.random() < 0.7}
        masks = {mask.format(who=who, name=name): (who, name) for who, name in files if rng.random() < 0.7}
        owners = {file: path for path, file in masks.items()}
        expected = {path: [owners[file]] for path, file in images.items() if file in owners}
        assert pair_masks(list(images), list(masks)) == expected


@pytest.mark.parametrize(
    ("images", "masks", "expected"),
    [
        (["a.png"], ["masks/p1/a.png", "masks/p2/a.png"], {}),
        (["a.png", "p2/b.png"], ["masks/p2/a.png"], {}),
        (["a.png"], ["masks/a.png", "masks/heart/a.png"], {"a.png": ["masks/a.png"]}),
        (["2.png", "p1/1.png", "p1/2.png"], ["masks/1.png", "masks/2.png"], {"2.png": ["masks/2.png"]}),
        (["p1/a.png", "p1/b.png"], ["p1/mask.png"], {}),
        (["a.png", "more/b.png"], ["a.png", "b.png"], {"a.png": ["a.png"], "more/b.png": ["b.png"]}),
    ],
)
def test_a_mask_whose_folders_differ_is_paired_only_beyond_doubt(images, masks, expected):
    assert pair_masks(images, masks) == expected


def test_a_mask_that_fits_two_images_is_refused_without_naming_them_to_strangers():
    with pytest.raises(hilum.InputError, match="fits both") as refusal:
        pair_masks(["invented-a/1.png", "invented-b/1.png"], ["masks/1.png"])
    assert "invented" not in refusal.value.anonymous


def test_the_work_of_pairing_grows_in_step_with_the_number_of_files():
    def calls_for(patients):
        images = [f"site/p{number}/1.png" for number in range(0, patients, 2)]
        masks = [f"masks/p{number}/1.png" for number in range(patients)]
        with cProfile.Profile() as profile:
            assert len(pair_masks(images, masks)) == len(images)
        return pstats.Stats(profile).total_calls

    assert calls_for(2000) < 11 * calls_for(200)


def test_the_case_of_masks_in_a_labels_folder(real_data):
    report, _ = audit(real_data / "cases/masks-in-labels-folder", checks="segmentation")
    metrics = report.checks["segmentation"].metrics
    assert (report.dataset.usable, metrics["masks_given"], metrics["masks_used"]) == (12, 12, 12)
    assert report.dataset.classes == {}
