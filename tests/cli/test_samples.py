import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from scipy.signal import lfilter

import ammd
from ammd.simulate import simulate_marrow, write_marrow


@pytest.fixture
def tables(run, rng):
    """Tables a and b are alike, and c has its income shifted."""
    frames = {
        name: pd.DataFrame(rng.normal(size=(150, 3)), columns=["age", "income", "score"]) for name in "abc"
    }
    frames["b"] = frames["a"] + frames["b"] / 100  # so that no chance difference shows
    frames["c"]["income"] += 1.5
    for name, frame in frames.items():
        frame.to_csv(f"{name}.csv", index=False)
    return frames


def test_json_gives_the_library_s_answer_each_time(run, tables):
    first, second = (run("test", "a.csv", "b.csv", "--json") for _ in range(2))
    printed, expected = json.loads(first.out), ammd.two_sample_test(tables["a"], tables["b"], rng=0)
    assert first == second
    assert printed["pvalue"] == expected.pvalue
    assert printed["statistic"] == pytest.approx(expected.statistic)
    assert "Using 3 columns" in first.err


@pytest.mark.parametrize(
    ("other", "flags", "status"),
    [
        ("c", [], 0),
        ("c", ["--fail-at", 0.01], 1),
        ("b", ["--fail-at", 0.01], 0),
        ("c", ["--fail-at", 5e-4], 1),
    ],
)
def test_the_exit_status_tells_drift_only_when_asked(run, tables, other, flags, status):
    result = run("test", "a.csv", f"{other}.csv", "--json", *flags)
    assert result.status == status
    assert other == "b" or json.loads(result.out)["top_columns"][0] == "income"


def test_three_files_give_pairs_and_so_does_one_long_table(run, tables):
    pd.concat(tables, names=["week"]).reset_index("week").to_csv("long.csv", index=False)
    apart = json.loads(run("test", "a.csv", "b.csv", "c.csv", "--json").out)
    together = json.loads(run("test", "long.csv", "--sample", "week", "--json").out)
    differing = [pair["first"] + pair["second"] for pair in apart["pairs"] if pair["pvalue_adjusted"] <= 0.05]
    assert differing == ["ac", "bc"]
    assert together["pairs"] == apart["pairs"]


def test_tubes_are_not_conditions_and_the_share_kept_is_given(run, rng):
    for name in "ab":
        write_marrow(Path(f"{name}.fcs"), simulate_marrow(400, rng=rng))
    result = run("test", "a.fcs", "b.fcs", "--keep", "CD3 > 1500")
    assert "these tubes, not their conditions" in " ".join(result.out.split())
    assert "% of a (" in result.err
    assert "% of b (" in result.err


def test_a_report_replaces_only_a_report(run, tables):
    assert run("test", "a.csv", "b.csv", "--report", "out/r.html").status == 0
    assert "No clear difference" in Path("out/r.html").read_text("utf-8")
    assert run("test", "a.csv", "b.csv", "c.csv", "--report", "out/r.html").status == 0
    assert "2 differ" in Path("out/r.html").read_text("utf-8")
    before = Path("a.csv").read_bytes()
    assert run("test", "a.csv", "b.csv", "--report", "a.csv").status == 2
    assert Path("a.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (None, [], "bad.csv does not exist"),
        ("age,income,score\n", [], "empty"),
        ("age,income,score\n1,2,3\n4,inf,6\n", [], "'income'"),
        ("age,wage,score\n1,2,3\n4,5,6\n", [], "wage"),
        (None, ["--fail-at", 5], "--fail-at"),
        (None, ["--fail-at", 0.001, "--permutations", 99], "can never fall"),
        ("age,income,score\n1,2,3\n4,5,6\n", ["--method", "best"], "'best'"),
    ],
)
def test_bad_input_is_named(run, tables, content, flags, cause):
    if content:
        Path("bad.csv").write_text(content)
    result = run("test", "a.csv", "bad.csv", *flags)
    assert (result.status, result.out) == (2, "")
    assert cause in result.err


