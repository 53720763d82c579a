"""Gates on their way to and from other programs, with FlowKit as the oracle; and genes."""

import io
from dataclasses import replace

import flowio
import numpy as np
import pandas as pd
import pytest

import ammd
from ammd.geometry.gates.rules import Ellipsoid
from ammd.simulate import MARKERS, simulate_marrow, write_marrow

DETECTORS = [f"FL{number}-A" for number in range(1, 10)]
SPILL = np.eye(9) + 0.1 * np.eye(9, k=1)


@pytest.fixture(scope="module")
def flowkit():
    return pytest.importorskip("flowkit")


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    """Marrow that must be compensated. The second batch is stained more brightly."""
    folder, rng = tmp_path_factory.mktemp("marrow"), np.random.default_rng(0)
    table = pd.DataFrame(
        {"file": [f"s{n}.fcs" for n in range(16)], "ill": ["no", "yes"] * 8, "run": np.arange(16) // 8}
    )
    spill = ",".join(map(str, [9, *DETECTORS, *SPILL.ravel()]))
    for name, ill, run in table.itertuples(index=False):
        cells = simulate_marrow(700, blasts=0.1 * (ill == "yes"), rng=rng) * (1 + 0.5 * run)
        write_marrow(folder / name, (cells @ SPILL).astype(np.float32), spillover=spill)
    table.to_csv(folder / "samples.csv", index=False)
    pd.DataFrame(SPILL, DETECTORS, DETECTORS).to_csv(folder / "matrix.txt")
    return folder / "samples.csv"


def compare(sheet, **options):
    return ammd.compare(
        sheet, group="ill", n_references=32, n_permutations=99, rng=0, **{"batch": "none"} | options
    )


@pytest.mark.parametrize("case", ["plain", "filtered", "aligned", "own matrix"])
def test_flowkit_selects_the_same_cells(flowkit, sheet, case):
    options = {
        "filtered": {"keep": ["CD45 > 2000", "CD3 <= 9000"]},
        "aligned": {"batch": "run"},
        "own matrix": {"compensation": sheet.parent / "matrix.txt"},
    }
    analysis = compare(sheet, **options.get(case, {}))
    study, cells = analysis.study, analysis.study.cells.points
    study.gates[2] = replace(study.gates[2], shape=Ellipsoid(cells.mean(axis=0), np.cov(cells.T), 2.8))
    files = analysis.gating_ml()
    assert len(files) == (2 if case == "aligned" else 1)
    for cloud in analysis.cohort.clouds[::15]:
        (text,) = (
            text
            for text in files.values()
            if cloud.name in text.split("</ammd>")[0].replace(",", " ").split()
        )
        results = flowkit.parse_gating_xml(io.BytesIO(text.encode())).gate_sample(
            flowkit.Sample(str(cloud.path))
        )
        values = study.alignment.cells(cloud.name, cloud.to_array()) if study.alignment else cloud.to_array()
        kept = cloud.events.positions(np.arange(cloud.n_rows))
        for number, gate in study.gates.items():
            theirs = np.flatnonzero(results.get_gate_membership(f"Region_{number}"))
            np.testing.assert_array_equal(theirs, kept[gate.contains(values)])
        assert 0.1 < study.gates[2].contains(values).mean() < 0.9


def test_a_gate_is_printed_in_the_instruments_units(sheet):
    analysis = compare(sheet)
    raw = flowio.FlowData(sheet.parent / "s1.fcs").as_array() @ np.linalg.inv(SPILL)
    rule = analysis.study.regions.at[1, "gate"].replace(", ", " and ").replace(",", "")
    rule = rule.replace("≥", ">=").replace("≤", "<=").replace("HLA-DR", "`HLA-DR`")
    assert (
        pd.DataFrame(raw, columns=MARKERS).eval(rule).mean() == analysis.study.region_shares.iat[1, 0] > 0.05
    )


@pytest.mark.parametrize("suffix", ["xml", "wsp"])
def test_cell_types_come_from_a_file_of_gates(flowkit, sheet, tmp_path, suffix):
    session = flowkit.Session(fcs_samples=[str(path) for path in sorted(sheet.parent.glob("*.fcs"))])
    session.add_transform("line", flowkit.transforms.LinearTransform(100_000, 0))
    for name, detector, path in ("CD34", "FL2-A", ("root",)), ("CD33", "FL5-A", ("root", "CD34")):
        dimension = flowkit.Dimension(detector, transformation_ref="line", range_min=0.02, range_max=50)
        session.add_gate(flowkit.gates.RectangleGate(name, [dimension]), path)
    with (path := tmp_path / f"gates.{suffix}").open("wb") as file:
        session.export_gml(file) if suffix == "xml" else session.export_wsp(file, "all")
    study = compare(sheet, cell_types=path, keep=["CD3 < 9000"]).study
    stored = flowio.FlowData(sheet.parent / "s1.fcs").as_array()
    stored = stored[(stored @ np.linalg.inv(SPILL))[:, 7] < 9000]
    assert study.population_shares["CD34/CD33"].iloc[1] == (stored[:, [1, 4]] >= 2000).all(axis=1).mean()
    assert study.populations.at["CD34/CD33", "parent"] == "CD34"
    assert study.populations.at["CD34", "pvalue_adjusted"] <= 0.05


def test_a_file_that_holds_no_gates_is_refused(flowkit, sheet, tmp_path):
    (path := tmp_path / "gates.xml").write_text("<notes/>")
    with pytest.raises(ammd.InputError, match=r"gates\.xml cannot be read"):
        compare(sheet, cell_types=path)


def test_genes_planted_in_b_cells_lead_and_the_region_is_called_b_cells(shared, rng):
    anndata = pytest.importorskip("anndata")
    adata = anndata.read_h5ad(next((shared / "data/kang").glob("*.h5ad")))
    counts, part = adata.X.toarray().astype(np.float32), rng.integers(4, size=adata.n_obs)
    adata.obs["sample"] = adata.obs["donor"].astype(str) + "_" + part.astype(str)
    adata.obs["arm"] = np.where(part % 2, "case", "control")
    is_b = (adata.obs["cell_type"] == "B cells").to_numpy()
    genes = rng.choice(np.flatnonzero((counts[is_b] > 0).mean(axis=0) > 0.05), 20, replace=False)
    rows = np.flatnonzero(is_b & (part % 2 == 1) & (rng.random(adata.n_obs) < 0.5))
    counts[np.ix_(rows, genes)] += rng.poisson(3 + 3 * counts[is_b][:, genes].mean(axis=0), (len(rows), 20))
    adata.X = counts
    adata.obs["donor"] = (
        adata.obs["donor"].astype(str) + "_" + (part // 2).astype(str)
    )  # five pairs are too few
    analysis = ammd.compare(adata, sample="sample", group="arm", subject="donor", n_permutations=199, rng=0)
    assert analysis.study.regions.at[1, "name"].startswith("B cells")
    assert len(set(analysis.genes["gene"][:20]) & set(adata.var_names[genes])) >= 19
    assert analysis.genes.at[0, "gene"] in str(analysis.answer)


def test_the_answer_on_bcrxl_is_that_ps6_rises_in_b_cells(shared):
    analysis = ammd.compare(shared / "data/bcrxl/samples.csv", group="label", rng=1)
    assert analysis.answer.findings[0].name.startswith("pS6 rises in B cells")
    assert "pS6" in analysis.study.top_markers[:3]


def test_crohn_tells_one_story(shared):
    study = ammd.compare(shared / "data/crohn/samples.csv", group="label", n_permutations=99, rng=1).study
    assert study.top_markers[0] in study.gates[1].markers
