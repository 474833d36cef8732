"""How often sound masks are rejected and spoilt ones caught: python benchmarks/given_masks.py DATA [tuning].

The limits were chosen on images that trained the segmenters (`tuning`). The default is the images kept out of both.
"""

import csv
import sys
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import polars as pl

from hilum.domain.arrays import SIDE
from hilum.domain.masks import MaskFault
from hilum.imaging.decode import decode_mask, read_image
from hilum.imaging.filters import blur, shrink
from hilum.segmentation.choice import COMPARED, choose_masks
from hilum.segmentation.comparison import OwnLungs
from hilum.segmentation.segmenter import Segmenter

from recipes.segmentation import corpus

MOST_FOR_TUNING = 70
ROWS, COLUMNS = np.mgrid[:SIDE, :SIDE]


def grown(mask, pixels):
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3) <= pixels


def hull(mask):
    corners = cv2.convexHull(cv2.findNonZero(mask.astype(np.uint8)))
    return cv2.fillConvexPoly(np.zeros(mask.shape, np.uint8), corners, 1) > 0


def box(mask):
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return (top <= ROWS) & (top + height > ROWS) & (left <= COLUMNS) & (left + width > COLUMNS)


def one_lung(mask):
    return mask & (np.argwhere(mask)[:, 1].mean() > COLUMNS)


def disc(mask, radius, down=0):
    row, column = np.argwhere(mask).mean(0)
    return np.hypot(ROWS - row - down, COLUMNS - column) < radius


def saved(levels, suffix, *options):
    return decode_mask(cv2.imencode(suffix, levels.astype(np.uint8), options)[1].tobytes())[0]


def opaque(picture, mask, rng):
    """Whitens one lung or both from a random level down, as an effusion or a consolidation does."""
    sides = (COLUMNS < SIDE / 2, COLUMNS >= SIDE / 2, COLUMNS >= 0)
    region = sides[rng.integers(3)] & (rng.integers(150) < ROWS)
    density = blur(grown(mask, 2) * blur(region, 10), 3) * rng.uniform(0.6, 1)
    return (picture + density * np.maximum(np.quantile(picture, 0.8) - picture, 0)).astype(np.uint8)


OTHER_CONVENTIONS = {
    "6 px wider": lambda mask: grown(mask, 6),
    "3 px narrower": lambda mask: ~grown(~mask, 3),
    "with the mediastinum": hull,
    "as JPEG, quality 30": lambda mask: saved(mask * 255, ".jpg", cv2.IMWRITE_JPEG_QUALITY, 30),
    "as soft probabilities": lambda mask: saved(blur(mask, 4) * 255, ".png"),
}
HARD_IMAGES = {
    "opaque lungs": lambda picture, mask, rng: (opaque(picture, mask, rng), mask),
    "negative image": lambda picture, mask, _: (255 - picture, mask),
    "faint, noisy image": lambda picture, mask, rng: (
        (100 + picture / 5 + rng.normal(0, 8, mask.shape)).astype(np.uint8),
        mask,
    ),
    "image and mask both turned": lambda picture, mask, _: (np.rot90(picture).copy(), np.rot90(mask).copy()),
}
SPOILT = {
    "inverted": lambda mask: ~mask,
    "turned": np.rot90,
    "upside down": np.flipud,
    "mirrored": np.fliplr,
    "transposed": np.transpose,
    "shifted by 12 px": lambda mask: np.roll(mask, 12, 1),
    "one lung": one_lung,
    "a heart": lambda mask: disc(mask, 40, down=25),
    "a lesion": lambda mask: disc(one_lung(mask), 15),
    "the body": lambda mask: grown(hull(mask), 25),
    "a box": box,
    "empty": np.zeros_like,
    "full": np.ones_like,
}


def own_lungs(segmenter, modality, picture):
    lungs = segmenter.segment(picture)
    return OwnLungs(picture, modality, lungs.mask(behind_heart=False), lungs.mask(behind_heart=True), lungs.problem())


def faults_of(owns, masks):
    """As one dataset, so that each mask is also judged in the light of the others."""
    judgements = [own.judge(np.ascontiguousarray(mask)) for own, mask in zip(owns, masks, strict=True)]
    compared = [
        (row, "own", own.problem, "given", None, judgement.fault and judgement.fault.value, judgement.confirmed)
        for row, (own, judgement) in enumerate(zip(owns, judgements, strict=True))
    ]
    table = pl.DataFrame(compared, COMPARED, orient="row")
    blank = ("dataset", "path", "frame", "key", "label", "split", "patient", "series")
    images = table.select("row", *(pl.lit(None, pl.String).alias(name) for name in blank))
    return [judgement.fault for judgement in judgements], choose_masks(images, table, None)["mask_fault"].to_list()


