"""What `content` drops and keeps: python benchmarks/content.py DATA [--part tune] [--weights FILE.onnx].

The faults are made here, by other code than the recipe's, so that the network cannot pass by knowing its own drawings.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import common
import cv2
import numpy as np
import polars as pl
import pydicom.data
import skimage
from matplotlib import cbook
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont
from sklearn.datasets import load_sample_images
from sklearn.metrics import roc_auc_score

from hilum.checks.content.headers import SURE_FROM
from hilum.checks.content.reasons import with_reasons
from hilum.classifier.content import WEIGHTS, read_content
from hilum.domain.arrays import SIDE
from hilum.imaging.filters import shrink
from hilum.models.network import Network

from recipes.content import corpus
from recipes.content.augment import reformatted

FILMS_SPOILT, SLICES_SPOILT = 300, 100
PHOTOGRAPHS = (
    "camera.png", "cell.png", "chelsea.png", "clock_motion.png", "coffee.png", "horse.png", "microaneurysms.png",
    "moon.png", "motorcycle_left.png", "page.png", "phantom.png", "retina.jpg",
)  # fmt: skip
SCANS = (
    "examples_overlay.dcm",
    "MR_small.dcm",
    "examples_palette.dcm",
    "examples_rgb_color.dcm",
    "examples_jpeg2k.dcm",
)
"""Two MR and three ultrasound images that pydicom ships."""


def half_cut_off(image, rng):
    height, width = image.shape
    halves = np.s_[: height // 2], np.s_[height // 2 :], np.s_[:, : width // 2], np.s_[:, width // 2 :]
    half = halves[rng.integers(4)]
    if rng.random() < 0.5:
        return image[half]
    blanked = np.zeros_like(image)
    blanked[half] = image[half]
    return blanked


def burnt_out(image, rng):
    levels = image.astype(float)
    spoilt = levels * rng.uniform(2.5, 4), levels + rng.uniform(130, 180), (levels - np.quantile(levels, 0.75)) * 2
    return common.as_levels(spoilt[rng.integers(3)])


def screenshot(image, rng):
    width, height = [(1280, 720), (1024, 768), (1440, 900), (900, 900)][rng.integers(4)]
    chrome, ink = [(235, 20), (45, 220), (70, 255), (200, 0)][rng.integers(4)]
    screen = Image.new("L", (width, height), int(rng.choice([0, 15, 30, chrome])))
    draw, font = ImageDraw.Draw(screen), ImageFont.load_default(int(rng.integers(13, 20)))
    top, left = int(rng.integers(30, 90)), int(rng.choice([0, 160, 240]))
    draw.rectangle((0, 0, width, top), chrome)
    draw.text((10, 6), "Viewer    File    Edit    View    Tools    Window    Help", ink, font)
    for x in range(10, 600, 42) if top > 60 else ():
        draw.rounded_rectangle((x, 32, x + 28, 58), 4, 128)
    if left:
        draw.rectangle((0, top, left, height), chrome)
        draw.multiline_text((10, top + 10), "\n".join(f"Series {n}  Chest" for n in range(9)), ink, font, spacing=14)
    scale = min((width - left) / image.shape[1], (height - top) / len(image)) * rng.uniform(0.75, 0.98)
    film = Image.fromarray(cv2.resize(image, None, fx=scale, fy=scale))
    screen.paste(film, ((width + left - film.width) // 2, (height + top - film.height) // 2))
    draw.multiline_text((left + 10, top + 10), "W: 4096  L: 2048\nZoom: 43%", 200, font)
    return np.asarray(screen)


FAULTS = {
    "turned": lambda image, rng: np.rot90(image, rng.integers(1, 4)),
    "inverted": lambda image, _: 255 - image,
    "cropped": half_cut_off,
    "exposure": burnt_out,
    "screenshot": screenshot,
    "mirrored": lambda image, _: image[:, ::-1],
}


def padded(image, rng):
    margins = rng.integers(0, len(image) // 4, 4).tolist()
    return cv2.copyMakeBorder(image, *margins, cv2.BORDER_CONSTANT, value=int(rng.choice([0, 255])))


def lettered(image, rng):
    canvas = Image.fromarray(image)
    font = ImageFont.load_default(int(len(image) * rng.uniform(0.025, 0.05)))
    ImageDraw.Draw(canvas).multiline_text((6, 6), "EXAMPLE, PATIENT\nID 0000000\nAP PORTABLE", 255, font)
    return np.asarray(canvas)


def chart(rng):
    canvas = FigureCanvasAgg(Figure((4, 3)))
    axes = canvas.figure.subplots()
    plot = (axes.plot, axes.hist, axes.boxplot, lambda values: axes.pie(abs(values[:5, 0])), axes.contourf)
    plot[rng.integers(len(plot))](rng.normal(size=(12, 4)))
    canvas.draw()
    return cv2.cvtColor(np.asarray(canvas.buffer_rgba()), cv2.COLOR_RGBA2GRAY)


def with_crops(images, rng):
    """Each image, and nine parts of it."""
    for image in images:
        yield image
        for _ in range(9):
            top, bottom, left, right = (rng.uniform(0, 0.25, 4) * np.repeat(image.shape, 2)).astype(int)
            yield image[top : len(image) - bottom, left : image.shape[1] - right]


def no_xrays(rng):
    """Enlarged, so that none is dropped only for its size."""
    files = [Path(skimage.data_dir) / name for name in PHOTOGRAPHS] + load_sample_images().filenames
    files.append(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    photographs = [corpus.read_grey(Path(path)) for path in files]
    scans = [corpus.read_grey(Path(pydicom.data.get_testdata_file(name, download=False))) for name in SCANS]
    noise = [rng.integers(0, 256, (side, side), np.uint8) for side in rng.integers(8, 400, 20)]
    kinds = {
        "photographs": with_crops(photographs, rng),
        "MRI and ultrasound": with_crops(scans, rng),
        "charts and noise": [chart(rng) for _ in range(20)] + noise,
    }
    return {name: [shrink(image, SIDE) for image in images] for name, images in kinds.items()}


def judged(network, images, modality="cxr"):
    images = [np.ascontiguousarray(image) for image in images]
    sizes = pl.DataFrame([image.shape for image in images], ["height", "width"], orient="row")
    chances = read_content(network, [shrink(image, SIDE) for image in images])
    return with_reasons(sizes.hstack(pl.DataFrame(chances)), modality)


def show(name, rows):
    dropped, review = rows.filter(action="drop"), rows.filter(action="review")
    print(
        f"{name}: n={rows.height} dropped {dropped.height} ({dropped.height / rows.height:.1%})",
        dict(Counter(dropped["flag"]).most_common()),
        f"review {review.height}",
        dict(Counter(review["flag"]).most_common()),
        flush=True,
    )


def show_trait(name, chances, truth):
    known = [(chance, true) for chance, true in zip(chances, truth, strict=True) if true is not None]
    chances, truth = map(np.array, zip(*known, strict=True))
    auc = f"{roc_auc_score(truth, chances):.3f}" if 0 < truth.mean() < 1 else "none"
    print(
        f"  {name}: {truth.sum()} of {len(truth)}, AUC {auc}, right {((chances > 0.5) == truth).mean():.1%},",
        f"surely contradicted {(abs(chances - truth) >= SURE_FROM).sum()}",
    )


def main(data, part, weights):
    network, rng = Network(weights.read_bytes()), np.random.default_rng(0)
    examples = [example for example in corpus.examples(data) if example.part == part]
    images = {example: corpus.read_grey(example.path) for example in examples}
    for kind, source in sorted({(example.kind, example.source) for example in examples}):
        own = [example for example in examples if (example.kind, example.source) == (kind, source)]
        rows = judged(network, [images[example] for example in own], "ct" if kind in {"axial", "reformat"} else "cxr")
        show(f"{kind}, {source}", rows)
        for trait in ("ap", "child") if kind == "frontal" else ():
            if {True, False} & set(truth := [getattr(example, trait) for example in own]):
                show_trait(trait, rows[trait], truth)

    def some(kind, size):
        pool = [images[example] for example in examples if example.kind == kind]
        return [pool[index] for index in rng.permutation(len(pool))[:size]]

    films, slices = some("frontal", FILMS_SPOILT), some("axial", SLICES_SPOILT)
    for name, edit in (FAULTS | {"padded, sound": padded, "lettered, sound": lettered}).items():
        show(f"films, {name}", judged(network, [edit(film, rng) for film in films]))
    for name, edit in FAULTS.items():
        if name != "mirrored":
            show(f"slices, {name}", judged(network, [edit(image, rng) for image in slices], "ct"))
    show("slices among films", judged(network, slices))
    show("films among slices", judged(network, films[:SLICES_SPOILT], "ct"))
    reformats = [reformatted(volume, rng) for volume in corpus.volumes(examples, part) for _ in range(15)]
    show("reformats of whole scans", judged(network, reformats, "ct"))
    for name, pictures in no_xrays(rng).items() if part == "test" else ():
        show(f"{name} among films", judged(network, pictures))
        show(f"{name} among slices", judged(network, pictures, "ct"))

    pictures = [shrink(film, SIDE) for film in films]
    start = time.process_time()
    read_content(network, pictures)
    print(f"{1000 * (time.process_time() - start) / len(pictures):.1f} ms of one core for each image")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=["tune", "test"], default="test")
    parser.add_argument("--weights", type=Path, default=WEIGHTS)
    cv2.setNumThreads(1)
    main(**vars(parser.parse_args()))
