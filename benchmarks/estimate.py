"""What `hilum inspect` expects, against a first audit's time: python benchmarks/estimate.py DATASET..."""

import os
import sys
import tempfile

from common import timed_command

from hilum.app.embedded import embedded
from hilum.app.options.building import build_job
from hilum.ingestion.steps import surveyed
from hilum.orchestrator.estimate import expected_seconds


def main(*datasets):
    for dataset in datasets:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["HILUM_STORE"] = f"{scratch}/store"
            job = build_job("audit", [dataset], {})
            with embedded() as hilum:
                expected = expected_seconds(
                    hilum.workspace, job, hilum.steps.complete(surveyed(hilum.steps, job.datasets))
                )
            seconds, _ = timed_command("audit", dataset, "--out", f"{scratch}/out", store=f"{scratch}/store")
        print(f"{dataset}: expected {expected:.0f} s, took {seconds:.0f} s: {expected / seconds:.2f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
