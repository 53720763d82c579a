import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def files(run, rng):
    for name, shift in {"a": 0, "b": 0.5, "c": 0}.items():
        np.savetxt(f"{name}.csv", rng.normal(shift, 1, (120, 2)), delimiter=",", header="u,v", comments="")


@pytest.mark.usefixtures("files")
def test_rows_are_planned_and_drawn(run):
    first, again = (run("power", "a.csv", "b.csv", "--json", "--plot", "plan.svg") for _ in range(2))
    plan = json.loads(first.out)
    assert (first.status, again) == (0, first)
    assert (
        plan["interval"][0]
        <= plan["n"]
        < json.loads(run("power", "a.csv", "b.csv", "--json", "--power", 0.95).out)["n"]
    )
    assert f"{plan['n']} needed" in Path("plan.svg").read_text()
    assert f"plan for {plan['n']} rows in each sample" in run("power", "a.csv", "b.csv").out


@pytest.mark.usefixtures("files")
def test_a_pilot_without_a_difference_gives_null(run):
    assert json.loads(run("power", "a.csv", "c.csv", "--json").out)["n"] is None


def test_subjects_are_planned_from_a_long_table(run, rng):
    rows = [f"s{k},{'xy'[k % 2]},{u + k % 2},{v}" for k in range(10) for u, v in rng.normal(size=(80, 2))]
    Path("cells.csv").write_text("\n".join(["sample,arm,u,v", *rows]))
    plan = json.loads(run("power", "cells.csv", "--sample", "sample", "--group", "arm", "--json").out)
    assert plan["unit"] == "subjects in all"
    assert 7 <= plan["n"] <= 10


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.csv"], "Give two files"),
        (["a.csv", "b.csv", "--power", 80], "power must"),
        (["a.csv", "b.csv", "--batch", "day"], "give --group"),
        (["a.csv", "b.csv", "--group", "arm"], "give one sample sheet"),
        (["a.csv", "b.csv", "--plot", "plan.png"], ".svg"),
        (["a.csv", "b.csv", "--plot", "mine.svg"], "did not write it"),
    ],
)
def test_bad_input(run, arguments, message):
    Path("mine.svg").write_text("<svg/>")
    result = run("power", *arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_a_pilot_may_have_categories_and_gaps(run, rng):
    for name, shares in ("a", [0.5, 0.4, 0.1]), ("b", [0.3, 0.6, 0.1]):
        plans = rng.choice(["basic", "gold", None], 500, p=shares)
        pd.DataFrame({"plan": plans, "visits": rng.normal(size=500)}).to_csv(f"{name}.csv", index=False)
    # A test of that one share alone would need 93 rows.
    assert 93 < json.loads(run("power", "a.csv", "b.csv", "--json").out)["n"] < 600
