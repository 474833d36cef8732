"""A delivery through five processes against the embedded audit: python benchmarks/cluster.py SHARED [MODE]...

It needs HILUM_TEST_SERVERS. The mode `triton` adds Triton; `chaos` kills each process once in mid-audit, so its time
means nothing; and `twenty` then submits twenty audits at once.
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
            "HILUM_HEARTBEAT_SECONDS": 5 if "chaos" in modes else 30,
        }
        servers["minio"].client.make_bucket("hilum")
        servers |= {name: stack.enter_context(HilumServer(folder, ["serve", name], settings)) for name in SERVICES}
        servers["watcher"] = stack.enter_context(HilumServer(folder, ["watch", "s3://hilum/incoming"], settings))
        servers["minio"].put(f"{servers['minio'].copy(dataset, 's3://hilum/incoming/site/delivery')}.ready", b"")
        start = time.perf_counter()
        if "chaos" in modes:
            kill_each_in_turn(servers)
        (message,) = until(lambda: hook.accepted("delivery"), "the webhook", 3600)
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


def main(shared, *modes):
    dataset = Path(shared) / "data/shenzhen"
    with tempfile.TemporaryDirectory() as scratch:
        embedded = timed_command("audit", dataset, "--out", scratch, store=f"{scratch}/store")[0]
        expected = hilum.Report.model_validate(json.loads(Path(scratch, "report.json").read_text()))
        seconds, report = deliver(dataset, Path(scratch), modes)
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
    print(
        f"embedded {embedded:.1f} s; from the ready marker to the webhook {seconds:.1f} s: "
        f"{seconds / embedded:.2f} times"
    )
    print(
        f"{report.dataset.usable} images; statuses that differ: {differing}; {len(aucs)} AUCs differ by at "
        f"most {max(abs(a - b) for a, b in aucs):.4f}"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
