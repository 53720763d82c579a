import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ammd
from ammd.data.clouds import as_cloud
from ammd.data.frames import Layout, as_tables, numbers_only
from ammd.data.kinds import level_code


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "order_id": [17, 4, 9, 23],
            "size": [1.5, np.nan, 3.0, 4.0],
            "count": pd.array([1, 5, None, 2], "Int64"),
            "colour": ["red", None, "blue", "red"],
            "grade": pd.Categorical(["b", "a", "b", None], ["c", "b", "a"]),
            "paid": [True, False, True, True],
            "embedding": [[0.5, 1.0], [1.5, 2.0], None, [2.5, 3.0]],
            "when": pd.date_range("2024-01-01", periods=4),
        }
    )


def to_polars(frame):
    return pytest.importorskip("polars").from_pandas(frame)


LIBRARIES = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype({"colour": object, "paid": object, "size": object}),
    "pandas on Arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "Arrow": pa.Table.from_pandas,
    "Arrow in chunks": lambda frame: pa.Table.from_batches(pa.Table.from_pandas(frame).to_batches(3)),
    "Arrow batch": pa.RecordBatch.from_pandas,
    "Polars": to_polars,
    "lazy Polars": lambda frame: to_polars(frame).lazy(),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_gives_the_same_cloud(frame, library):
    red, blue, a, b, yes, no = map(level_code, ["red", "blue", "a", "b", "True", "False"])
    gap = np.nan
    expected = [
        [1.5, 1, red, b, yes, 0.5, 1],
        [gap, 5, gap, a, no, 1.5, 2],
        [3, gap, blue, b, yes, gap, gap],
        [4, 2, red, gap, yes, 2.5, 3],
    ]
    for cloud in as_tables({"X": LIBRARIES[library](frame), "Y": frame.iloc[:, ::-1]}):
        assert cloud.columns == ("size", "count", "colour", "grade", "paid", "embedding[0]", "embedding[1]")
        assert cloud.left_out == {"order_id": "identifier", "when": "time"}
        np.testing.assert_array_equal(cloud.to_array(), expected)
        np.testing.assert_array_equal(cloud.take(np.array([3, 1])), [expected[3], expected[1]])


@pytest.mark.parametrize("library", ["Arrow", "Polars", "lazy Polars"])
def test_entry_points_for_numbers_take_the_same_tables(library, rng):
    x, y = (
        pd.DataFrame(rows, columns=["a", "b"]).assign(c=rows[:, 0] > 0)
        for rows in rng.normal(size=(2, 30, 2))
    )
    assert ammd.mmd(LIBRARIES[library](x), LIBRARIES[library](y[["c", "b", "a"]]), bandwidth=1) == ammd.mmd(
        x, y, bandwidth=1
    )
    with pytest.raises(ammd.InputError, match="Column 'c' of X is not made of real numbers"):
        ammd.mmd(LIBRARIES[library](x.assign(c="text")), y, bandwidth=1)


def test_tensors_with_gradients_or_bfloat16_are_converted():
    torch = pytest.importorskip("torch")
    for tensor in torch.tensor([[0.5, 2.0]], requires_grad=True), torch.tensor([[0.5, 2.0]]).bfloat16():
        assert as_cloud(tensor, "X").to_array().tolist() == [[0.5, 2.0]]
        assert as_tables({"X": tensor})[0].to_array().tolist() == [[0.5, 2.0]]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([True, False, True], [1, 0, 1]),
        (pd.Categorical([10, 20, 10]), [10.0, 20.0, 10.0]),
        ([1.5, 2.5, 1.5], ["1.5", "2.5", "1.5"]),
        (pd.to_timedelta([1, 5, None], "s").as_unit("s"), pd.to_timedelta([1, 5, None], "s").as_unit("ns")),
        (["a", None, "b"], ["a ", "", "b"]),
    ],
)
def test_one_column_stored_in_two_ways_is_read_alike(first, second):
    clouds = as_tables({"X": pd.DataFrame({"c": first}), "Y": pd.DataFrame({"c": second})})
    np.testing.assert_array_equal(*(cloud.to_array() for cloud in clouds))


