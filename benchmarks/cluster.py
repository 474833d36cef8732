"""A delivery through five processes against the embedded audit: python benchmarks/cluster.py DATASET [MODE]...

It needs HILUM_TEST_SERVERS. The mode `triton` adds Triton. `kill` kills the segmentation service in the middle of a
step, and `chaos` each process once, so their times mean little. `twenty` then submits twenty audits of the shortcuts
of `montgomery`, which must lie beside DATASET. With `alone`, there is no embedded audit to compare with.
"""

import json
import re
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from common import timed_command

import hilum
from hilum.server.serve import SERVICES

from servers import HilumServer, MinioServer, TemporalServer, TritonServer, WebhookReceiver, kill_each_in_turn, until

PATIENCE = 3 * 3600


def deliver(dataset, folder, modes):
    with ExitStack() as stack:
        kinds = {"minio": MinioServer, "temporal": TemporalServer} | (
            {"triton": TritonServer} if "triton" in modes else {}
        )
        servers, hook = (
            {name: stack.enter_context(kind(folder)) for name, kind in kinds.items()},
            stack.enter_context(WebhookReceiver()),
        )
        settings = {name: value for server in (*servers.values(), hook) for name, value in server.settings.items()}
        settings |= {
            "HILUM_STORE": "s3://hilum/store",
            "HILUM_SCAN_SECONDS": 5,  # the wait for the next scan counts
            "HILUM_HEARTBEAT_SECONDS": 5 if {"chaos", "kill"} & set(modes) else 30,
        }
        servers["minio"].client.make_bucket("hilum")
        servers |= {name: stack.enter_context(HilumServer(folder, ["serve", name], settings)) for name in SERVICES}
        servers["watcher"] = stack.enter_context(HilumServer(folder, ["watch", "s3://hilum/incoming"], settings))
        servers["minio"].put(f"{servers['minio'].copy(dataset, 's3://hilum/incoming/site/delivery')}.ready", b"")
        start = time.perf_counter()
        if "chaos" in modes:
            kill_each_in_turn(servers)
        if "kill" in modes:
            until(lambda: servers["segmentation"].metric("hilum_steps_running"), "the segmentation", PATIENCE)
            servers["segmentation"].kill()
            servers["segmentation"].start()
        (message,) = until(lambda: hook.accepted("delivery"), "the webhook", PATIENCE)
        seconds = time.perf_counter() - start
        client = hilum.Client(servers["orchestrator"].address)
        if "twenty" in modes:
            location = client.upload(dataset.parent / "montgomery")
            jobs = [client.submit("audit", location, seed=seed, checks="shortcuts") for seed in range(20)]
            print(f"  {sum(bool(client.wait(job).verdict) for job in jobs)} of twenty audits finished")
        for name, server in servers.items():
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]
            print(f"  {name}: at most {int(peak) / 1024:.0f} MB")
        return seconds, client.report(message["job_id"])


def main(dataset, *modes):
    with tempfile.TemporaryDirectory() as scratch:
        seconds, report = deliver(Path(dataset), Path(scratch), modes)
        print(f"{report.dataset.usable:,} images, {seconds:.1f} s from the marker to the webhook: {report.verdict}")
        if "alone" in modes:
            return
        embedded = timed_command("audit", dataset, "--out", scratch, store=f"{scratch}/store")[0]
        expected = hilum.Report.model_validate(json.loads(Path(scratch, "report.json").read_text()))
    differing = {
        n: (f.status, report.checks[n].status)
        for n, f in expected.checks.items()
        if f.status != report.checks[n].status
    }
    aucs = [
        (v, report.checks[n].metrics[m])
        for n, f in expected.checks.items()
        for m, v in f.metrics.items()
        if "auc" in m and v
    ]
    print(f"embedded: {embedded:.1f} s; the services took {seconds / embedded:.2f} times as long")
    print(
        f"statuses that differ: {differing}; {len(aucs)} AUCs differ by {max(abs(a - b) for a, b in aucs):.4f} at most"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
