"""`helm test`: audits a few drawn films on the server named by the first argument, through all five services.

A second argument is the gateway's URL, which must then show the same job.
"""

import os
import secrets
import ssl
import sys
import tempfile
import urllib.request
from pathlib import Path

import hilum
from hilum.cli.demo import draw_dataset

CHECKS = ["files", "duplicates", "segmentation", "shortcuts", "attention"]


def ask_gateway(url: str) -> None:
    context = ssl.create_default_context(cafile=os.environ.get("HILUM_TLS_CA"))
    # A certificate from before the gateway was enabled does not name it.
    context.check_hostname = False
    if certificate := os.environ.get("HILUM_TLS_CERT"):
        context.load_cert_chain(certificate, os.environ["HILUM_TLS_KEY"])
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    opener.addheaders = [("Authorization", f"Bearer {os.environ['HILUM_TOKEN'].strip()}")]
    opener.open(url, timeout=60).close()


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
    for gateway in sys.argv[2:]:
        ask_gateway(f"{gateway}/api/v1/jobs/{job_id}")
        print("The gateway shows the job.")
    client.delete(job_id)
print("The audit completed.")
