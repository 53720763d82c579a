"""The report of a large study: its size, and how long it takes to write, to open and to answer a click."""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

import ammd
from benchmarks import harness

# Resolves, with the page's own clock, once no figure in view is waiting to be drawn and the page is painted.
SETTLED = """async (whole) => {
  const isInView = (box) => box.bottom > 0 && box.top < innerHeight;
  const isWaiting = (figure) => whole || isInView(figure.getBoundingClientRect());
  const isStarted = () => document.querySelector("figure[aria-busy]");
  while (!isStarted() || [...document.querySelectorAll("figure[aria-busy=true]")].some(isWaiting)) {
    await new Promise(requestAnimationFrame);
  }
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now();
}"""
# Where in the window one of a figure's dots is.
SAMPLE_PLACE = """(plot, position) => {
  const path = [...plot.querySelectorAll(".shapelayer path")].find((p) => parseInt(p.style.strokeWidth) > 2);
  const [x, y] = path.getAttribute("d").split("M")[position + 1].split(/[,L]/).map(Number);
  return [plot.getBoundingClientRect().x + x, plot.getBoundingClientRect().y + y];
}"""
# What is scrolled into view, and the elements to click; None for the dots of a figure.
CLICKS = {
    "Click a sample on the map": ("[data-figure=sampleMap]", None),
    "Click a sample in a region's shares": ("[data-figure=shares]:visible", None),
    "Click a sample in the table": ("[data-table=samples]", "[data-table=samples] td button"),
    "Click a region": ("[data-table=regions]", "[data-table=regions] td button"),
    "Click a pair of markers": ("[data-table=slices]", "[data-table=slices] td button"),
    "Sort the samples": ("[data-table=samples]", "[data-table=samples] th"),
}


def large_study(n_samples, n_markers, n_cells):
    """Twelve populations, of which one is commoner in the cases."""
    (rng,) = harness.generators("report", 1)
    centres = rng.choice([0.0, 3.0], (12, n_markers), p=[0.7, 0.3])
    frames = []
    for sample in range(n_samples):
        is_case = sample % 2 == 1
        shares = rng.dirichlet([60 if is_case else 20] + [20] * 11)
        cells = rng.normal(centres[rng.choice(12, n_cells, p=shares)], 0.6)
        frame = pd.DataFrame(5 * np.sinh(cells), columns=[f"CD{number + 1}" for number in range(n_markers)])
        frames.append(frame.assign(sample=f"donor_{sample:03}", group="case" if is_case else "control"))
    table = pd.concat(frames, ignore_index=True)
    return ammd.compare(table, sample="sample", group="group", cytometry=True, cofactor=5, rng=0)


def click_seconds(page, place, targets, repeats):
    """The median over clicks on different targets, each made when the page is at rest."""
    times = []
    for repeat in range(repeats):
        page.locator(place).first.scroll_into_view_if_needed()
        if targets is None:
            page.mouse.move(*page.locator(place).first.locator(".plot").evaluate(SAMPLE_PLACE, repeat))
        else:
            page.locator(targets).nth((repeat + 1) % page.locator(targets).count()).hover()
        page.evaluate(SETTLED, True)
        page.mouse.down()
        page.mouse.up()
        times.append(page.evaluate(SETTLED, False) - page.evaluate("window.clickedAt"))
        assert targets or page.inner_text("#chosen"), "the click missed"
        page.keyboard.press("Escape")
    return float(np.median(times)) / 1000


def report_page(quick):
    analysis = large_study(12, 4, 100) if quick else large_study(500, 40, 400)
    analysis.report()  # a study works its parts out when they are first asked for
    start = time.perf_counter()
    text = analysis.report()
    yield {"Measure": "Write the page (s)", "Value": time.perf_counter() - start}
    yield {"Measure": "Size (MB)", "Value": len(text.encode()) / 1e6}

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        path = Path(folder) / "report.html"
        path.write_text(text, "utf-8")
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("google-chrome")
        )
        page = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True)
        page.add_init_script(
            "addEventListener('mouseup', () => (window.clickedAt = performance.now()), true)"
        )
        page.goto(path.as_uri(), wait_until="commit")
        yield {
            "Measure": "Open: the first screen is drawn (s)",
            "Value": page.evaluate(SETTLED, False) / 1000,
        }
        yield {"Measure": "Open: every figure is drawn (s)", "Value": page.evaluate(SETTLED, True) / 1000}
        for name, (place, targets) in list(CLICKS.items())[-1 if quick else 0 :]:
            yield {"Measure": f"{name} (s)", "Value": click_seconds(page, place, targets, 1 if quick else 3)}


if __name__ == "__main__":
    harness.run(__doc__, report_page=report_page)
