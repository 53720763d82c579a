import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from ammd.data.arrow import Column, as_array, flatten, to_numbers
from ammd.data.clouds import as_clouds
from ammd.data.copies import row_hashes
from ammd.data.kinds import Kind, kind_of, level_code
from ammd.data.labels import read_labels
from ammd.data.twins import find_twins, refuse_twins
from ammd.errors import InputError

RNG = np.random.default_rng(0)
FLOATS, COUNTS, SERIALS = RNG.normal(size=60), RNG.poisson(3, 60), RNG.permutation(9000)[:60]
DAYS = pd.date_range("2024-01-05", periods=60, freq="7h")

KINDS = {
    Kind.NUMBER: [
        ("time", np.abs(FLOATS)),
        ("width", FLOATS),
        ("balance", [f"({-v:.2f})" if v < 1 else f"{v:.2f}" for v in FLOATS - 3]),
        ("copy_number", COUNTS),
        ("lipid", COUNTS),
        ("x", SERIALS),
        ("response_time", SERIALS),
        ("pipe ID", FLOATS),
        ("price", [f"${n:,}.50" for n in SERIALS]),
        ("share", [f"{n}%" for n in COUNTS]),
        ("level", ["ND"] * 40 + list(map(str, FLOATS[:20]))),
        ("late", [None] * 50 + list(FLOATS[:10])),
        ("mass", [f"{n} {'kg' if n % 2 else 'g'}" for n in SERIALS]),
        ("wait", DAYS - DAYS[0]),
    ],
    Kind.CATEGORY: [
        ("version", ["1.2.3", "1.10.0"] * 30),
        ("sex", ["F", "M"] * 30),
        ("flag", COUNTS > 2),
        ("store_id", COUNTS % 2),
        ("StoreID", ["a", "b"] * 30),
        ("flag", ["TRUE", "FALSE"] * 30),
        ("children", ["0", "1", "2", "3+"] * 15),
        ("grade", pd.Categorical(COUNTS)),
        ("odd", [1, "a", None] * 20),
        ("month", ["jan", "may"] * 30),
        ("age", ["18-25", "26-35"] * 30),
    ],
    Kind.TIME: [
        ("created_at", DAYS),
        ("created_at", 1.7e9 + SERIALS),
        ("when", DAYS.strftime("%d/%m/%Y %H:%M")),
        ("when", DAYS.strftime("%d-%b-%Y")),
        ("when", DAYS.strftime("%d.%m.%y")),
        ("when", DAYS.astype(str)),
        ("when", DAYS.strftime("%b %d, %Y")),
        ("time", np.sort(FLOATS)),
        ("ship_date", 20240101 + COUNTS),
        ("t", 1.7e12 + np.sort(SERIALS)),
    ],
    Kind.IDENTIFIER: [
        ("order_number", SERIALS),
        ("orderNo", SERIALS // 500),
        ("userId", COUNTS),
        ("sample_id", COUNTS % 2),
        ("load_id", np.sort(COUNTS % 2)),
        ("Zeile", np.arange(60)),
        ("", SERIALS),
        ("Unnamed: 0", SERIALS),
        ("note", [f"n{n}" for n in SERIALS]),
        ("part_no", SERIALS),
        ("ticket", [f"{'PC ' if n % 3 == 0 else ''}{n}" for n in SERIALS]),
        ("host", [f"{n % 256}.{n // 40}.{n % 200}.{n % 99}" for n in SERIALS]),
    ],
    Kind.MISSING: [("x", [None] * 5), ("x", np.full(5, np.nan)), ("x", ["NA", "", "#N/A"])],
}


@pytest.mark.parametrize(("kind", "name", "values"), [(k, *case) for k in KINDS for case in KINDS[k]])
def test_kind_by_name_and_values(kind, name, values):
    assert kind_of(name, as_array(values)) == kind
    if isinstance(values, np.ndarray):
        assert kind_of(name, values) == kind


@pytest.mark.parametrize(
    "cells",
    [
        ["1234.5", "-2", "NA"],
        ["1,234.5", "-2", ""],
        ["1.234,5", "\N{MINUS SIGN}2", "?"],
        ["1 234,5", "-2", None],
        ["$1,234.50", "-$2", "n/a"],
        ["1234,5 kg", "-2kg", "-"],
        ["1.2345E3", " -2 ", "#N/A"],
    ],
)
def test_numbers_as_people_write_them(cells):
    assert_array_equal(to_numbers("x", cells), [1234.5, -2, np.nan])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["5k", "300"], "'300' in row 2"),
        (["300", "5k"], "'5k' in row 2"),
        (["1.5", "2,5"], "'2,5' in row 2"),
        (["1,234", "5"], "--decimal"),
        (["1", "<0.1"], "'<0.1' in row 2"),
        (["1", "#DIV/0!"], "--kind"),
    ],
)
def test_doubtful_numbers_are_named(cells, message):
    with pytest.raises(InputError, match=message):
        to_numbers("x", cells)