def show(name, owns, masks):
    alone, together = faults_of(owns, masks)
    named = Counter(map(MaskFault, filter(None, together))).most_common(3)
    print(
        f"  {name}: {sum(map(bool, alone))} of {len(owns)} rejected alone, {sum(map(bool, together))} as a set; "
        f"own failed on {sum(bool(own.problem) for own in owns)}; " + ", ".join(f"{f.name} {n}" for f, n in named)
    )


def read_pairs(examples, tuning):
    chosen = [example for example in examples if example.mask and example.held_out != tuning]
    step = max(len(chosen) // MOST_FOR_TUNING, 1) if tuning else 1
    return [(corpus.read_square(e.image), corpus.read_square(e.mask, binary=True) > 127) for e in chosen[::step]]


def read_ct_series(data):
    return [
        (
            shrink(read_image(path).levels, SIDE),
            corpus.read_square(data / "masks/ct-series" / f"{path.stem}.png", binary=True) > 127,
        )
        for path in sorted((data / "dicom/ct-series").iterdir())
    ]


def measure(modality, sets, rng):
    segmenter, owns, masks = Segmenter(modality), [], []
    print(f"{modality}, sound masks")
    for name, pairs in sets.items():
        found = [own_lungs(segmenter, modality, picture) for picture, _ in pairs]
        show(name, found, [mask for _, mask in pairs])
        # A slice with hardly any lung has no mask to spoil.
        with_lung = [at for at, (_, mask) in enumerate(pairs) if mask.mean() > 0.02]
        owns += [found[at] for at in with_lung]
        masks += [pairs[at][1] for at in with_lung]
    for name, redraw in OTHER_CONVENTIONS.items():
        show(name, owns, list(map(redraw, masks)))
    for name, harden in HARD_IMAGES.items():
        pairs = [harden(own.picture, mask, rng) for own, mask in zip(owns, masks, strict=True)]
        show(name, [own_lungs(segmenter, modality, picture) for picture, _ in pairs], [mask for _, mask in pairs])
    print(f"{modality}, spoilt masks")
    for name, spoil in SPOILT.items():
        show(name, owns, list(map(spoil, masks)))
    # Films from one hospital are the most alike; slices must be far enough apart to be another patient's.
    apart = 7 if modality == "cxr" else len(masks) // 2
    others = masks[apart:] + masks[:apart]
    show("another image's", owns, others)
    caught, lost = [], []
    for first in range(10):
        wrong = np.arange(len(masks)) % 10 == first
        mixed = [others[at] if wrong[at] else masks[at] for at in range(len(masks))]
        rejected = np.array(list(map(bool, faults_of(owns, mixed)[1])))
        caught += list(rejected[wrong])
        lost += list(rejected[~wrong])
    print(f"  one in ten another image's: {sum(caught)} of {len(caught)} rejected, and {np.mean(lost):.1%} of the rest")

    started = time.process_time()
    for own in owns:
        own_lungs(segmenter, modality, own.picture)
    segmented = time.process_time()
    faults_of(owns, masks)
    each = 1000 / len(owns)
    print(f"  CPU ms an image: {(segmented - started) * each:.1f} to segment, ", end="")
    print(f"{(time.process_time() - segmented) * each:.1f} to compare")
    return masks


def measure_other_views(data, masks, tuning):
    with (data / "body-parts/parts.csv").open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table))[0 if tuning else 2 :: 5]
    segmenter = Segmenter("cxr")
    print("a frontal film's mask on")
    for name, chosen in (
        ("a lateral film", [row for row in rows if row["chest_view"] == "lateral"]),
        ("another body part", [row for row in rows if row["body_part"] != "Chest"]),
    ):
        owns = [own_lungs(segmenter, "cxr", corpus.read_square(data / "body-parts" / row["path"])) for row in chosen]
        show(name, owns, [masks[at % len(masks)] for at in range(len(owns))])


def main(data, part=None):
    data, tuning, rng = Path(data), part == "tuning", np.random.default_rng(0)
    films = {name: read_pairs(corpus.tuberculosis_films(data, name), tuning) for name in ("montgomery", "shenzhen")}
    films["cohen"] = read_pairs(corpus.cohen_images(data), tuning)
    measure_other_views(data, measure("cxr", films, rng), tuning)
    slices = {"lctsc": read_pairs(corpus.lctsc_slices(data), tuning)}
    measure("ct", slices if tuning else slices | {"ct-series": read_ct_series(data)}, rng)


if __name__ == "__main__":
    main(*sys.argv[1:])