def test_columns_that_were_not_compared_are_in_the_result(run, tables):
    for name in "ab":
        tables[name].assign(user_id=range(150)).to_csv(f"{name}.csv", index=False)
    assert "Not compared: user_id (identifier)." in run("test", "a.csv", "b.csv").out
    assert list(json.loads(run("test", "a.csv", "b.csv", "--json").out)["left_out"]) == ["user_id"]


def test_a_time_series_is_warned_of_once_and_tested_in_blocks_when_declared(run, rng):
    series = [pd.DataFrame({"x": lfilter([1], [1, -0.8], rng.normal(size=1500))}) for _ in range(2)]
    for name, table in zip("ab", series, strict=True):
        table.to_csv(f"{name}.csv", index=False)
    plain = run("test", "a.csv", "b.csv")
    assert (plain.err.count("--dependent"), plain.out.count("--dependent")) == (1, 0)
    for flags, options in (["--dependent"], {"dependent": True}), (["--delays", 1], {"delays": 1}):
        printed = json.loads(run("test", "a.csv", "b.csv", *flags, "--json", "--report", "r.html").out)
        expected = ammd.two_sample_test(*series, rng=0, **options)
        assert (printed["pvalue"], printed["block_length"]) == (expected.pvalue, expected.block_length)
        assert printed["warnings"] == []


def test_a_reader_that_stops_early_does_not_look_like_drift(run, tables):
    command = [sys.executable, "-m", "ammd", "test", "a.csv", "b.csv", "--fail-at", "0.01"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
    assert process.returncode == 0


def test_one_file_is_too_few(run, tables):
    assert "two or more files" in run("test", "a.csv").err


def test_pooling_the_cells_of_several_samples_is_warned_of(run, tables):
    tables["a"].assign(sample=list("pqrstu") * 25, arm=list("xy") * 75).to_csv("cells.csv", index=False)
    assert "ammd compare --sample sample --group arm" in run("test", "cells.csv", "--sample", "arm").err
    assert "Warning" not in run("test", "cells.csv", "--sample", "sample").err


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        (["--fail-above", 0.3], 1),
        (["--fail-above", 0.7], 0),
        (["--fail-above", 0.7, "--fail-at", 0.01], 1),
        (["--fail-above", 5], 2),
    ],
)
def test_a_check_can_fail_by_size(run, tables, flags, status):
    assert run("test", "a.csv", "c.csv", *flags).status == status


def test_an_overwritten_category_fails_the_check_and_is_described(run, tables, rng):
    tables["a"].assign(plan=rng.choice(["basic", "gold"], 150)).to_csv("a.csv", index=False)
    tables["b"].assign(plan="gold").to_csv("b.csv", index=False)
    result = run("test", "a.csv", "b.csv", "--fail-at", 0.001, "--json")
    printed = json.loads(result.out)
    assert (result.status, printed["top_columns"][0], printed["columns"]["plan"]["change"]) == (
        1,
        "plan",
        "levels",
    )
    assert printed["effect_interval"][0] < 0.5 < printed["effect_interval"][1]
    assert (printed["rules"][0]["text"], printed["rules"][0]["shares"]["b"]) == ("plan = basic", 0)
    assert "categories in 'plan'" in run("test", "a.csv", "b.csv", "--method", "ks").err


def test_a_check_does_not_pass_over_a_column_in_silence(run, rng):
    weeks = pd.DataFrame({"week": rng.integers(26, size=800), "x": rng.normal(size=800)})
    weeks.assign(source=(weeks.week > 20).map({True: "new", False: "old"})).to_csv("weeks.csv", index=False)
    command = "test", "weeks.csv", "--sample", "week", "--fail-at", 0.001
    assert "would pass over 'source' (describes the sample)" in run(*command).err
    assert run(*command, "--exclude", "source").status == 0
    assert run(*command, "--marker", "x").status == 0
    assert run(*command, "--marker", "x", "--marker", "source").status == 1
