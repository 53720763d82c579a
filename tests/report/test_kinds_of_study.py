"""What the report draws for each kind of study."""

import re

import anndata
import numpy as np
import pandas as pd
import pytest

import ammd


def cells(rng, sheet, shift):
    """Two populations in each sample of the sheet. `shift` moves the marker pS6 in the one with CD20."""
    frames = []
    for row in sheet.to_dict("records"):
        values = rng.normal(0, 1, (100, 3))
        values[:40] += [6, shift(row), 0]
        frames.append(pd.DataFrame(values, columns=["CD20", "pS6", "CD3"]).assign(**row))
    return pd.concat(frames, ignore_index=True)


@pytest.fixture
def show(visit, tmp_path):
    def opened(analysis):
        (path := tmp_path / "report.html").write_text(analysis.report(), "utf-8")
        return visit(path)

    return opened


def test_pairs_are_joined_and_a_state_is_shown_in_its_population(show, rng):
    sheet = pd.DataFrame({"sample": range(16), "donor": np.arange(16) // 2, "arm": ["before", "after"] * 8})
    table = cells(rng, sheet, lambda row: 4 * (row["arm"] == "after"))
    analysis = ammd.compare(
        table, sample="sample", group="arm", subject="donor", markers=list(table)[:3], rng=0
    )
    with show(analysis) as report:
        marks = report.marks("shares")
        joins = report.figure("shares").locator(".shapelayer path").first.get_attribute("d")
        ends = np.array(re.findall(r"([\d.]+),([\d.]+)", joins), float)
        drawn, expected = ((places - places.min(axis=0)).reshape(8, 4) for places in (ends, marks))
        assert drawn[drawn[:, 0].argsort()] == pytest.approx(expected[expected[:, 0].argsort()], abs=0.5)

        report.page.locator("#answer a", has_text="pS6 rises").click()
        assert f"State pS6 in {analysis.study.states['population'][0]}" in report.words("heatmap", "states")
        pixels = report.pixels("shift")[30:280]
        is_red, is_blue = pixels[..., 0] > pixels[..., 2] + 80, pixels[..., 2] > pixels[..., 0] + 80
        # The first in reading order is the peak.
        assert np.argwhere(is_red)[0, 1] > np.argwhere(is_blue)[0, 1] + 100


def test_survival_has_curves_and_hazard_ratios_and_an_anndata_keeps_its_umap(show, rng):
    sheet = pd.DataFrame(
        {"sample": list("abcdefghijkl"), "days": np.arange(12) * 30 + 10, "died": [1, 1, 0] * 4}
    )
    table = cells(rng, sheet, lambda row: -row["days"] / 60).sample(frac=1, random_state=0).rename(index=str)
    obs = table.iloc[:, 3:].assign(kind=np.where(table["CD20"] > 3, "B", "T"))
    adata = anndata.AnnData(table.iloc[:, :3], obs)
    adata.obsm["X_umap"] = rng.random((len(obs), 2)) + np.outer(obs["kind"] == "B", [0, 3])
    analysis = ammd.compare(adata, sample="sample", duration="days", event="died", cell_types="kind", rng=0)
    with show(analysis) as report:
        assert "high risk (6)" in report.words("survival")
        assert "Hazard ratio" in report.words("effects", "regions")
        report.search("Cell type B")
        report.page.select_option("[name=colour]", label="cell type")
        assert "UMAP 1" in report.words("cellMap")
        pixels = report.pixels("cellMap")[30:400]
        is_red = pixels[..., 0] > pixels[..., 2] + 80
        assert is_red[:140].sum() > 1000
        assert is_red[140:].sum() == 0


def test_without_a_finding_the_answer_says_what_could_have_been_found(show, rng):
    sheet = pd.DataFrame({"sample": range(12), "arm": list("abc") * 4})
    analysis = ammd.compare(cells(rng, sheet, lambda row: 0), sample="sample", group="arm", rng=0)
    assert analysis.pvalue > 0.05
    with show(analysis) as report:
        assert f"{analysis.study.detectable_fold_change:.1f}-fold" in report.page.inner_text("#answer")
        assert len(report.rows("pairs")) == 3
        assert len(re.findall("[abc]: [^:]+ of all cells", report.words("gate"))) == 3


def test_crohn_s_first_lines_tell_one_story(shared):
    analysis = ammd.compare(shared / "data/crohn/samples.csv", group="label", n_permutations=199, rng=0)
    named = " ".join(map(str, analysis.answer.findings))
    assert analysis.study.top_markers[0] in analysis.answer.lead
    assert all(marker in named for marker in analysis.study.top_markers[:2])
