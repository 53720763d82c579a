import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from ammd.data.clouds import as_cloud, as_clouds


@pytest.mark.parametrize(
    "wrap", [list, np.array, pd.Series, pd.DataFrame, lambda v: pd.Series(v, dtype="Int64")]
)
def test_a_sequence_is_one_column(wrap):
    assert as_cloud(wrap([1, 2, 3]), "X").to_array().tolist() == [[1], [2], [3]]


def test_sparse_rows_are_read_and_taken(rng):
    matrix = sparse.coo_array(rng.random((50, 6)) * (rng.random((50, 6)) < 0.3))
    np.testing.assert_array_equal(as_cloud(matrix, "X").take(np.array([7, 2])), matrix.toarray()[[7, 2]])


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ([[1, 2], [3, np.nan]], "Y has NaN in row 1, column 1"),
        (pd.DataFrame({"a": [1, 2], "b": [np.inf, 0]}), "Y has an infinite value in row 0, column 'b'"),
        (pd.DataFrame({"a": [1, 2], "b": pd.array([1, None])}), "Y has NaN in row 1, column 'b'"),
        (np.ma.masked_equal([1, 2], 2), "Y has NaN in row 1"),
        (pd.DataFrame({"a": [1], "b": ["x"]}), "Column 'b' of Y is not made of real numbers"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "several columns named 'a'"),
        ([], "Y is empty"),
        ([[1, 2], [3]], "rows of one length"),
        ([1j], "real numbers"),
        (np.zeros((2, 2, 2)), "1 or 2 dimensions"),
    ],
)
def test_bad_samples_are_named(sample, message):
    with pytest.raises(ValueError, match=message):
        as_cloud(sample, "Y").to_array()


def test_columns_are_matched_by_name_and_mismatches_listed():
    first = pd.DataFrame({"a": [1], "b": [2]})
    assert as_clouds([first, first[["b", "a"]]])[1].to_array().tolist() == [[1, 2]]
    with pytest.raises(ValueError, match=r"Missing: 'b'\. Unexpected: 'c'"):
        as_clouds([first, first.rename(columns={"b": "c"})])
    with pytest.raises(ValueError, match="cloud 1 has 3 columns, but cloud 0 has 2"):
        as_clouds([np.ones((2, 2)), np.ones((2, 3))])


def test_a_dask_array_of_unknown_length_is_refused():
    rows = pytest.importorskip("dask.array").ones((10, 2))
    with pytest.raises(ValueError, match="length of X is not known"):
        as_cloud(rows[rows[:, 0] > 0], "X")
