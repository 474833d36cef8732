"""`helm test`: audits a few drawn films on the server named by the first argument, through all five services."""

import secrets
import sys
import tempfile
from pathlib import Path

import hilum
from hilum.cli.demo import draw_dataset

CHECKS = ["files", "duplicates", "segmentation", "shortcuts", "attention"]

with tempfile.TemporaryDirectory() as folder, hilum.Client(sys.argv[1]) as client:
    # New films each time, or the cache would answer and Triton would never be asked.
    draw_dataset(Path(folder), patients=60, seed=secrets.randbits(32))
    job_id = client.submit("audit", folder, checks=CHECKS)
    print(f"Job {job_id}", flush=True)
    client.wait(job_id)
    checks = client.report(job_id).checks
    for name in CHECKS:
        print(f"{name}: {checks[name].summary}")
    if not checks["duplicates"].metrics["removable"] or checks["shortcuts"].metrics["auc_outside"] is None:
        sys.exit("The audit ended, but missed the planted copies or measured no shortcut.")
    client.delete(job_id)
print("The audit completed.")
