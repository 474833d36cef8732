"""Takes the README's picture of the demo's report. It needs Playwright and Chromium.

hilum demo
python docs/pictures/report.py hilum-demo/report.html
"""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

WINDOW = {"width": 1200, "height": 655}
"""The report's first screen."""

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
    )
    page = browser.new_page(viewport=WINDOW)
    page.goto(Path(sys.argv[1]).resolve().as_uri())
    picture = Image.open(io.BytesIO(page.screenshot()))
picture.convert("RGB").quantize(256).save(Path(__file__).with_suffix(".png"), optimize=True)
