import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ammd


def day(rng, name, n=120):
    return pd.DataFrame(
        {
            "weight": rng.normal(0.2 * rng.normal(), size=n),
            "price": rng.lognormal(size=n),
            "shop": rng.choice(["north", "south"], n),
            "day": name,
        }
    )


@pytest.fixture(scope="module")
def history():
    rng = np.random.default_rng(1)
    return pd.concat(day(rng, f"2024-01-{number:02}") for number in range(1, 31))


@pytest.fixture(scope="module")
def saved(history, tmp_path_factory):
    from ammd.workflow.screen import save_baseline

    folder = tmp_path_factory.mktemp("screen")
    history.to_csv(folder / "history.csv", index=False)
    save_baseline([folder / "history.csv"], folder / "usual.ammd", unit="day", stratum=None, seed=0, read={})
    return folder / "usual.ammd"


def test_a_daily_check_passes_and_fails(run, saved, rng):
    day(rng, "2024-02-01").to_csv("good.csv", index=False)
    day(rng, "2024-02-02").assign(price=lambda own: 100 * own.price).iloc[:, ::-1].to_csv(
        "bad.csv", index=False
    )
    good = run("screen", saved, "good.csv", "--fail-at", 0.01)
    assert good.status == 0
    assert "good was not found to differ" in good.out
    assert "30 units" in good.out
    bad = run("screen", saved, "bad.csv", "--fail-at", 0.01)
    assert bad.status == 1
    assert "most in price" in bad.out
    assert run("screen", saved, "bad.csv", "--fail-above", 0.5).status == 1
    assert run("screen", saved, "good.csv", "--fail-above", 0.5).status == 0


def test_a_file_of_several_days_is_split_and_reported(run, saved, rng):
    week = pd.concat(day(rng, f"2024-02-{number:02}") for number in range(1, 8))
    week.loc[week.day == "2024-02-03", "shop"] = "west"
    week.to_csv("week.csv", index=False)
    arguments = "screen", saved, "week.csv", "--json", "--table", "days.csv", "--report", "days.html"
    rows = json.loads(run(*arguments).out)
    assert len(rows) == 7
    first = rows[0]
    assert (first["sample"], first["top_columns"], first["null"]) == ("2024-02-03", "shop", "units")
    assert first["date"].startswith("2024-02-03")
    assert pd.read_csv("days.csv").pvalue.tolist() == pytest.approx([row["pvalue"] for row in rows])
    assert "1 of 7 samples differs" in Path("days.html").read_text("utf-8")
    assert run(*arguments).status == 0  # it may replace its own files


def test_controls_in_one_table(run, rng):
    names = [*(f"NT{index}" for index in range(8)), "gene A", "gene B"]
    cells = pd.DataFrame(rng.normal(size=(2000, 3)), columns=list("xyz")).assign(guide=np.repeat(names, 200))
    cells.loc[cells.guide == "gene B", "y"] += 1.5
    cells.to_parquet("cells.parquet")
    rows = json.loads(run("screen", "cells.parquet", "--sample", "guide", "--control", "NT*", "--json").out)
    assert [(row["sample"], row["cluster"], row["null"]) for row in rows] == [
        ("gene B", 1, "units"),
        ("gene A", 0, "units"),
    ]
    rows = json.loads(run("screen", "cells.parquet", "--sample", "guide", "--control", "NT0", "--json").out)
    assert (len(rows), rows[0]["sample"], rows[0]["null"]) == (9, "gene B", "rows")
    assert "names no sample" in run("screen", "cells.parquet", "--sample", "guide", "--control", "nt").err
    assert "nothing to screen" in run("screen", "cells.parquet", "--sample", "guide", "--control", "*").err


def test_the_command_and_the_library_read_each_others_files(run, history, saved, rng):
    sample = day(rng, "2024-02-01")
    sample.to_csv("new.csv", index=False)
    ammd.Baseline(history.drop(columns="day"), rng=0).save("library.ammd")
    for path in saved, "library.ammd":
        [row] = json.loads(run("screen", path, "new.csv", "--json").out)
        rows = sample if path == saved else sample.drop(columns="day")
        assert row["pvalue"] == pytest.approx(ammd.Baseline.load(path).test(rows).pvalue, rel=1e-3)


def test_new_cytometry_is_transformed_as_the_baseline_was(run, rng):
    def tube(name, gain=1):
        values = np.sinh(rng.normal(2, 1.5, (600, 3))) * 150 * [gain, 1, 1]
        pd.DataFrame(values, columns=["CD3", "CD4", "CD8"]).to_csv(name, index=False)

    for name, gain in ("usual.csv", 1), ("same.csv", 1), ("bright.csv", 5):
        tube(name, gain)
    assert run("baseline", "usual.csv", "--cytometry", "--cofactor", 150, "--out", "tubes.ammd").status == 0
    rows = json.loads(run("screen", "tubes.ammd", "same.csv", "bright.csv", "--json").out)
    assert [(row["sample"], row["pvalue"] < 1e-3) for row in rows] == [("bright", True), ("same", False)]
    assert rows[0]["top_columns"] == "CD3"


def test_bad_input_is_explained(run, saved, rng):
    day(rng, "2024-02-01").to_csv("new.csv", index=False)
    day(rng, "2024-02-01").drop(columns="price").to_csv("narrow.csv", index=False)
    ammd.Baseline(rng.normal(size=(60, 3)), rng=0).save("bare.ammd")
    for arguments, message in [
        (("screen", saved), "then the files"),
        (("screen", "new.csv", "new.csv"), "not an ammd model"),
        (("screen", saved, "narrow.csv"), "price"),
        (("screen", saved, "new.csv", "--exclude", "price"), "as the baseline's were"),
        (("screen", saved, "new.csv", "--unit", "day"), "--control"),
        (("screen", saved, "new.csv", "--table", "new.csv"), "did not write it"),
        (("screen", "bare.ammd", "new.csv"), "no names"),
        (("baseline", "new.csv", "--out", "new.csv"), "did not write it"),
        (("baseline", "new.csv", "--unit", "day", "--out", "one.ammd"), "has 1 unit"),
        (("baseline", "new.csv", "--unit", "week", "--out", "one.ammd"), "week"),
    ]:
        status, _, error = run(*arguments)
        assert (status, message in error) == (2, True), error
