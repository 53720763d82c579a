"""What a reader can do in a cohort's report. Names are hostile; one sample is far off, one mislabelled."""

import csv
import io
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

import ammd
from ammd.words import p_value, percent

SCRIPT, IMAGE = "</script><script>window.ran=1</script>", "<img src=x onerror=window.ran=1>"
HOSTILE = ["=1+1", SCRIPT, IMAGE, "@SUM(A1)", "$a^$", "{{7*7}}", "%{x}", "<!--", "患者 &amp;", "<b>bold</b>"]
NAMES = [*HOSTILE, *(f"s{number}" for number in range(10, 28)), "far", "swapped"]
CASE, CONTROL = "<i>ill</i>", "control"
MARKERS = ["PD1 Y710-PC5.5-H", "CD4<br>b", "CD8"]
A4_WIDTH = 703  # in pixels, within the margins
YELLOW = [255, 212, 0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cohort")


@pytest.fixture(scope="module")
def analysis(folder):
    rng, frames = np.random.default_rng(0), []
    for position, name in enumerate(NAMES):
        is_case, cells = position % 2 == 1, rng.normal(1, 0.5, (150, 3))
        cells[: rng.integers(35, 55) if is_case and name != "swapped" else rng.integers(3, 12), 0] += 4
        cells[:, 1] += rng.normal(0, 0.1)
        cells[:, 2] += 6 if name == "far" else rng.normal(0, 0.1)
        frames.append(
            pd.DataFrame(5 * np.sinh(cells), columns=MARKERS).assign(
                sample=name, group=CASE if is_case else CONTROL
            )
        )
    pd.concat(frames).to_csv(path := folder / "cells.csv", index=False)
    options = {"cytometry": True, "cofactor": 5, "n_references": 24, "n_permutations": 199, "rng": 0}
    return ammd.compare(path, sample="sample", group="group", case=CASE, out=folder / "out", **options)


@pytest.fixture(scope="module")
def opened(visit, folder, analysis):
    with visit(folder / "out/report.html") as report:
        yield report


@pytest.fixture
def report(opened):
    opened.page.keyboard.press("Escape")
    return opened


def count(pixels, colour):
    return int((np.abs(pixels - colour).max(axis=2) < 20).sum())


def test_the_answer_is_in_plain_words(report):
    answer, method = report.page.inner_text("#answer"), report.page.inner_text("#method")
    assert CASE in report.page.inner_text("h1")
    assert not re.search("relabelling|witness|spectral", answer, re.IGNORECASE)
    assert "--" not in method


def test_a_gate_is_drawn_at_its_threshold_in_instrument_units(report, analysis):
    gate, figure = analysis.study.gates[1], report.figure("gate", "0")
    assert gate.markers[0] == MARKERS[0]
    ticks = figure.locator(".xtick text").evaluate_all(
        "ticks => ticks.map(t => [t.textContent, t.transform.baseVal[0].matrix.e])"
    )
    ticks = dict(ticks)
    slope = (ticks["100"] - ticks["0"]) / np.arcsinh(100 / 5)
    assert ticks["10"] == pytest.approx(ticks["0"] + slope * np.arcsinh(10 / 5), abs=1)
    outline = figure.locator(".shapelayer path[d*=L]").first.get_attribute("d")
    edges = (np.array(re.findall(r"[ML]([-\d.]+),", outline), float) - ticks["0"]) / slope
    threshold = next(limit for limit in (gate.shape.lows[0], gate.shape.highs[0]) if np.isfinite(limit))
    assert np.abs(edges - threshold).min() < 0.03


def test_the_printed_shares_are_the_counted_ones(report, analysis):
    region = analysis.regions.loc[1]
    assert f"{CASE}: {percent(region['share_case'])} of all cells" in report.words("gate", "0")
    assert percent(region["share_rest"]) in report.rows("regions")[0]
    heights = -report.marks("shares", "0")[:, 1]
    assert np.corrcoef(heights, analysis.study.region_shares[1])[0, 1] > 0.9999


def test_a_marker_is_named_without_its_channel(report):
    for figure in ("gate", "sides", "densities", "ranking"):
        assert "PD1" in report.words(figure)
        assert "Y710" not in report.words(figure)
    assert MARKERS[1] in report.words("ranking")


def test_a_click_on_the_map_marks_the_sample_in_every_figure(report, analysis):
    figures = ["sampleMap", "distances", "densities", "shares", "gate", "predictions"]
    before = report.pixels("cellMap")
    assert count(report.pixels("sampleMap"), YELLOW) == 0
    report.page.mouse.click(*report.marks("sampleMap")[0])  # the ring around the far sample
    for figure in figures:
        assert count(report.pixels(figure), YELLOW) > 40, figure
    for figure in [*figures, "cellMap", "points", "sides", "slices"]:
        assert "Sample far" in report.words(figure), figure
    assert (report.pixels("cellMap") != before).any(axis=2).mean() > 0.02
    row = report.page.locator("[data-table=samples] tr", has_text="Far from all")
    assert row.evaluate("row => getComputedStyle(row).backgroundColor") == "rgb(255, 241, 168)"


def test_a_click_in_the_table_marks_that_sample_s_own_point(report, analysis):
    name = report.rows("samples")[2][0]
    report.page.locator("[data-table=samples] tbody tr").nth(2).click()
    marks = report.marks("shares", "0")
    assert marks[-1] == pytest.approx(marks[analysis.study.names.index(name)], abs=0.5)
    assert f"Sample {name}" in report.words("shares", "0")


def test_a_click_on_a_density_chooses_its_sample(report):
    report.page.select_option("[name=marker]", label="CD8")
    pixels, box = (
        report.pixels("densities")[30:200],
        report.figure("densities").locator(".plot").bounding_box(),
    )
    rows, columns = np.nonzero(np.ptp(pixels[:, 600:], axis=2) > 50)  # only the far sample has cells there
    report.page.mouse.click(box["x"] + 600 + int(columns[0]), box["y"] + 30 + int(rows[0]))
    assert "Sample far" in report.words("densities")


def test_the_keyboard_reaches_a_sample(report, analysis):
    report.search("s17")
    assert "Sample s17" in report.words("sampleMap")
    report.figure("sampleMap").locator(".plot").focus()
    report.page.keyboard.press("ArrowRight")
    following = analysis.study.names[analysis.study.names.index("s17") + 1]
    assert f"Sample {following}" in report.words("sampleMap")
    report.page.locator("[data-table=samples] th button").last.focus()
    for key in ("Tab", "Enter"):
        report.page.keyboard.press(key)
    assert f"Sample {report.rows('samples')[0][0]}" in report.words("sampleMap")


def test_the_last_region_is_named_coloured_and_saved(report, analysis):
    number = len(analysis.regions)
    name = f"Region {number}: {analysis.regions.at[number, 'name']}"
    report.search(f"region {number}")
    report.page.select_option("[name=colour]", label="CD8")
    assert name in report.words("points")
    assert (np.ptp(report.pixels("points")[40:300, 60:-80], axis=2) > 50).sum() > 100
    card = report.page.locator(".card.chosen [data-figure=gate]")
    file_name, text = report.save(card)
    assert file_name.startswith(f"Region {number} ")
    assert ElementTree.fromstring(text).findtext("{*}title") == name


def test_every_figure_saves_as_svg_with_its_text_and_no_markup_of_the_user_s(report):
    report.search(IMAGE)
    report.wait()
    for figure in report.page.locator("[data-figure]:visible").all():
        svg = ElementTree.fromstring(report.save(figure)[1])
        assert svg.findtext("{*}title") == figure.locator(".plot").get_attribute("aria-label")
        assert len(svg.findall(".//{*}text")) >= 2
        assert not {node.tag.split("}")[1] for node in svg.iter()} & {"script", "img", "a", "foreignObject"}
    assert f"Sample\N{SPACE}{IMAGE}" in "".join(report.saved_svg("sampleMap")[1].itertext())


def test_every_table_saves_all_its_rows_and_none_is_a_formula(report, analysis):
    saved = {}
    for table in report.page.locator("[data-table]").all():
        saved[table.get_attribute("data-table")] = rows = list(csv.reader(io.StringIO(report.save(table)[1])))
        assert not [cell for row in rows for cell in row if cell.startswith(("=", "@"))]
    assert sorted(row[0].removeprefix("'") for row in saved["samples"][1:]) == sorted(NAMES)
    regions = pd.DataFrame(saved["regions"][1:], columns=saved["regions"][0])
    assert regions["share_case"].astype(float).tolist() == pytest.approx(
        analysis.regions["share_case"].tolist()
    )


def test_a_header_sorts_all_the_rows_both_ways(report, analysis):
    header = report.page.locator("[data-table=samples] th", has_text="Held-out")
    ordered = analysis.study.validation.predictions.sort_values().index
    for expected in ordered[0], ordered[-1]:
        header.click()
        assert report.rows("samples")[0][0] == expected


def test_misclassified_samples_are_named_and_found_on_the_map(report):
    assert "swapped" in report.page.inner_text("#misclassified")
    report.page.select_option("[name=sampleColour]", label="misclassification")
    assert "swapped" in report.words("sampleMap")
    assert count(report.pixels("sampleMap"), [201, 69, 47]) > 60
    report.page.select_option("[name=sampleColour]", index=0)


def test_one_far_sample_leaves_the_rest_readable(report, analysis):
    odd = analysis.study.samples["odd"].to_numpy()
    assert list(analysis.study.samples.index[odd]) == ["far"]
    marks = report.marks("sampleMap")[1:]
    assert (np.ptp(marks[~odd], axis=0) > 0.65 * np.ptp(marks, axis=0)).all()
    assert (report.pixels("distances")[40:350, 120:400].mean(axis=2) < 50).mean() < 0.4


def test_the_menus_and_the_plot_agree_after_going_back(report):
    report.page.select_option("[name=x]", label="CD8")
    report.page.select_option("[name=y]", label="PD1")
    report.search("s20")
    report.page.goto("about:blank")
    report.page.go_back()
    assert "PD1 against CD8" in report.words("points")
    assert report.page.inner_text("[name=x] option:checked") == "CD8"
    assert "Sample s20" in report.words("sampleMap")


def test_a_phone_cuts_nothing_off(report):
    report.search(SCRIPT)
    report.page.set_viewport_size({"width": 390, "height": 800})
    report.page.wait_for_function("document.querySelector('[data-figure=sides] svg').clientWidth < 390")
    assert report.cut_text() == []
    assert report.page.evaluate("document.documentElement.scrollWidth") <= 390
    report.page.set_viewport_size({"width": 1200, "height": 900})


def test_paper_has_every_row_and_p_value(report, analysis):
    report.page.emulate_media(media="print")
    report.page.wait_for_selector("html.printing")
    # Text that ran off the paper would still be in the file, so its place is checked first.
    boxes = report.page.locator("td, .plot").evaluate_all(
        "all => all.map(a => a.getBoundingClientRect().toJSON())"
    )
    shown = [box for box in boxes if box["width"]]
    assert max(box["right"] for box in shown) - min(box["left"] for box in shown) < A4_WIDTH
    pages = PdfReader(io.BytesIO(report.page.pdf(format="A4"))).pages
    text = " ".join(" ".join(page.extract_text() for page in pages).split())
    assert all(re.search(rf"\bs{number} ", text) for number in range(10, 28))
    assert all(p_value(p) in text for p in analysis.regions["pvalue_adjusted"])
    assert "n_references" in text
    report.page.emulate_media(media="screen")
