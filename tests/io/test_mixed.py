"""Tables with columns of every kind, as `ammd test` reads them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from ammd import read_cloud, read_clouds
from ammd.errors import InputError
from ammd.io import open_clouds, open_cohort
from ammd.io.source import Parsed

MEASURED = ["amount", "city", "items", "paid"]


def orders(seed, n=40):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({
        "order_number": 1000 * seed + rng.permutation(900)[:n],
        "created_at": pd.Timestamp("2024-01-05") + pd.to_timedelta(rng.integers(0, 10**7, n), "s"),
        "amount": np.where(rng.random(n) < 0.2, np.nan, rng.normal(0, 2000, n).round(2)),
        "city": rng.choice(["Zürich", "New York, NY", 'The "Hague"', None], n),
        "items": rng.integers(1, 5000, n),
        "paid": rng.random(n) < 0.5,
    })  # fmt: skip


def as_frame(cloud):
    frame = pd.DataFrame(cloud.to_array(), columns=cloud.columns)
    return frame.assign(**{name: frame[name].map(levels) for name, levels in cloud.levels.items()})


def assert_holds(cloud, table):
    found = as_frame(cloud)
    assert list(found) == MEASURED
    assert_array_equal(found[["amount", "items"]], table[["amount", "items"]])
    assert list(found["city"].fillna("")) == list(table["city"].fillna(""))
    assert list(found["paid"]) == list(table["paid"].astype(str))


def left_out(panel):
    return {entry.name: entry.role for entry in panel.entries if not entry.use}


def typed(table, rng):
    """A table as some person or program saves it."""
    separator, decimal = rng.choice([",.", ",,", ";,", ";.", "\t.", "\t,", "|."])
    thousands = rng.choice(["", "", "\N{NO-BREAK SPACE}", "," if decimal == "." else "."])
    marks, gap = str.maketrans({".": decimal, ",": thousands}), rng.choice(["", "NA", "#N/A", "null"])
    unit, yes, no = rng.choice(["", "", " €"]), *rng.choice([["True", "False"], ["TRUE", "FALSE"]])
    cells = table.assign(
        amount=[gap if np.isnan(v) else f"{v:,.2f}".translate(marks) + unit for v in table["amount"]],
        items=[f"{value:,}".translate(marks) for value in table["items"]],
        paid=np.where(table["paid"], yes, no),
        created_at=table["created_at"].dt.strftime(
            str(rng.choice(["%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M", "%s"]))
        ),
    )[rng.permutation(table.columns)]
    text = cells.to_csv(sep=separator, na_rep=gap, index=rng.random() < 0.3, quoting=int(rng.integers(2)))
    lines = text.splitlines()
    lines.insert(rng.integers(1, len(lines)), rng.choice(["", separator * 5]))
    above = rng.choice(["", "\ufeff", "Orders, March\n\n", f"Export{separator * 5}\n", "# made by hand\n"])
    return above + rng.choice(["\n", "\r\n"]).join(lines) + rng.choice(["", "\n", "\n\n"])


@pytest.mark.parametrize("seed", range(60))
def test_a_table_however_it_is_saved(save, seed):
    table = orders(seed)
    panel, (cloud,) = open_clouds([save(typed(table, np.random.default_rng(seed)), "t.csv")], mixed=True)
    assert_holds(cloud, table)
    assert left_out(panel).items() >= {"order_number": "identifier", "created_at": "time"}.items()


def test_every_kind_of_table_gives_the_same_cloud(tmp_path):
    table = orders(1)
    table.to_parquet(tmp_path / "t.parquet")
    table.to_csv(tmp_path / "t.csv.gz")
    given = [tmp_path / "t.parquet", tmp_path / "t.csv.gz", table, table.astype({"city": "category"})]
    given += [pa.table(table), pl.from_pandas(table), pl.from_pandas(table).lazy()]
    for cloud in open_clouds(given, mixed=True)[1]:
        assert_holds(cloud, table)


def test_a_stored_panel_keeps_each_kind():
    panel, _ = open_clouds([pd.DataFrame({"grade": ["1", "2", "3+"] * 9, "x": 0.5})], mixed=True)
    later = pd.DataFrame({"x": [1, 2, 3, 4], "grade": [1, 2, 2, 1]})
    (cloud,) = open_clouds([later], mixed=True, panel=panel.to_dict())[1]
    assert as_frame(cloud).to_dict("list") == {"grade": ["1", "2", "2", "1"], "x": [1, 2, 3, 4]}


def test_a_column_that_starts_empty_is_not_dropped(save):
    late = "a,b\n" + "1.5,\n" * 900_000 + "2.5,7\n"
    paths = [save(late, "late.csv"), save("a,b\n1.5,\n2.5,\n", "never.csv")]
    first, second = open_clouds(paths, mixed=True)[1]
    assert_array_equal(first.to_array()[-2:, 1], [np.nan, 7])
    assert np.isnan(second.to_array()[:, 1]).all()
    with pytest.raises(InputError, match=r"missing value .* row 1 .* 'b'"):
        read_cloud(paths[0])


def test_a_column_of_numbers_that_turns_to_text_stops_the_run():
    before, after = orders(1), orders(2).assign(items="error")
    with pytest.raises(InputError, match="'error' in row 1 of column 'items'"):
        open_clouds([before, after], mixed=True)[1][1].to_array()
    assert "items" in open_clouds([before, after], mixed=True, kinds=["items=category"])[1][0].levels
    with pytest.raises(InputError, match="in kg in a and g in b"):
        open_clouds({u[0]: pd.DataFrame({"mass": [f"5 {u[1:]}"]}) for u in ("akg", "bg")}, mixed=True)


@pytest.mark.parametrize("text", ['x\n1.5\n""\n2.5\n""\n', "x\n1.5\n\n2.5\nNA\n\n\n"])
def test_one_column_keeps_its_gaps(save, text):
    (cloud,) = open_clouds([save(text, "t.csv")], mixed=True)[1]
    assert_array_equal(cloud.to_array()[:, 0], [1.5, np.nan, 2.5, np.nan])


@pytest.mark.parametrize(
    "options", [{"exclude": ["n"]}, {"markers": ["x"]}, {"exclude": "N", "keep": "x > 0"}]
)
def test_a_bad_cell_counts_only_in_a_column_that_is_used(save, options):
    path = save("x,n\n1.5,2.5\n2.5,5+\n0.5,1.5\n", "t.csv")
    assert list(read_cloud(path, **options)) == ["x"]
    with pytest.raises(InputError, match=r"'5\+' in row 2 of column 'n'.*--exclude"):
        read_cloud(path)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_lists_of_numbers_are_compared(tmp_path, rng, suffix):
    values, path = rng.normal(size=(30, 12)), tmp_path / f"t.{suffix}"
    getattr(pd.DataFrame({"x": 1.5, "vector": values.tolist()}), f"to_{suffix}")(path)
    assert_array_equal(open_clouds([path], mixed=True, markers=["vector"])[1][0].to_array(), values)
    getattr(pd.DataFrame({"x": 1.5, "vector": [[1.5], [2.5, 3]]}), f"to_{suffix}")(path)
    with pytest.raises(InputError, match="lists of several lengths"):
        read_cloud(path)
    assert list(read_cloud(path, exclude=["vector"])) == ["x"]


def test_clouds_say_which_columns_were_float32(tmp_path):
    pd.DataFrame({"a": np.float32([0.1, 0.7]), "b": [0.1, 0.7]}).to_parquet(tmp_path / "t.parquet")
    assert open_clouds([tmp_path / "t.parquet"], mixed=True)[1][0].float32_columns == {"a"}


@pytest.mark.parametrize("mixed", [False, True])
def test_one_table_split_is_like_two_files(save, mixed):
    path = save("week,error_rate,x\n1,0,0.5\n1,0,1.5\n2,1,2.5\n2,1,0.25\n", "t.csv")
    panel, clouds = open_clouds([path], sample="week", mixed=mixed)
    assert panel.markers == ("error_rate", "x")
    assert [cloud.to_array()[0, 0] for cloud in clouds] == [0, 1]


def test_labels_of_many_samples_are_not_compared(rng):
    guides = np.repeat(np.arange(30), 4)
    table = pd.DataFrame({"guide": guides, "gene": [f"g{n // 3}" for n in guides], "x": rng.random(120)})
    assert open_clouds([table], sample="guide", mixed=True)[0].markers == ("x",)
    assert open_clouds([table[:24]], sample="guide", mixed=True)[0].markers == ("gene", "x")


@pytest.mark.parametrize("listed", [False, True])
def test_hive_partitions(tmp_path, listed):
    table = orders(1).assign(site=["a b", "c/d"] * 20)
    table.to_parquet(folder := tmp_path / "orders", partition_cols=["site"])
    clouds = open_clouds([folder] if listed else folder, sample="site", mixed=True)[1]
    assert [cloud.name for cloud in clouds] == ["a b", "c/d"]
    assert_holds(clouds[1], table[1::2])
    assert len(open_cohort(folder, sample="site", markers=["items"]).clouds) == 2


def test_sample_names_that_start_as_numbers(save):
    text = "sample,x\n" + "101,0.5\n102,1.5\n" * 300_000 + "HC1,2.5\nHC1,3.5\n"
    assert list(read_clouds(save(text, "t.csv"), sample="sample")) == ["101", "102", "HC1"]


@pytest.mark.parametrize("first", ["ND,BLQ", "<0.1,<0.2", "5+,2.5"])
def test_a_first_row_of_words_does_not_replace_the_header(save, first):
    with pytest.raises(InputError, match="in row 1 of column 'a'"):
        read_cloud(save(f"a,b\n{first}\n" + "1.5,2.5\n0.5,3.5\n" * 5, "t.csv"))


@pytest.mark.parametrize("names", [["0", "1"], ["2021", "2022"], ["488", "405", "640"], ["0h", "24h"]])
@pytest.mark.parametrize("whole", [False, True])
def test_headers_of_numbers_are_never_values(save, rng, names, whole):
    table = pd.DataFrame(rng.normal(20, 5, (40, len(names))), columns=names)
    table = table.astype(int) if whole else table
    paths = [save(t.to_csv(index=False), "t.csv") for t in (table, table[names[::-1]])]
    try:
        frames = read_clouds(paths)
    except InputError as error:
        assert "--header 1" in str(error)  # noqa: PT017
        frames = read_clouds(paths, header=1)
    for frame in frames.values():
        assert_array_equal(frame[names], table)


def test_options_settle_the_layout(save):
    frame = read_cloud(save("Run:Kim\nwidth:height\n1:2.5\n3:1.5\n", "t.csv"), separator=":", header=2)
    assert frame.to_dict("list") == {"width": [1, 3], "height": [2.5, 1.5]}
    assert len(read_cloud(save("1\t2\n5\t3\n", "t.csv"), separator="tab", header=0)) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinds": ["x=date"]}, "COLUMN=number"),
        ({"kinds": {"z": "number"}}, "'z', which is no column"),
        ({"separator": ";;"}, "one character"),
        ({"decimal": ";"}, "decimal mark"),
        ({"header": -1}, "0 for none"),
    ],
)
def test_bad_options(save, options, message):
    with pytest.raises(InputError, match=message):
        read_cloud(save("x,y\n1.5,2\n3,1\n", "t.csv"), **options)


def test_parsed_rows_leave_no_file_and_a_worker_parses_once(save, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    table = orders(1).assign(site=["a", "b"] * 20)
    clouds = open_clouds([save(table.to_csv(), "t.csv")], sample="site", mixed=True)[1]
    assert not list(tmp_path.iterdir())
    Parsed._known.clear()  # as in another process
    copies = [pickle.loads(pickle.dumps(cloud)) for cloud in clouds]
    assert_holds(copies[0], table[::2])
    assert_holds(copies[1], table[1::2])
    assert len(Parsed._known) == 1


def test_columns_that_differ_only_in_letter_case_keep_their_own_kinds(save):
    paths = [save("a,A,City\n" + "1.5,x,u\n2.5,y,v\n" * 20, "t.csv")]
    paths.append(save(paths[0].read_text().replace("City", "city"), "t.csv"))
    assert [set(cloud.levels) for cloud in open_clouds(paths, mixed=True)[1]] == [{"A", "City"}] * 2


def test_an_open_quotation_mark_swallows_no_rows(save):
    with pytest.raises(InputError, match="never closed"):
        read_cloud(save("x,c\n" + "3,b\n1,a\n" * 200 + '2,"a\n' + "3,b\n" * 20, "t.csv"))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_damaged_tables_give_rows_or_a_message(tmp_path, rng, suffix):
    getattr(orders(1).assign(vector=[[1.5, 2]] * 40), f"to_{suffix}")(path := tmp_path / f"t.{suffix}")
    intact, outcomes = np.fromfile(path, np.uint8), set()
    for _ in range(60):
        damaged = intact.copy()
        damaged[rng.integers(len(intact), size=2)] = rng.choice(list(b',;"\n .[7\xff'), 2)
        damaged.tofile(path)
        try:
            outcomes.add(open_clouds([path], mixed=True)[1][0].to_array().ndim)
        except InputError:
            outcomes.add("message")
    assert outcomes == {2, "message"}


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_a_duration_is_read_in_seconds_whatever_its_unit(unit, tmp_path):
    waits = pd.to_timedelta([90, 5, 3600], "s").as_unit(unit)
    pd.DataFrame({"wait": waits}).to_parquet(tmp_path / "waits.parquet")
    assert_array_equal(np.asarray(read_cloud(tmp_path / "waits.parquet")).ravel(), [90, 5, 3600])
