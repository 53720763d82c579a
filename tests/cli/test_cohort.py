import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ammd.simulate import simulate_marrow, write_cohort, write_marrow

QUICK = "--references", 24


@pytest.fixture
def sheet(run):
    return write_cohort(Path("data"), per_group=4, n_cells=300, rng=0)


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and ".cache" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_the_demo_finds_the_blasts_and_its_model_classifies(run, rng):
    demo = run("demo")
    summary = json.loads(Path("ammd-demo/summary.json").read_text())
    assert demo.status == 0
    assert "simulated" in demo.out
    assert "Simulated data" in Path("ammd-demo/report.html").read_text("utf-8")
    assert summary["pvalue"] <= 0.002
    assert summary["auc"] >= 0.9
    assert {"CD34", "CD117"} & set(summary["top_markers"][:2])
    distances = pd.read_csv("ammd-demo/distances.csv", index_col=0)
    assert list(distances.index) == list(distances.columns)
    assert len(distances) == summary["n_samples"] == 40

    write_marrow(Path("healthy.fcs"), simulate_marrow(3000, rng=rng))
    write_marrow(Path("strange.fcs"), simulate_marrow(3000, rng=rng)[:, ::-1].copy())
    files = ["ammd-demo/data/new_patient.fcs", "./healthy.fcs", "strange.fcs"]
    records = json.loads(run("predict", "ammd-demo", *files, "--json").out)
    assert [record["file"] for record in records] == files
    assert [record["label"] for record in records[:2]] == ["AML", "healthy"]
    assert [record["novel"] for record in records] == [False, False, True]
    assert sum(records[0]["probabilities"].values()) == pytest.approx(1)
    blasts = records[0]["regions"][0]
    assert blasts["share"] == pytest.approx(0.08, abs=0.02)
    assert blasts["log_odds"] > 0
    assert blasts["usual_shares"]["healthy"] < 0.02 < blasts["usual_shares"]["AML"]
    assert len(json.loads(run("predict", "ammd-demo", "ammd-demo/data/samples.csv", "--json").out)) == 40
    text = run("predict", "ammd-demo", *files)
    assert "CD34 high" in text.out
    assert "strange is unlike" in text.err


def test_the_same_call_gives_the_same_bytes_with_or_without_the_cache(run, sheet):
    command = "compare", sheet, "--group", "diagnosis", *QUICK, "--out"
    assert run(*command, "first", "--no-cache").status == 0
    assert not Path("first/.cache").exists()
    for _ in range(2):
        run(*command, "second")
        assert contents("second") == contents("first")
    assert any(Path("second/.cache").iterdir())


def test_a_folder_gives_a_map_and_no_classifier(run, sheet):
    result = run("compare", "data", *QUICK, "--out", "out")
    summary = json.loads(Path("out/summary.json").read_text())
    assert "nothing was tested" in result.out
    assert (summary["pvalue"], summary["auc"], summary["n_samples"]) == (None, None, 8)
    refused = run("predict", "out", "data/AML_01.fcs")
    assert refused.status == 2
    assert "--group" in refused.err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--group", "illness"], "'illness'"),
        (["--group", "diagnosis", "--batch", "diagnosis"], "confounded"),
        (["--group", "diagnosis", "--case", "CML"], "CML"),
        (["--case", "AML"], "--group"),
        (["--device", "abacus"], "abacus"),
    ],
)
def test_a_bad_design_is_named_and_nothing_is_written(run, sheet, flags, cause):
    result = run("compare", sheet, *flags, "--out", "out")
    assert result.status == 2
    assert cause in result.err
    assert not Path("out").exists()


def test_failed_and_interrupted_runs_leave_earlier_results_whole(run, sheet, monkeypatch):
    command = "compare", sheet, "--group", "diagnosis", *QUICK, "--out", "out"
    run(*command)
    Path("out/notes.txt").write_text("mine")
    before = contents("out")

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("ammd.workflow.analysis.save_model", interrupt)
    assert run(*command, "--seed", 1).status == 130
    Path("data/AML_01.fcs").write_bytes(b"FCS3.1")
    assert run(*command).status == 2
    assert contents("out") == before


def test_a_file_of_the_user_s_is_never_overwritten(run, sheet):
    Path("data/report.html").write_text("mine")
    before = contents("data")
    result = run("compare", sheet, "--out", "data")
    assert result.status == 2
    assert "report.html" in result.err
    assert contents("data") == before


def test_predict_names_a_missing_model(run, sheet):
    result = run("predict", "data", "data/AML_01.fcs")
    assert result.status == 2
    assert "no model" in result.err


def test_aml(run, shared):
    run("compare", shared / "data/aml/samples.csv", "--group", "label", "--out", "out")
    assert json.loads(Path("out/summary.json").read_text())["pvalue"] <= 0.002
    samples = pd.read_csv("out/tables/samples.csv")
    places = samples[["map_1", "map_2"]].to_numpy()
    nearest = np.linalg.norm(places[:, None] - places, axis=2).argsort(axis=1)[:, 1]
    assert (samples["group"] == samples["group"].to_numpy()[nearest]).mean() >= 0.85


def test_bcrxl_is_paired_without_being_told(run, shared):
    run("compare", shared / "data/bcrxl/samples.csv", "--group", "label", "--out", "out")
    summary = json.loads(Path("out/summary.json").read_text())
    assert (summary["pvalue"], len(summary["markers"]), summary["case"]) == (2 / 256, 24, "BCRXL")


def test_a_dask_cluster_gives_the_local_results(run, sheet):
    distributed = pytest.importorskip("distributed")
    command = "compare", sheet, "--group", "diagnosis", *QUICK, "--no-cache", "--out"
    elsewhere = Path("elsewhere").absolute()
    elsewhere.mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(elsewhere)  # workers do not share the command's working folder
        cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        assert run(*command, "remote", "--scheduler", cluster.scheduler_address).status == 0
        assert any(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    run(*command, "local")
    assert contents("remote") == contents("local")
