"""The reports of `ammd test` and `ammd screen`."""

import numpy as np
import pandas as pd
import pytest

from ammd.report import is_test_report
from ammd.report.screen import screen_report
from ammd.wording.answer import Answer
from ammd.words import percent
from ammd.workflow.samples import compare_files

IMAGE = "<img src=x onerror=window.ran=1>"


def write_report(folder, tables):
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    files, path = [folder / f"{name}.csv" for name in tables], folder / "report.html"
    return compare_files(files, sample=None, report=path, read={}, rng=0).result, path


@pytest.fixture(scope="module")
def three(visit, tmp_path_factory):
    """Sample a lies to the right in x, b lies higher in y, and c has neither."""
    rng = np.random.default_rng(0)
    shifts = {"a": [8, 0, 0], "b": [0, 1.5, 0], "c": [0, 0, 0]}
    tables = {
        name: pd.DataFrame(rng.normal(shift, 1, (300, 3)), columns=["x", "y", IMAGE])
        for name, shift in shifts.items()
    }
    result, path = write_report(tmp_path_factory.mktemp("three"), tables)
    with visit(path) as report:
        yield result, report


def test_red_is_only_where_that_sample_has_more(three):
    _, report = three
    report.page.select_option("[name=x]", label="x")
    report.page.select_option("[name=y]", label="y")
    report.page.select_option("[name=colour]", label="enrichment in b")
    assert "more in b" in report.words("points")
    pixels = report.pixels("points")[30:-70, 50:-80]
    is_red, is_blue = pixels[..., 0] > pixels[..., 2] + 50, pixels[..., 2] > pixels[..., 0] + 50
    height, width = is_red.shape
    assert is_red[: height // 2, : width // 2].sum() > 500
    assert is_red[:, width // 2 :].sum() == 0
    assert is_blue[:, width // 2 :].sum() > 500
    assert is_red[2 * height // 3 :].sum() == 0


def test_each_pair_has_its_own_size_colour_and_columns(three):
    result, report = three
    rows = {row[0]: row for row in report.rows("pairs")}
    assert rows["a and c"][2].startswith("x")
    assert rows["b and c"][2].startswith("y")
    assert rows["b and c"][1].startswith(percent(result.pairs[2].effect_size))
    pixels, marks = report.pixels("heatmap", "pairs"), report.marks("heatmap", "pairs")
    corner = report.figure("heatmap", "pairs").locator(".plot").bounding_box()
    colours = {tuple(pixels[int(y - corner["y"]), int(x - corner["x"]) + 20]) for x, y in marks}
    assert len(colours) >= 2

    report.page.mouse.click(*marks[-1])
    assert "Pair b and c" in report.words("points")
    assert report.page.inner_text("[name=x] option:checked") == "y"
    report.page.keyboard.press("Escape")


def test_a_mixed_table_shows_levels_gaps_and_rules(visit, tmp_path, rng):
    def table(share, gaps):
        age = np.where(rng.random(500) < gaps, np.nan, rng.normal(40, 9, 500))
        return pd.DataFrame({"age": age, "plan": rng.choice([IMAGE, "basic"], 500, p=[share, 1 - share])})

    result, path = write_report(tmp_path, {"old": table(0.2, 0), "new": table(0.6, 0.2)})
    with visit(path, {"width": 390, "height": 800}) as report:
        assert {"basic", "missing"} <= set(report.words("histograms").split())
        assert [row[:2] for row in report.rows("columns")] == [[c.column, c.change] for c in result.changes]
        report.page.locator("[data-table=rules] td button").first.click()
        assert f"Rule {result.rules[0].text}" in report.words("points")
        assert report.cut_text() == []


def test_a_screen_ranks_its_samples_and_marks_one_everywhere(visit, tmp_path, rng):
    dates = pd.date_range("2024-01-01", periods=250)
    distances = np.r_[rng.uniform(0, 0.3, 240), np.linspace(1, 2, 10)]
    is_hit, pvalues = distances >= 1, np.exp(-10 * distances**2)
    table = pd.DataFrame(
        {
            "n_rows": 50,
            "distance": distances,
            **{f"effect_size{end}": distances / 3 for end in ("", "_low", "_high")},
            "pvalue": pvalues,
            "pvalue_adjusted": pvalues,
            "top_columns": np.where(is_hit, IMAGE, ""),
            "cluster": is_hit.astype(int),
            **{name: np.where(is_hit, rng.normal(size=250), np.nan) for name in ("map_1", "map_2")},
            "date": dates,
        },
        dates.strftime("%Y-%m-%d"),
    )
    shifts = pd.DataFrame({IMAGE: distances}, table.index)
    page = screen_report(
        table, Answer("found", "Ten differ.", ""), shifts=shifts, flags=[], reading=[], settings={}, method=""
    )
    (path := tmp_path / "screen.html").write_text(page, "utf-8")
    assert is_test_report(path.read_bytes())
    with visit(path) as report:
        assert [row[0] for row in report.rows("samples")[:10]] == list(table.index[:-11:-1])
        marks = report.dots("scatter", "volcano")
        assert np.corrcoef(np.sort(marks[:, 0]), np.sort(distances))[0, 1] > 0.9999
        report.page.mouse.click(*marks[marks[:, 0].argsort()[-4]])
        for name, item in (
            ("scatter", "volcano"),
            ("scatter", "map"),
            ("scatter", "course"),
            ("heatmap", "shifts"),
        ):
            assert f"Sample {table.index[-4]}" in report.words(name, item)
        report.search(weakest := table["distance"].idxmin())
        assert report.rows("samples")[-1][0] == weakest
        assert f"Sample {weakest}" in report.words("scatter", "course")
