"""What the benchmarks share. SHARED is the folder that holds `data/` and `tools/plant.py`."""

import csv
import importlib.util
import os
import subprocess
import sys
import time
from pathlib import Path


def load_plant(shared):
    spec = importlib.util.spec_from_file_location("plant", Path(shared) / "tools/plant.py")
    plant = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(plant)
    return plant


def normals(shared):
    return sorted((Path(shared) / "data/radiography/Normal").iterdir())


def read_rows(table):
    with open(table, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def timed_command(*arguments, store):
    """Seconds and peak megabytes of one `hilum` command, child processes included."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "hilum", *map(str, arguments)]
    process = subprocess.Popen(
        command, env=os.environ | {"HILUM_STORE": str(store)}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) > 1:
        raise SystemExit(f"failed: {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024
