"""The reports in a real browser, on a study in which every name is hostile."""

import csv
import io
import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import ammd
from ammd.workflow.samples import compare_files

SCRIPT, IMAGE = "</script><script>window.ran=1</script>", "<img src=x onerror=window.ran=1>"
NAMES = ["<script>", "=1+1", SCRIPT, IMAGE, "@SUM(A1)", "$a^$", "{{7*7}}", "../up", "<!--", "患者 &amp;"]
MARKERS = ["<b>CD3</b>", "=CD4", IMAGE]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("hostile"), np.random.default_rng(0)
    cells = pd.DataFrame(rng.normal(size=(2000, 3)), columns=MARKERS)
    cells.iloc[:1000:3, 0] += 6
    cells["sample"], cells["group"] = np.repeat(NAMES, 200), np.repeat([IMAGE, "=control"], 1000)
    cells["run"] = np.tile(np.repeat([SCRIPT, "+b"], 200), 5)
    cells.to_csv(path := folder / "cells.csv", index=False)
    ammd.compare(path, group="group", batch="run", n_references=24, rng=0, out=folder / "out", copies=True)
    compare_files([path], sample="group", report=folder / "test.html", read={}, rng=0)
    return folder


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, folder):
    """Open a page offline. It must raise no error, fetch nothing and run none of the user's text."""
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))

    def open_page(name):
        address = (folder / name).as_uri()
        page.on("request", lambda request: request.url == address or faults.append(request.url))
        page.goto(address)
        return page

    yield open_page
    assert faults == []
    assert page.evaluate("[window.ran, document.images.length, document.scripts.length]") == [None, 0, 2]
    page.close()


def picture(page):
    return page.locator(".panel svg").first.inner_html()


def red_pixels(element):
    pixels = imread(io.BytesIO(element.screenshot()))
    return (pixels[..., 0] > pixels[..., 2] + 0.2).sum()


@pytest.mark.parametrize("name", ["out/report.html", "test.html"])
def test_a_page_leads_with_the_answer_and_plots_any_pair(visit, name):
    page = visit(name)
    assert IMAGE in page.inner_text("h1")
    assert "differ (p = " in page.inner_text("h1")
    assert sorted(page.locator("[name=x] option").all_inner_texts()) == sorted(MARKERS)
    pictures = set()
    for marker in MARKERS:
        page.select_option("[name=x]", label=marker)
        pictures.add(picture(page))
    assert len(pictures) == 3
    page.set_viewport_size({"width": 400, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_region_s_link_shows_its_cells(visit):
    page = visit("out/report.html")
    before, link = picture(page), page.locator("#answer a").first
    link.click()
    assert page.inner_text("[name=only] option:checked").endswith(link.inner_text())
    assert picture(page) != before


def test_the_cells_are_drawn_and_can_be_saved(visit):
    page = visit("out/report.html")
    assert red_pixels(page.locator(".panel svg").first) > 2000
    with page.expect_download() as download:
        page.get_by_text("Save as SVG").first.click()
    saved = ElementTree.parse(download.value.path()).getroot()
    assert saved.tag == "{http://www.w3.org/2000/svg}svg"
    assert {MARKERS[0], f"more in {IMAGE}"} <= set(saved.itertext())


def test_each_region_shows_every_sample_s_share(visit, folder):
    strips = visit("out/report.html").locator(".strip svg")
    shares = pd.read_csv(folder / "out/tables/region_shares.csv", index_col=0)
    assert strips.count() == shares.shape[1]
    assert red_pixels(strips.first) > 10
    across = np.sort(np.array(re.findall(r"M(\d+)", strips.first.inner_html()), int))
    assert across - 3 == pytest.approx(np.sort(150 * shares["region_1"] / shares["region_1"].max()), abs=0.51)


def test_each_point_is_named_and_can_be_followed(visit, folder):
    page = visit("out/report.html")
    samples = pd.read_csv(folder / "out/tables/samples.csv")
    marks = page.locator("#samples svg").first.locator("use[data-sample]")
    across = dict(marks.evaluate_all("marks => marks.map(m => [m.textContent, m.x.baseVal.value])"))
    assert sorted(across) == sorted(NAMES)
    assert (
        np.corrcoef([across[name.removeprefix("'")] for name in samples["sample"]], samples["map_1"])[0, 1]
        > 0.9999
    )
    marks.first.dispatch_event("click")
    assert page.locator("tr.followed td").first.text_content() == marks.first.text_content()


def test_names_stay_text_in_every_file(folder):
    for path in (folder / "out").rglob("*.csv"):
        cells = [cell for row in csv.reader(path.read_text("utf-8").splitlines()) for cell in row]
        assert not [cell for cell in cells if cell.startswith(("=", "+", "@"))]
    for path in (folder / "out").rglob("*.svg"):
        assert not [node for node in ElementTree.parse(path).iter() if node.tag.endswith(("script", "img"))]
    assert sorted(json.loads((folder / "out/summary.json").read_text())["markers"]) == sorted(MARKERS)
    assert len(list((folder / "out/copies").iterdir())) == len(NAMES)
