"""Ordinary files and sheets that could give a confident wrong answer, through the whole command."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def study(run, tmp_path):
    """Write each sample's rows about its mean and a sheet of the given columns, and compare the groups."""

    def compare(means, *flags, **columns):
        rng, files = np.random.default_rng(0), [f"s{number}.csv" for number in range(len(means))]
        for name, mean in zip(files, means, strict=True):
            pd.DataFrame(mean + rng.normal(size=(80, 2)), columns=["a", "b"]).to_csv(name, index=False)
        pd.DataFrame({"file": files, **columns}).to_csv("samples.csv", index=False)
        status, _, err = run("compare", "samples.csv", "--group", "arm", "--out", "out", *flags)
        assert status == 0, err
        return json.loads((tmp_path / "out/summary.json").read_text()), err

    return compare


def test_copied_files_stop_the_run(run, rng):
    for number in range(6):
        pd.DataFrame(rng.normal(size=(50, 2))).to_csv(f"s{number}.csv", index=False)
        shutil.copy(f"s{number}.csv", f"s{number} (1).csv")
    files = [f"s{number}{ending}.csv" for number in range(6) for ending in ("", " (1)")]
    pd.DataFrame({"file": files, "arm": ["x"] * 6 + ["y"] * 6}).to_csv("samples.csv", index=False)
    status, _, err = run("compare", "samples.csv", "--group", "arm", "--out", "out")
    assert status == 2
    assert "s0 = s0 (1)" in err


def test_unnamed_cows_count_once(study, rng):
    cows = np.repeat(np.arange(8), 4)
    summary, err = study(rng.normal(size=(8, 2))[cows], arm=np.where(cows < 4, "x", "y"), cow=cows)
    assert "same 'cow'" in err
    assert summary["pvalue"] >= 2 / 70  # the least that four cows against four can give


def test_an_unnamed_batch_does_not_pose_as_the_group(study):
    batch = np.repeat([0, 1, 0, 1], [10, 2, 2, 10])
    summary, err = study(2.0 * batch, arm=["x"] * 12 + ["y"] * 12, batch=batch)
    assert "'batch' gives the batches" in err
    assert summary["pvalue"] > 0.05


def test_kind_settles_labels_that_could_be_one(study):
    flags = "--kind", "arm=category", "--kind", "donor=category"
    donors = ["01", "1", "02", "2", "03", "3"] * 2
    summary, _ = study(np.zeros(12), *flags, arm=["Aa"] * 6 + ["aa"] * 6, donor=donors)
    assert summary["n_samples"] == 12


def check(run, *arguments):
    return run("test", *arguments, "--fail-at", 0.01).status


def test_fail_at_sees_a_column_that_starts_empty(run, rng):
    for name, shift in ("a.csv", 0), ("b.csv", 10):
        late = np.where(np.arange(500) < 300, np.nan, shift + rng.normal(size=500))
        pd.DataFrame({"x": rng.normal(size=500), "late": late}).to_csv(name, index=False)
    assert check(run, "a.csv", "b.csv") == 1


@pytest.mark.parametrize("values", [(0, 1), ("ok", "failed")])
def test_fail_at_sees_a_column_that_is_constant_in_each_week(run, rng, values):
    table = pd.DataFrame(
        {"week": np.repeat([1, 2], 100), "errors": np.repeat(values, 100), "x": rng.random(200)}
    )
    table.to_csv("weeks.csv", index=False)
    assert check(run, "weeks.csv", "--sample", "week") == 1


def test_fail_at_sees_a_list_of_numbers_but_no_times_or_identifiers(run, rng):
    for number, shift in enumerate([0, 0, 3]):
        table = pd.DataFrame({"order_number": 1000 * number + rng.permutation(200)})
        table["created_at"] = 1_700_000_000 + 10**6 * number + rng.integers(10**6, size=200)
        table["embedding"] = list(shift + rng.normal(size=(200, 4)))
        table.to_parquet(f"{number}.parquet")
    assert [check(run, "0.parquet", other) for other in ("1.parquet", "2.parquet")] == [0, 1]


def test_a_float32_table_does_not_differ_from_its_csv(run, rng):
    table = pd.DataFrame(rng.integers(1, 9, (2000, 3)) / 10, columns=list("abc"), dtype=np.float32)
    table[:1000].to_csv("t.csv", index=False)
    table[1000:].to_parquet("t.parquet")
    assert check(run, "t.csv", "t.parquet") == 0
