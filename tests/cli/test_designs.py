"""The designs of `ammd compare`, and what its answer leads with, on public cohorts."""

import json

import pandas as pd
import pytest

import ammd

QUICK = {"n_references": 32, "n_permutations": 199, "rng": 0}


def compare(shared, name, **options):
    folder = shared / "data" / name
    if (folder / "cells.parquet").exists():
        options |= {"sample": "sample", "sheet": folder / "samples.csv"}
        return ammd.compare(folder / "cells.parquet", **options, **QUICK)
    return ammd.compare(folder / "samples.csv", **options, **QUICK)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [("itn", {"keep": ["CD3 > 50"]}, "CD3 shifts with the date"), ("hiv_bcells", {}, "with the date")],
)
def test_a_confounded_cohort_leads_with_that_and_names_no_population(shared, name, options, cause):
    answer = compare(shared, name, group="label", **options).answer
    assert cause in answer.headline
    assert (answer.verdict, answer.findings) == ("doubtful", ())


@pytest.mark.parametrize("name", ["aml", "bcrxl"])
def test_a_clean_cohort_raises_no_technical_flag(shared, name):
    analysis = compare(shared, name, group="label")
    assert (analysis.confounds, analysis.study.marker_faults, analysis.answer.verdict) == ([], [], "found")


def test_a_contrast_within_experiments(shared):
    analysis = compare(shared, "erythroid_reversion", group="label", case="48HDIFF", against="0H")
    assert "48HDIFF and 0H" in analysis.answer.headline
    assert "within each of 8 subjects" in analysis.study.test.description


@pytest.fixture
def trial(tmp_path, rng):
    """Eight subjects, each seen twice. The treated ones move between the visits."""
    rows = []
    for number in range(16):
        subject, visit = divmod(number, 2)
        cells = rng.normal(subject / 8 + 1.5 * visit * (subject < 4), 1, (80, 2))
        pd.DataFrame(cells, columns=["x", "y"]).to_csv(tmp_path / f"s{number}.csv", index=False)
        arm = "drug" if subject < 4 else "placebo"
        rows.append((f"s{number}.csv", f"p{subject}", arm, 4 * visit, 100 - 9 * subject, subject != 3))
    sheet = pd.DataFrame(rows, columns=["file", "patient", "arm", "week", "days", "died"])
    sheet.to_csv(tmp_path / "samples.csv", index=False)
    return tmp_path / "samples.csv"


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (
            ["--formula", "arm * week", "--test", "arm:week"],
            "The change with week differs between drug and placebo",
        ),
        (["--group", "arm", "--subset", "week == 4"], "The drug and placebo samples differ"),
        (["--duration", "days", "--event", "died"], "survival"),
    ],
)
def test_the_command_words_each_design(run, trial, flags, said):
    out = trial.parent / "out"
    run("compare", trial, *flags, "--references", 8, "--out", out)
    assert said in json.loads((out / "summary.json").read_text())["answer"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--group", "arm", "--group", "week"], "--group takes one value"),
        (["--duration", "days"], "needs --event"),
        (["--group", "arm", "--subset", "week == 5"], "holds only"),
        (["--formula", "arm * dose"], "no column 'dose'"),
    ],
)
def test_flags_that_cannot_be_met_stop_the_command(run, trial, flags, cause):
    result = run("compare", trial, *flags, "--out", trial.parent / "out")
    assert result.status == 2
    assert cause in " ".join(result.err.split())
