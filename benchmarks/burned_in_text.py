"""Identities in the pixels: python benchmarks/burned_in_text.py SHARED FONTS planted|untouched|shrunk|speed

FONTS is a folder of fonts that the network was not trained on.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from common import in_turns

from hilum.domain.arrays import SIDE
from hilum.imaging.decode import decode
from hilum.imaging.filters import shrink
from hilum.ingestion.text.measure import covered, find_identities
from hilum.ingestion.text.search import doubtful_text, identities_in

# isort: split
from burned_text import burn, font_of_height, harmless_text, invented_identity

KINDS = ("name", "date", "number")
UNTOUCHED = ("rsna", "ct-studies", "nih", "cohen", "kermany", "radiography", "covid-ct", "shenzhen", "body-parts")
HEIGHTS = (7, 40)
LEAST_CONTRAST = 40
TURNS = {
    "inverted": lambda film: 255 - film,
    "quarter turn": np.rot90,
    "upside down": lambda film: film[::-1, ::-1],
    "mirrored": np.fliplr,
}


def files_of(folder):
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() in {".dcm", ".png", ".jpg", ".jpeg"})


def picture_of(path):
    return next(iter(decode(path.read_bytes())))


def plant(film, text, fonts, rng):
    """The film with the text, its ink, and how it was drawn. The shade stands out from most of what is behind it."""
    while True:
        font = fonts[rng.integers(len(fonts))]
        height = np.exp(rng.uniform(*np.log(HEIGHTS)))
        _, _, width, depth = font_of_height(font, height).getbbox(text)
        room = np.array(film.shape[::-1]) - (width, depth)
        if room.min() < 30:
            continue
        in_corner = rng.random() < 0.5
        margin = rng.integers(2, 28, 2)
        x, y = np.where(rng.random(2) < 0.5, margin, room - margin) if in_corner else rng.integers(0, room)
        tone = ("light", "dark", "grey")[rng.integers(3)]
        shade = rng.integers(*{"light": (220, 256), "dark": (0, 36), "grey": (90, 181)}[tone])
        if np.quantile(np.abs(film[y : y + depth, x : x + width] - float(shade)), 0.1) >= LEAST_CONTRAST:
            size = "7 to 11 px" if height < 12 else "12 to 19 px" if height < 20 else "20 to 40 px"
            return *burn(film, text, (x, y), height, shade, font), [tone, size, "corner" if in_corner else "anywhere"]


def planted_films(films, fonts, rounds, seed):
    """Each has one identity, so that none is found for its neighbour's sake."""
    rng = np.random.default_rng(seed)
    for number in range(rounds * len(films)):
        kind = KINDS[number % 3]
        labelled = rng.random() < 0.5
        text = invented_identity(kind, rng, labelled=labelled)
        film, ink, traits = plant(films[number % len(films)], text, fonts, rng)
        yield film, ink, kind, ["all", kind, "labelled" if labelled else "bare", *traits]


def hides(found, ink):
    """All but a trace of it."""
    numbered = np.arange(ink.size).reshape(ink.shape)
    return (covered(numbered, found) != numbered)[ink].mean() >= 0.98


def is_found(film, ink, kind):
    found = find_identities(np.ascontiguousarray(film))
    return kind in {identity.kind for identity in found} and hides(found, ink)


def planted(films, fonts, seed):
    results = defaultdict(list)
    for film, ink, kind, traits in planted_films(films, fonts, 6, seed):
        found = is_found(film, ink, kind)
        for trait in traits:
            results[trait].append(found)
    for number, (film, ink, kind, _) in enumerate(planted_films(films, fonts, 2, seed + 1)):
        name, turn = list(TURNS.items())[number % len(TURNS)]
        results[name].append(is_found(turn(film), ink if name == "inverted" else turn(ink), kind))
    for trait, found in sorted(results.items()):
        print(f"{trait}: {sum(found)} of {len(found)} found ({np.mean(found):.1%})")
    rng = np.random.default_rng(seed + 2)
    alarms = [bool(find_identities(plant(film, harmless_text(rng), fonts, rng)[0])) for film in 2 * films]
    print(f"with harmless text: {sum(alarms)} of {len(alarms)} flagged")


def shrunk(films, fonts, seed):
    """As in a report whose files were not searched."""
    results = defaultdict(list)
    for film, ink, _, traits in planted_films(films, fonts, 2, seed):
        small_ink = shrink(ink.astype(np.float32), SIDE) > 0.1
        results[traits[4]].append(hides(doubtful_text(shrink(film, SIDE)), small_ink))
    for size, hidden in sorted(results.items()):
        print(f"{size} before shrinking: {sum(hidden)} of {len(hidden)} covered")
    print(f"untouched: something is covered in {sum(bool(doubtful_text(shrink(film, SIDE))) for film in films)}")


def untouched(data, most):
    """Of the larger sets every second file, since the others served for tuning."""
    for name in UNTOUCHED:
        paths = files_of(data / name)[1::2] if name not in {"rsna", "ct-studies"} else files_of(data / name)
        paths = paths[:: -(-len(paths) // most)]
        seconds = 0
        flagged = {}
        for path in paths:
            picture = picture_of(path)
            start = time.process_time()
            found = identities_in(picture)
            seconds += time.process_time() - start
            if found:
                flagged[path.name] = sorted({identity.kind for identity in found})
        print(f"{name}: {len(flagged)} of {len(paths)} flagged, {1000 * seconds / len(paths):.1f} ms each", flagged)


def speed(films, fonts, seed):
    from rapidocr import RapidOCR

    one_thread = {f"EngineConfig.onnxruntime.{kind}_op_num_threads": 1 for kind in ("intra", "inter")}
    rapid = RapidOCR(params=one_thread | {"Global.log_level": "critical"})

    def seconds_each(search, sample):
        start = time.process_time()
        for film in sample:
            search(film)
        return (time.process_time() - start) / len(sample)

    for search in (find_identities, rapid):  # loads the networks
        search(burn(films[0], "PORTABLE", (50, 50))[0])
    samples = {"untouched": films[:8], "planted": [film for film, *_ in planted_films(films[8:20], fonts, 1, seed)]}
    for name, sample in samples.items():
        sides = (
            lambda search=search, sample=sample: seconds_each(search, sample) for search in (find_identities, rapid)
        )
        ours, theirs = in_turns(*sides, rounds=1)
        print(f"{name}: {1000 * ours:.0f} ms a film against {1000 * theirs:.0f} ms, {theirs / ours:.1f} times the rate")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("fonts", type=Path)
    parser.add_argument("part", choices=["planted", "untouched", "shrunk", "speed"])
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--most", type=int, default=3000, help="untouched images of each set")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    if arguments.part == "untouched":
        untouched(arguments.shared / "data", arguments.most)
    else:
        rsna = [picture_of(path).levels for path in files_of(arguments.shared / "data/rsna")]
        part = {"planted": planted, "shrunk": shrunk, "speed": speed}[arguments.part]
        part(rsna, sorted(arguments.fonts.rglob("*.[ot]tf")), arguments.seed)
