"""How long the console takes to show the first page of a gallery of 20,000 flags.

usage: gallery.py SHARED [FLAGS]

A delivery of real films is audited. Its tables are then filled up with flagged rows, and the gateway is started anew.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import polars as pl
from common import timed
from playwright.sync_api import sync_playwright

from gateway import TOKEN, Api, GatewayServer

FILMS = 96


def fill_up(job, size):
    """The first rows stay those of the real films, so the first page has their pictures."""
    images = pl.read_csv(job / "files/images.csv", infer_schema=False)
    number = pl.int_range(pl.len())
    rows = pl.concat([images] * (size // images.height + 1)).head(size)
    is_real = number < images.height
    rows = rows.with_columns(
        path=pl.when(is_real).then("path").otherwise(pl.format("more/{}.png", number)),
        image_id=pl.when(is_real).then("image_id").otherwise(number.cast(pl.String).str.zfill(32)),
    )
    found = {"flag": pl.lit("suspect_label"), "check": pl.lit("labels"), "score": 2 - number / size}
    flags = rows.select("path", "frame", **found, detail=None, action=pl.lit("review"), dataset="dataset")
    outcome = json.loads((job / "outcome.json").read_text())
    for name, table in {"images.csv": rows, "flags.csv": flags}.items():
        outcome["files"][name] = (job / "files" / name).write_bytes(table.write_csv().encode())
    (job / "outcome.json").write_text(json.dumps(outcome))


def show(browser, url):
    """Seconds until the tiles are there, and until every picture on the screen is."""
    page = browser.new_page(
        viewport={"width": 1366, "height": 768}, extra_http_headers={"Authorization": f"Bearer {TOKEN}"}
    )
    tiles, _ = timed(lambda: (page.goto(url, wait_until="commit"), page.locator(".tile").nth(47).wait_for()))
    seen = "[...document.querySelectorAll('.tile img')].filter(i => i.getBoundingClientRect().top < innerHeight)"
    pictures, _ = timed(lambda: page.wait_for_function(f"() => {seen}.every(i => i.naturalWidth)"))
    page.wait_for_load_state("networkidle")
    page.close()
    return f"{tiles:.2f} s, with its pictures {tiles + pictures:.2f} s"


def main(shared, size=20_000):
    files = sorted((Path(shared) / "data/rsna").glob("*.dcm"))[:FILMS]
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        store = Path(folder, "store")
        with GatewayServer(
            Path(folder), {"HILUM_STORE": store, "HILUM_TOKEN": TOKEN, "HILUM_SCAN_SECONDS": 30}
        ) as gateway:
            api = Api([gateway.url])
            path = api.deliver(
                api.new_site(), "june", {f"{'ab'[n % 2]}/{n}.dcm": f.read_bytes() for n, f in enumerate(files)}
            )
            fill_up(store / "audits" / api("GET", path)["job_id"], int(size))
            gateway.kill()
            gateway.start()
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
            )
            browser.new_page().goto(f"{gateway.url}/sign-in")
            url = f"{gateway.url}{path}/review"
            print(f"The first page, after a restart: {show(browser, url)}")
            print(f"Again: {show(browser, url)}")
            seconds, done = timed(lambda: api("POST", f"{path}/reviews", json={"ruling": "confirm", "filter": {}}))
            print(f"Confirming {done['changed']:,} flags at once: {seconds:.2f} s")
            print(f"The first page then: {show(browser, url)}")
            seconds, _ = timed(lambda: api.review(path, "undo", api.flags(path, page_size=1)))
            print(f"One more review, and a page: {seconds:.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
