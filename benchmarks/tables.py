"""How long large label tables take to read, and tables past a limit to refuse: python benchmarks/tables.py

Linux only. Each input is given to `hilum inspect` in a process of its own, with 3 GB of memory.
"""

import gzip
import io
import os
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import closing
from pathlib import Path

import openpyxl
import polars as pl

from hilum.domain.specs import Dataset, DatasetOptions
from hilum.ingestion.classes import resolve_classes
from hilum.ingestion.reading import read_dataset
from hilum.ingestion.source import Source

ROWS = 5_000_000
MEMORY = 3 * 10**9
FINDINGS = ["No Finding", "Cardiomegaly", "Edema", "Consolidation", "Pneumonia", "Atelectasis", "Pleural Effusion"]


def csv_rows():
    return b"path,label\n\n" + b"".join(b"%d.png,normal\n" % n for n in range(ROWS))


def json_records():
    return (b'{"file_name":"%d.png","label":"normal"}' % n for n in range(ROWS))


def workbook():
    empty, packed = io.BytesIO(), io.BytesIO()
    openpyxl.Workbook().save(empty)
    row = b'<row><c t="inlineStr"><is><t>0.png</t></is></c></row>'
    with zipfile.ZipFile(empty) as source, zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"<sheetData>", b"<sheetData>" + row * ROWS))
    return packed.getvalue()


def parquet(frame):
    content = io.BytesIO()
    frame.write_parquet(content)
    return content.getvalue()


PAST_A_LIMIT = {
    "five-million.csv": csv_rows,
    "five-million.csv.gz": lambda: gzip.compress(csv_rows(), 1),
    "five-million.txt": lambda: csv_rows().replace(b",", b" "),
    "five-million.xlsx": workbook,
    "five-million.json": lambda: b"[" + b",".join(json_records()) + b"]",
    "five-million.jsonl": lambda: b"\n".join(json_records()),
    "five-million.parquet": lambda: parquet(pl.select(path=pl.format("{}.png", pl.int_range(ROWS)), label=1)),
    "two-million.json": lambda: b"[" + b'{"file_name":"0.png","label":"a"},' * 2_000_000 + b"{}]",
    "two-million.csv": lambda: b"path,label\n\n" + b"0.png,normal\n" * 2_000_000,
    "thirty-columns.csv": lambda: b"path" + b",a" * 29 + b"\n" + (b"0.png" + b",1" * 29 + b"\n") * 900_000,
    "empty-lines.csv": lambda: b"path,label\n0.png,a" + b"\n" * 200_000_000,
    "wide.csv": lambda: b"path" + b",a" * 40_000_000,
    "wide-of-words.txt": lambda: b"0.png" + b" ab" * 40_000_000,
    "wide-of-pairs.csv": lambda: b"path" + b",ab" * 29_000_000,
    "wide.jsonl": lambda: b"{" + b",".join(b'"c%d":1' % n for n in range(ROWS)) + b',"file":"0.png"}',
    "long-line.csv": lambda: b"path,label\n0.png," + b"a" * 250_000_000,
    "long-values.parquet": lambda: parquet(pl.select(path=pl.repeat("a" * 100_000, 900_000, dtype=pl.Categorical))),
    "bomb.csv.gz": lambda: gzip.compress(b"a" * 2**26, 1) * 64,
}


def refusal(dataset, table):
    """Seconds, CPU seconds, peak megabytes and the message."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "hilum", "inspect", dataset, "--labels", table],
        env=os.environ | {"HILUM_STORE": str(dataset.parent / "store")},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY)),  # noqa: PLW1509
    )
    message = process.stderr.read().strip().splitlines()[-1]
    _, _, usage = os.wait4(process.pid, 0)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, message


def chexpert_like(folder, rows):
    """Every other patient's files are absent, and the table's paths have a first folder that the dataset lacks."""
    lines = [",".join(["Path", "Sex", "Age", *FINDINGS])]
    for n in range(rows):
        path = f"train/patient{n // 4:05d}/study1/view{n % 4}_frontal.jpg"
        marks = ["1.0" if at == n % 7 else ["", "0.0"][n % 2] for at in range(len(FINDINGS))]
        lines.append(",".join([f"CheXpert-v1.0/{path}", "MF"[n // 4 % 3 % 2], str(20 + n // 4 % 60), *marks]))
        if n // 4 % 2:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).touch()
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder


def cpu_seconds_to_read(folder, rows):
    start = time.process_time()
    with closing(Source(folder)) as source:
        reading = read_dataset(Dataset(name="set", location=str(folder), options=DatasetOptions()), source)
    resolve_classes([reading], [DatasetOptions()])
    seconds = time.process_time() - start
    if sum(entry.status == "missing" for entry in reading.entries) != rows // 2:
        raise SystemExit("half of the rows should be missing")
    return seconds


def measure_refusals(scratch):
    (scratch / "set").mkdir()
    (scratch / "set/0.png").touch()
    for name in PAST_A_LIMIT:
        # Another process writes it, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, __file__, "write", scratch / name], check=True)
        seconds, cpu, megabytes, message = refusal(scratch / "set", scratch / name)
        print(f"{name:22} {seconds:5.1f} s {cpu:5.1f} CPU s {megabytes:5.0f} MB  {message[:90]}", flush=True)
        (scratch / name).unlink()


def measure_growth(scratch):
    folders = {rows: chexpert_like(scratch / str(rows), rows) for rows in (20_000, 200_000)}
    rounds = [[cpu_seconds_to_read(folder, rows) for rows, folder in folders.items()] for _ in range(3)]
    small, large = map(min, zip(*rounds, strict=True))
    print(f"20,000 rows: {small:.2f} CPU s; 200,000 rows: {large:.2f} CPU s; {large / small:.1f} times as long")


if __name__ == "__main__":
    if sys.argv[1:2] == ["write"]:
        Path(sys.argv[2]).write_bytes(PAST_A_LIMIT[Path(sys.argv[2]).name]())
    else:
        with tempfile.TemporaryDirectory() as temporary:
            measure_refusals(Path(temporary))
            measure_growth(Path(temporary))