@pytest.mark.parametrize(
    "values", [list("abab") * 10, np.linspace(0, 1, 40), [f"user {i}" for i in range(40)]]
)
def test_a_column_that_is_wiped_or_overwritten_in_one_sample_is_compared(values, rng):
    x = pd.DataFrame({"c": values, "d": rng.normal(size=40)})
    for replacement in ["same"] if "user" in str(values[0]) else ["same", np.nan, None]:
        result = ammd.two_sample_test(x, x.assign(c=replacement, d=rng.normal(size=40)), rng=0)
        assert (result.pvalue, result.top_columns[0]) == (0.001, "c")


def test_a_float32_table_equals_its_copy_as_text(rng):
    single = pd.DataFrame({"a": rng.integers(50, size=200) / 10, "b": rng.normal(size=200)}, dtype=np.float32)
    text = pd.read_csv(io.StringIO(single.to_csv(index=False)))
    assert (text != single).any(axis=None)
    for pair in (single, text), (single.to_numpy(), text.to_numpy()):
        np.testing.assert_array_equal(*(cloud.to_array() for cloud in as_tables(dict(enumerate(pair)))))


@pytest.mark.parametrize(
    "wrap", [list, np.array, pd.Series, pd.Categorical, lambda v: [[each, 1.5] for each in v]]
)
def test_text_without_column_names_is_a_category(wrap):
    (cloud,) = as_tables({"X": wrap(["a", "b", "a"])})
    assert cloud.columns is None
    assert [cloud.levels[0][code] for code in cloud.to_array()[:, 0]] == ["a", "b", "a"]


def test_rows_are_restored_as_the_user_held_them(frame):
    clouds = as_tables({"X": frame.assign(colour=[" red", "blue", " red", "blue"])})
    restored = Layout.of(clouds).restore(clouds[0].to_array())
    assert restored["colour"].tolist() == [" red", "blue", " red", "blue"]
    for column in "grade", "paid", "size":
        pd.testing.assert_series_equal(restored[column], frame[column])


def test_further_rows_are_read_with_the_first_ones_kinds(frame):
    layout = Layout.of(as_tables({"X": frame}))
    later = frame.drop(columns="when").assign(colour=[1, 2, 3, 4], paid=[1, 0, 1, 1])
    rows = layout.match(later, "later").to_array()
    assert (rows[0, 2], rows[1, 4]) == (level_code("1"), level_code("False"))
    with pytest.raises(ammd.InputError, match="Missing: 'size'"):
        layout.match(later.drop(columns="size"), "later")


def test_methods_for_numbers_take_booleans_and_name_what_they_cannot(frame):
    def read(*columns):
        return numbers_only(as_tables({"X": frame[list(columns)]}), "It")[0].to_array()

    assert read("paid").ravel().tolist() == [1, 0, 1, 1]
    with pytest.raises(ammd.InputError, match="It takes only numbers, and there are categories in 'colour'"):
        read("paid", "colour")
    with pytest.raises(ammd.InputError, match="X has NaN in row 1, column 'size'"):
        read("paid", "size")


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1.0, np.inf, 2.5], "X has an infinite value in row 1, column 'c'"),
        (
            ["1.5", "2.5", "oops"],
            "X has 'oops' in row 3 of column 'c', among numbers. .* make the column categorical",
        ),
        ([[1.0], [1.0, 2.0], [3.0]], "lists of several lengths in column 'c'"),
        ([1j, 2j, 3j], "real numbers"),
        (pd.date_range("2024-01-01", periods=3), "'time', which cannot be compared"),
    ],
)
def test_a_column_that_cannot_be_read_is_named(column, message):
    with pytest.raises(ammd.InputError, match=message):
        as_tables({"X": pd.DataFrame({"c": column})})[0].to_array()


def test_plain_arrays_import_no_library_of_tables():
    program = (
        "import sys, ammd; str(ammd.two_sample_test([*range(30)], [*range(25, 55)]));"
        "print({'pandas', 'pyarrow', 'narwhals', 'matplotlib', 'sklearn', 'ammd.io'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
