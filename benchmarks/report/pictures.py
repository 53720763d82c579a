"""Redraws the manual's pictures of the report, from the stimulated blood cells of ../shared/data/bcrxl."""

import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import ammd
from ammd.geometry.gates.rules import Box
from benchmarks import harness

IMAGES = harness.ROOT / "docs" / "images"
SCALE = 1.5


def picture(element):
    return Image.open(io.BytesIO(element.screenshot())).convert("RGB")


def stacked(pictures, gap=20):
    size = max(part.width for part in pictures), sum(part.height + gap for part in pictures)
    whole, top = Image.new("RGB", size, "white"), 0
    for part in pictures:
        whole.paste(part, (0, top))
        top += part.height + gap
    return whole


def is_plain(gate):
    return isinstance(gate.shape, Box) and len(gate.markers) == 2


def report_pictures(quick):
    """It has no table, so it gives no rows."""
    if quick:
        return []
    analysis = ammd.compare(harness.SHARED / "data/bcrxl/samples.csv", group="label", rng=0)
    # The region that is easiest to read: the first with thresholds on two markers.
    regions = analysis.regions[[is_plain(gate) for gate in analysis.study.gates.values()]]
    position = regions.index[0] - 1
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        (path := Path(folder) / "report.html").write_text(analysis.report(), "utf-8")
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("google-chrome")
        )
        page = browser.new_page(viewport={"width": 1080, "height": 900}, device_scale_factor=SCALE)
        page.goto(path.as_uri())
        page.add_style_tag(content="#bar { position: static }")
        page.wait_for_selector("body[aria-busy=false]")
        card, states = page.locator(f".card[data-item='{position}']"), page.locator("#states")
        parts = page.locator("#answer"), card, states.locator(".row"), page.locator("#cells .row")
        pictures = {
            "report": stacked([picture(part) for part in parts]),
            "gate": picture(card.locator(".plot").first),
            "shares": picture(card.locator(".plot").last),
            "states": picture(states.locator(".plot").first),
        }
    for name, image in pictures.items():
        image.quantize(method=Image.Quantize.FASTOCTREE).save(IMAGES / f"{name}.png", optimize=True)
    return []


if __name__ == "__main__":
    harness.run(__doc__, report_pictures=report_pictures)
