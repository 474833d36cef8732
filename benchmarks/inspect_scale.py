"""How `hilum inspect` grows with a dataset: python benchmarks/inspect_scale.py SMALL LARGE [LAYOUT...]

Each row of the table has a file, a patient, an age, a sex and 14 findings. The files are empty, since `inspect` decodes
none. The layouts are those of two public sets:

  nih       twelve folders, and a table that gives each file's name alone
  chexpert  a folder for each patient and study, and a table whose paths have a first folder that the dataset lacks
"""

import os
import random
import sys
import tempfile
from pathlib import Path

from common import timed_command

FINDINGS = [
    "Atelectasis", "Cardiomegaly", "Consolidation", "Edema", "Effusion", "Emphysema", "Fibrosis", "Hernia",
    "Infiltration", "Mass", "Nodule", "Pleural_Thickening", "Pneumonia", "Pneumothorax",
]  # fmt: skip
FILMS_PER_PATIENT = 4


def nih(patient, film):
    name = f"{patient:08d}_{film:03d}.png"
    return f"images_{patient % 12:03d}/images/{name}", name


def chexpert(patient, film):
    path = f"train/patient{patient:06d}/study{film // 2 + 1}/view{film % 2 + 1}_frontal.jpg"
    return path, f"CheXpert-v1.0/{path}"


LAYOUTS = {"nih": nih, "chexpert": chexpert}


def write_dataset(folder, rows, layout):
    """Line by line, since a child's peak memory starts from its parent's."""
    draw = random.Random(0)
    folder.mkdir()
    with (folder / "labels.csv").open("w") as table:
        print("Path", "Patient ID", "Age", "Sex", "View", *FINDINGS, sep=",", file=table)
        for row in range(rows):
            patient, film = divmod(row, FILMS_PER_PATIENT)
            path, cell = LAYOUTS[layout](patient, film)
            os.makedirs(os.path.dirname(f"{folder}/{path}"), exist_ok=True)
            os.close(os.open(f"{folder}/{path}", os.O_CREAT | os.O_WRONLY))
            marks = draw.choices(["0", "1", "-1", ""], [75, 10, 3, 12], k=len(FINDINGS))
            about = [patient, 20 + patient * 7 % 70, "MF"[patient % 2], draw.choice(["AP", "PA"])]
            table.write(",".join([cell, *map(str, about), *marks]) + "\n")


def inspect(rows, layout, runs):
    """The shortest time of some runs, and their peak megabytes."""
    with tempfile.TemporaryDirectory() as scratch:
        write_dataset(Path(scratch, "set"), rows, layout)
        results = [timed_command("inspect", Path(scratch, "set"), store=Path(scratch, str(n))) for n in range(runs)]
    seconds, megabytes = min(seconds for seconds, _ in results), max(megabytes for _, megabytes in results)
    print(f"{layout}, {rows:,} rows and files: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)
    return seconds


def main(small, large, *layouts):
    for layout in layouts or LAYOUTS:
        first = inspect(int(small), layout, runs=3)
        print(f"{layout}: {inspect(int(large), layout, runs=1) / first:.1f} times as long", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
