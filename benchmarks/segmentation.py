"""Dice and IoU on images kept out of training: python benchmarks/segmentation.py DATA [STAGE_ONE.onnx]."""

import sys
from pathlib import Path

import numpy as np

from hilum.segmentation.segmenter import Segmenter
from hilum.segmentation.views import BEHIND_HEART

from recipes.segmentation import corpus


def overlaps(segmenter, examples):
    """Each example's intersection, and the sum of both areas, at the drawn mask's own size."""
    for example in examples:
        drawn = corpus.read_grey(example.mask) > 0
        lungs = segmenter.segment(corpus.read_square(example.image))
        found = lungs.mask(drawn.shape[::-1], behind_heart=example.outline == BEHIND_HEART)
        yield (drawn & found).sum(), drawn.sum() + found.sum()


def show(name, counts):
    shared, total = np.array(list(counts)).T
    dice, iou = 2 * shared / total, shared / (total - shared)
    print(f"{name}: n={len(dice)} Dice {dice.mean():.4f} (lowest {dice.min():.3f}) IoU {iou.mean():.4f}")


def held_out(examples):
    return [example for example in examples if example.held_out and example.mask]


def main(data, stage_one=None):
    ct, films, cohen = Segmenter("ct"), Segmenter("cxr"), corpus.cohen_images(data)
    slices, montgomery = held_out(corpus.lctsc_slices(data)), corpus.tuberculosis_films(data, "montgomery")
    by_patient = [[s for s in slices if s.patient == patient] for patient in corpus.HELD_OUT_CT_PATIENTS]
    show("lctsc, by patient", (np.sum(list(overlaps(ct, own)), 0) for own in by_patient))
    show("lctsc, by slice with lung", overlaps(ct, [s for s in slices if corpus.read_grey(s.mask).any()]))
    if stage_one:
        show("montgomery, before training saw it", overlaps(Segmenter("cxr", stage_one), montgomery))
    show("montgomery", overlaps(films, held_out(montgomery)))
    show("shenzhen", overlaps(films, held_out(corpus.tuberculosis_films(data, "shenzhen"))))
    show("cohen", overlaps(films, held_out(cohen)))
    for view in ("frontal", "lateral", "ct"):
        seen = [films.segment(corpus.read_square(e.image)).view for e in cohen if e.held_out and e.view == view]
        print(f"cohen {view} recognised: {seen.count(view)} of {len(seen)}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
