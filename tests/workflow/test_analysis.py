import json
import re

import flowio
import numpy as np
import pandas as pd
import pytest

import ammd
from ammd.simulate import write_cohort


@pytest.fixture
def cells(rng):
    """A long table of 10 samples in random order. The treated ones have a cluster of their own."""
    table = pd.DataFrame(rng.normal(size=(2000, 3)), columns=["a", "b", "c"])
    donors = rng.integers(10, size=2000)
    table["tube"], table["arm"] = [f"t{n}" for n in donors], np.where(donors < 5, "treated", "control")
    table.loc[(donors < 5) & (rng.random(2000) < 0.3), "a"] += 8
    return table


@pytest.fixture
def adata(cells):
    anndata = pytest.importorskip("anndata")
    obs = cells[["tube", "arm"]].rename(index=str)
    return anndata.AnnData(obs=obs, obsm={"X_pca": cells[["a", "b", "c"]].to_numpy()})


def compare(data, **options):
    return ammd.compare(data, sample="tube", group="arm", n_references=24, rng=0, **options)


def test_results_go_into_an_anndata_only_when_asked_and_it_can_be_saved(adata, tmp_path):
    analysis = compare(adata)
    assert (list(adata.obs), dict(adata.uns)) == (["tube", "arm"], {})
    analysis.annotate(adata)
    adata.write_h5ad(tmp_path / "saved.h5ad")
    points, study = adata.obsm["X_pca"], analysis.study
    assert np.corrcoef(adata.obs["ammd_witness"], study.witness(points))[0, 1] == pytest.approx(1)
    assert 999 < adata.obs["ammd_witness"].abs().max() < 1500
    numbers = study.region_of(points)
    assert list(adata.obs["ammd_region_name"].dropna()) == list(study.regions["name"][numbers[numbers > 0]])
    assert (adata.obs["ammd_region"].isna() == (numbers == 0)).all()
    assert adata.obs["ammd_enrichment"].to_numpy() == pytest.approx(study.enrichment(points))
    assert (adata.obs["ammd_witness"][points[:, 0] > 6] > 0).all()
    assert (adata.obsm["ammd_map"] == analysis.samples.loc[adata.obs["tube"], ["map_1", "map_2"]]).all(
        axis=None
    )
    assert adata.uns["ammd"]["pvalue"] == study.pvalue == 2 / 252


def test_results_follow_the_cells_of_a_sorted_anndata(adata):
    analysis, turned = compare(adata), adata[::-1].copy()
    analysis.annotate(adata)
    analysis.annotate(turned)
    pd.testing.assert_frame_equal(turned.obs, adata.obs[::-1])
    assert (turned.obsm["ammd_map"] == adata.obsm["ammd_map"][::-1]).all()


def test_the_study_of_a_view_annotates_the_whole_anndata(adata):
    inside = (adata.obs["tube"] != "t0").to_numpy()
    compare(adata[inside]).annotate(adata)
    assert (inside == adata.obs[["ammd_witness", "ammd_enrichment"]].notna().T).all(axis=None)
    assert adata.obs["ammd_region"][~inside].isna().all()
    assert (inside == np.isfinite(adata.obsm["ammd_map"]).T).all()


def test_doses_are_plotted_in_order_and_named_with_their_column(cells):
    cells["arm"] = [(5, 5, 5, 100, 100, 100, 20, 20, 20, 20)[int(tube[1:])] for tube in cells["tube"]]
    analysis = compare(cells)
    labels = sorted(
        analysis.plot("regions").axes[0].get_xticklabels(), key=lambda label: label.get_position()
    )
    assert [label.get_text() for label in labels] == ["arm 5", "arm 20", "arm 100"]
    legend = analysis.plot("witness").axes[0].get_legend()
    assert f"more in arm {analysis.study.case}" in [text.get_text().strip() for text in legend.get_texts()]


def test_a_column_is_asked_for_by_name(adata):
    with pytest.raises(ValueError, match="group= takes the name of a column"):
        ammd.compare(adata, sample="tube", group=adata.obs["arm"])


def test_without_groups_the_answer_names_the_columns_that_could_give_some(cells):
    assert "give --group and a column: arm." in ammd.compare(cells, sample="tube", rng=0).answer.lead


def test_two_samples_get_their_distance_and_no_claim_about_clusters(cells, tmp_path):
    analysis = ammd.compare(cells[cells["tube"].isin(["t0", "t9"])], sample="tube", rng=0, out=tmp_path)
    assert analysis.answer.headline.endswith(f"t0 and t9 is {analysis.study.distances.iat[0, 1]:.2g}.")


