"""What the benchmarks share. SHARED is the folder that holds `data/` and `tools/plant.py`."""

import importlib.util
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
sys.path += [str(ROOT), str(ROOT / "tests/support")]  # for the recipes, and the tests' servers and builders


def load_plant(shared):
    spec = importlib.util.spec_from_file_location("plant", Path(shared) / "tools/plant.py")
    plant = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(plant)
    return plant


def normals(shared):
    return sorted((Path(shared) / "data/radiography/Normal").iterdir())


def timed(work):
    """Its seconds, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def in_turns(*sides, rounds=3):
    """Each side's shortest time. They take turns, so that a slow spell of the machine hits them alike."""
    return tuple(map(min, zip(*([side() for side in sides] for _ in range(rounds)), strict=True)))


def as_levels(image):
    return np.clip(np.rint(image), 0, 255).astype(np.uint8)


def timed_process(*command, **environment):
    """Seconds and peak megabytes. Neither Hilum nor a baseline starts a process, but the peak would count one."""
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)),
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in {0, 1}:
        raise SystemExit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def timed_command(*arguments, store):
    return timed_process(sys.executable, "-m", "hilum", *arguments, HILUM_STORE=store)
