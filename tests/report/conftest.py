"""A real browser, and ways to ask what a page has drawn."""

import io
import re
import shutil
from contextlib import contextmanager
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.image import imread

DESKTOP = {"width": 1200, "height": 900}


class Report:
    """An open page."""

    def __init__(self, page):
        self.page = page

    def wait(self):
        self.page.wait_for_selector("body[aria-busy=false]")

    def figure(self, name, item=""):
        """Scrolled into view, and drawn."""
        selector = f"[data-figure={name}]:visible" + (f"[data-item='{item}']" if item else "")
        figure = self.page.locator(selector).first
        figure.evaluate(
            """async (figure) => {
              figure.scrollIntoView({ block: "center" });
              while (figure.ariaBusy !== "false") await new Promise((resolve) => setTimeout(resolve, 10));
            }"""
        )
        return figure

    def words(self, name, item=""):
        """All the text inside a figure."""
        lines = (
            self.figure(name, item)
            .locator("svg text")
            .evaluate_all(
                "texts => texts.flatMap(t => t.querySelector('.line') ? [...t.children] : [t])"
                ".map(line => line.textContent)"
            )
        )
        return " ".join(" ".join(lines).replace("\u200b", "").split())

    def pixels(self, name, item=""):
        """The browser decodes a figure's bitmaps after it is drawn, so wait until the picture is steady."""
        plot = self.figure(name, item).locator(".plot")
        plot.evaluate("plot => Promise.allSettled([...plot.querySelectorAll('image')].map(i => i.decode()))")
        before, picture = None, plot.screenshot()
        while picture != before:
            self.page.wait_for_timeout(150)
            before, picture = picture, plot.screenshot()
        return np.rint(255 * imread(io.BytesIO(picture))[..., :3])

    def marks(self, name, item=""):
        """The centre of each mark of a figure, in the window."""
        figure = self.figure(name, item)
        boxes = figure.locator(".point").evaluate_all(
            "marks => marks.map(m => m.getBoundingClientRect().toJSON())"
        )
        return np.array([(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2) for box in boxes])

    def dots(self, name, item=""):
        """The same, where the samples are so many that they are plain dots. They come colour by colour."""
        plot = self.figure(name, item).locator(".plot")
        paths = plot.locator(".shapelayer path").evaluate_all(
            "paths => paths.filter(p => parseFloat(p.style.strokeWidth) > 2).map(p => p.getAttribute('d'))"
        )
        corner = plot.bounding_box()
        places = np.array(re.findall(r"M([-\d.]+),([-\d.]+)", "".join(paths)), float)
        return places + np.array([corner["x"], corner["y"]])

    def rows(self, table):
        rows = self.page.locator(f"[data-table={table}] tbody tr")
        return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.textContent))")

    def search(self, text):
        self.page.fill("#search", text)
        self.page.press("#search", "Enter")

    def save(self, host):
        """The name and the text of the file that a figure or a table saves."""
        self.page.wait_for_timeout(120)  # Chromium drops downloads beyond ten a second
        with self.page.expect_download() as download:
            host.get_by_text("Save as").click()
        return download.value.suggested_filename, download.value.path().read_text("utf-8")

    def saved_svg(self, name, item=""):
        file_name, text = self.save(self.figure(name, item))
        return file_name, ElementTree.fromstring(text)

    def cut_text(self):
        """Any text that runs out of its figure, or out of the page."""
        self.wait()
        return self.page.evaluate(
            """() => [...document.querySelectorAll(".plot svg text, td, th")].filter((node) => {
              const box = node.getBoundingClientRect();
              const frame = (node.closest(".plot") ?? document.documentElement).getBoundingClientRect();
              const across = Math.max(frame.left - box.left, box.right - frame.right);
              const down = Math.max(frame.top - box.top, box.bottom - frame.bottom);
              return box.width > 0 && Math.max(across, down) > 2;
            }).map((node) => node.textContent)"""
        )


@pytest.fixture(scope="session")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture(scope="session")
def visit(browser):
    @contextmanager
    def opened(path, viewport=DESKTOP):
        """Open a page offline. It must raise no error, fetch nothing and run none of the user's text."""
        page, faults = browser.new_page(offline=True, viewport=viewport), []
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on(
            "request",
            lambda request: request.url.startswith((path.as_uri(), "blob:")) or faults.append(request.url),
        )
        page.goto(path.as_uri())
        report = Report(page)
        report.wait()
        yield report
        assert faults == []
        assert page.evaluate("[window.ran, document.images.length, document.scripts.length]") == [None, 0, 3]
        page.close()

    return opened
