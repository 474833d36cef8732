"""The default audit as an archive grows, each from an empty store: python benchmarks/scale.py SHARED FOLDER SIZE...

FOLDER keeps the drawn films for the next run. `archive.py` says what they are.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from archive import draw_archive
from common import ROOT


def main(shared, folder, *sizes):
    for size in map(int, sizes):
        dataset = draw_archive(shared, Path(folder, str(size)), size)
        print(f"{size:,} images:", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            command = [sys.executable, ROOT / "benchmarks/steps.py", "audit", dataset, "--out", f"{scratch}/out"]
            subprocess.run(
                command, env=os.environ | {"HILUM_STORE": f"{scratch}/store"}, stderr=subprocess.DEVNULL, check=True
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
