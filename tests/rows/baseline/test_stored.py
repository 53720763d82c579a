from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ammd


@pytest.mark.parametrize("null", ["rows", "units"])
def test_stored_baselines_still_give_their_answers(null):
    folders = list(Path(__file__).with_name("stored").glob("format-*"))
    assert folders
    for folder in folders:
        baseline = ammd.Baseline.load(folder / f"{null}.ammd")
        rows = pd.read_csv(folder / "samples.csv", index_col="sample")
        rows = rows if null == "units" else rows.drop(columns="site")
        expected = pd.read_csv(folder / f"{null}.csv", index_col="sample")
        table = baseline.screen({name: rows.loc[name] for name in expected.index})
        assert np.log(table.pvalue).tolist() == pytest.approx(
            np.log(expected.pvalue).tolist(), rel=0.01, abs=0.01
        )
        for column in "distance", "effect_size", "effect_size_low":
            assert table[column].tolist() == pytest.approx(expected[column].tolist(), rel=0.01, abs=0.002)
        assert table.top_columns.tolist() == expected.top_columns.fillna("").tolist()