def test_an_h5ad_is_copied_with_the_same_results_and_left_as_it_was(adata, tmp_path):
    import anndata

    adata.write_h5ad(path := tmp_path / "cells.h5ad")
    before = path.read_bytes()
    compare(path, out=tmp_path / "out", copies=True)
    compare(adata).annotate(adata)
    copy = anndata.read_h5ad(tmp_path / "out/copies/cells_ammd.h5ad")
    assert path.read_bytes() == before
    assert copy.obs["ammd_witness"].to_numpy() == pytest.approx(adata.obs["ammd_witness"].to_numpy())
    assert copy.uns["ammd"]["pvalue"] == 2 / 252


def test_a_table_gets_results_by_row_and_its_model_does_not_pool_new_samples(cells, tmp_path):
    cells.to_csv(path := tmp_path / "cells.csv", index=False)
    study = compare(path, out=tmp_path / "out", copies=True).study
    rows = pd.read_csv(tmp_path / "out/copies/t3_ammd.csv")
    own = cells[cells["tube"] == "t3"]
    assert list(rows["row"] - 1) == list(own.index)
    assert list(rows["region"]) == list(study.region_of(own[["a", "b", "c"]]))
    labels = {record["sample"]: record["label"] for record in ammd.predict(tmp_path / "out", [path])}
    assert labels == dict(zip(cells["tube"], cells["arm"], strict=True))


def test_fcs_copies_keep_the_events_and_add_the_results(tmp_path):
    sheet = write_cohort(tmp_path / "data", per_group=2, n_cells=200, rng=0)
    analysis = ammd.compare(
        sheet, group="diagnosis", n_references=16, rng=0, out=tmp_path / "out", copies=True
    )
    original, copy = (
        flowio.FlowData(tmp_path / name) for name in ("data/AML_01.fcs", "out/copies/AML_01_ammd.fcs")
    )
    assert copy.pnn_labels[9:] == ["ammd_witness", "ammd_region", "ammd_enrichment"]
    assert (copy.as_array()[:, :9] == original.as_array()).all()
    assert list(copy.as_array()[:, 10]) == list(analysis.study.region_of(analysis.cohort.clouds[0]))
    assert "too few subjects" in analysis.answer.headline


@pytest.mark.parametrize(
    ("groups", "headline"),
    [
        (lambda n: n / 10, "The cells vary with arm"),
        (lambda n: n < 5, "arm true and arm false"),
        (lambda n: "xxxxxyyzzz"[n], "The cells vary with arm"),
        (lambda n: "xy"[n % 2], "No clear difference between"),
    ],
    ids=["outcome", "coded", "three", "null"],
)
def test_each_kind_of_study_is_answered_and_saved(cells, tmp_path, groups, headline):
    cells["arm"] = [groups(int(tube[1:])) for tube in cells["tube"]]
    analysis = compare(cells, out=tmp_path)
    assert headline in analysis.answer.headline
    assert analysis.answer.headline in (tmp_path / "report.html").read_text("utf-8")
    assert json.loads((tmp_path / "summary.json").read_text())["pvalue"] == analysis.study.pvalue


def test_one_sample_against_one_gets_no_p_value(cells, tmp_path):
    analysis = compare(cells[cells["tube"].isin(["t0", "t9"])], out=tmp_path)
    assert "too few subjects" in analysis.answer.headline
    assert json.loads((tmp_path / "summary.json").read_text())["pvalue"] is None


def test_the_answer_is_in_plain_words(cells):
    analysis = compare(cells)
    first = analysis.study.regions.loc[1]
    assert f"Gate: {first['gate']}." in str(analysis.answer.findings[0])
    assert not re.search("relabell|witness|spectral", str(analysis.answer))
    assert "--" not in analysis.study.methods_paragraph


def test_a_study_that_finds_nothing_says_what_it_could_have_found(cells):
    cells["arm"] = ["xy"[int(tube[1:]) % 2] for tube in cells["tube"]]
    analysis = compare(cells)
    assert f"A {analysis.study.detectable_fold_change:.1f}-fold rise" in analysis.answer.lead


@pytest.mark.parametrize(
    ("count", "sentence"),
    [
        (1999, "smallest p-value that this design can"),
        (19, "that 19 shuffles"),
        (250, "Shuffled labels give"),
    ],
)
def test_a_p_value_is_called_the_smallest_only_when_it_is(cells, count, sentence):
    # Of 250 random labellings out of 252, about two are the true one or its mirror image.
    assert sentence in compare(cells, n_permutations=count).answer.lead