def test_levels_do_not_depend_on_how_they_were_stored():
    expected = [level_code("True"), np.nan, level_code("False")]
    for values in [True, None, False], ["TRUE", "NA", " false"], pd.Categorical([True, None, False]):
        assert_array_equal((column := Column("flag")).convert(as_array(values)), expected)
        assert sorted(column.levels.values()) == ["False", "True"]


@pytest.mark.parametrize("values", [[[1.5, 2], None, [3, 4]], ["[1.5, 2]", "", "[ 3.  4.]"]])
def test_lists_become_columns(values):
    parts = {name: to_numbers(name, part) for name, part in flatten("e", pa.array(values), {})}
    assert list(parts) == ["e[0]", "e[1]"]
    assert_array_equal(parts["e[1]"], [2, np.nan, 4])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["0", "0.0", "1", "1.0"], ["0", "0", "1", "1"]),
        ([0, 0.0, 1, np.nan], [0, 0, 1, None]),
        (
            ["ill", "NA", "#N/A", "Ill.", "ill", "none", pd.NA],
            ["ill", None, None, "ill", "ill", "none", None],
        ),
        (["non-responder", "Non responder", "CMV+", "CMV-"], ["non-responder"] * 2 + ["CMV+", "CMV-"]),
        *(
            (labels * 2, labels * 2)
            for labels in (
                ["infected", "not infected"],
                ["none", "10", "20"],
                ["100nM", "1uM", "DMSO"],
                ["1a", "1b"],
            )
        ),
        (["a", "b", "?", "Unknown", "#REF!"], ["a", "b", None, None, None]),
        ([10, 20, 40] * 2, [10, 20, 40] * 2),
        (["31y", "45y", "52y"], [31.0, 45.0, 52.0]),
        ([1, 2, 3, 4, 5], [1.0, 2.0, 3.0, 4.0, 5.0]),
        ([True, False, True], [True, False, True]),
    ],
)
def test_labels(given, expected):
    found = read_labels("arm", given)
    assert list(found.values) == expected
    assert (found.kind == Kind.NUMBER) == isinstance(expected[0], float)


@pytest.mark.parametrize(
    "given", [["001", "1"], ["P01", "P1"], ["AA", "Aa", "aa"], ["AaBb", "aabb"], ["2024-01-05", "05/01/2024"]]
)
def test_labels_that_may_be_one_thing_or_two(given):
    with pytest.raises(InputError, match="--kind 'donor=category'"):
        read_labels("donor", given, quantity=False)
    assert list(read_labels("donor", given, kind=Kind.CATEGORY).values) == given


def test_twins_in_any_order_precision_or_length(rng):
    clouds = [rng.normal(size=(2000, 5)) for _ in range(4)]
    as_text = np.char.mod("%.6g", clouds[1]).astype(float)
    clouds += [rng.permutation(clouds[0]), as_text, clouds[2][:500]]
    twins = find_twins(as_clouds(clouds))
    assert twins == [(0, 4), (1, 5), (2, 6)]
    with pytest.raises(InputError, match="cloud 0 = cloud 4"):
        refuse_twins(as_clouds(clouds), twins, np.arange(7))
    refuse_twins(as_clouds(clouds), twins, np.arange(7) % 4)


def test_counts_that_coincide_by_chance_are_no_twins(rng):
    clouds = [rng.poisson(5, (n, 1)) for n in (8, 20, 500, 500, 5000)]
    assert find_twins(as_clouds([*clouds, clouds[2][::-1]])) == [(2, 5)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_hashes_that_saved_baselines_hold_stay_the_same(dtype):
    rows = np.array([[1.5, -0.0, np.nan], [1.5, 0, -3]], dtype)
    assert row_hashes(rows).tolist() == [10042078160821944320, 12933615730898763776]
