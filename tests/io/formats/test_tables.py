import gzip
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ammd import read_cloud, read_clouds

CLEAN = pd.DataFrame({
    "width": [1.5, -2.25, 1234.5, 0.0, 7.0, 3.125],
    "height": [10.0, 2000.0, 30.0, 4.0, 50.0, -6.0],
})  # fmt: skip
TEXT = CLEAN.to_csv(index=False)
LINES = TEXT.splitlines()
EUROPEAN = CLEAN.to_csv(index=False, sep=";", decimal=",")

SAME = {
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "spaces": CLEAN.to_csv(index=False, sep=" "),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "thousands points": EUROPEAN.replace("1234", "1.234").replace("2000", "2.000"),
    "thousands spaces": EUROPEAN.replace("1234", "1\N{NO-BREAK SPACE}234").replace("2000", "2 000"),
    "thousands commas": TEXT.replace("1234.5", '"1,234.5"'),
    "minus sign": TEXT.replace("-", "\N{MINUS SIGN}"),
    "BOM and CRLF": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "old Mac": TEXT.replace("\n", "\r"),
    "title": "Export of 3 March, run 2\n\n" + TEXT,
    "padded title": "Export;\n;\n" + EUROPEAN,
    "details": "sep=,\nOperator,Kim\nRun,12\n\n" + TEXT,
    "units": "\n".join([LINES[0], "(mm),(mm)", *LINES[1:]]),
    "empty rows": "\n".join([*LINES[:3], "", ",", "  ", *LINES[3:], ",", ""]),
    "blanks": TEXT.replace(",", " , "),
    "quotes": CLEAN.to_csv(index=False, quoting=1),
    "final separator": TEXT.replace("\n", ",\n"),
    "pandas row numbers": CLEAN.to_csv(),
    "shuffled row numbers": CLEAN.set_axis([5, 9, 1, 0, 7, 3]).to_csv(index_label="Unnamed: 0"),
    "R row names": CLEAN.set_axis(list("123456")).to_csv(index_label=False, sep="\t"),
    "R's X": CLEAN.set_axis([1, 2, 5, 6, 8, 9]).to_csv(index_label="X"),
    "own row numbers": CLEAN.set_axis(range(1, 7)).to_csv(index_label="Zeile"),
    "readr's row numbers": CLEAN.set_axis([5, 9, 1, 0, 7, 3]).to_csv(index_label="...1"),
    "two levels of row numbers": CLEAN.set_index([[0, 0, 0, 1, 1, 1], [4, 2, 4, 2, 1, 0]]).to_csv(),
    "identifiers": CLEAN.assign(cell_id=[90, 3, 7, 1, 55, 2], note=list("abcdef")).to_csv(index=False),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_spreadsheet_exports_give_the_clean_table(save, text):
    assert read_cloud(save(text, "t.csv")).to_dict("list") == CLEAN.to_dict("list")


@pytest.mark.parametrize("heading", ["X", "cell", "row_index", "event_number", "level_0"])
def test_shuffled_row_numbers_in_one_file_alone(rng, heading):
    plain = pd.DataFrame(rng.normal(size=(30, 2)), columns=["obs", "height"])
    frames = read_clouds({"a": plain.assign(**{heading: rng.permutation(30) * 3}), "b": plain})
    assert list(frames["a"]) == list(frames["b"]) == ["obs", "height"]


def test_whole_coordinates_are_not_row_numbers(rng):
    pixels = pd.DataFrame({"x": rng.permutation(30), "y": rng.permutation(30)})
    assert list(read_cloud(pixels)) == ["x", "y"]


@pytest.mark.parametrize("mark", ".,")
def test_decimal_mark_is_found_below_whole_numbers(save, mark):
    assert read_cloud(save("a;b\n" + "0;7\n" * 300 + f"1{mark}5;2\n", "t.csv"))["a"].iloc[-1] == 1.5


@pytest.mark.parametrize("text", ["a;b\n5.316;9\n12.500;3\n", "a\tb\n5.316\t9\n876\t3\n"])
def test_three_digits_after_a_mark(save, text):
    with pytest.raises(ValueError, match=r"'5\.316' in column 'a', which could mark decimals .*--decimal"):
        read_cloud(save(text, "t.csv"))
    assert read_cloud(save(text, "t.csv"), decimal=".")["a"][0] == 5.316
    assert read_cloud(save(text, "t.csv"), decimal=",")["a"][0] == 5316


def test_headings_that_are_numbers(save, rng):
    spectra = pd.DataFrame(rng.random((12, 3)), columns=["400", "450", "500"])
    assert read_cloud(save(spectra.to_csv(index=False), "t.csv")).equals(spectra)


def test_bare_column_with_decimal_commas(save):
    assert list(read_cloud(save("3,25\n1,05\n7,5\n", "t.csv"))["0"]) == [3.25, 1.05, 7.5]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*',,;\t \n\n\n"#a', "1", "2.5", "1,234", "NA", "-0"]), max_size=30))
def test_any_text_gives_finite_numbers_or_a_message(save, pieces):
    try:
        finite = np.isfinite(read_cloud(save("".join(pieces), "t.csv")).to_numpy()).all()
    except ValueError as error:
        finite = re.search("t.csv|No column is left", str(error))
    assert finite


def test_letter_case_and_order_of_columns(save):
    other = CLEAN[["height", "width"]].rename(columns=str.upper).to_csv(index=False)
    first, second = read_clouds([save(TEXT, "a.csv"), save(other, "b.CSV")]).values()
    assert first.to_dict("list") == second.to_dict("list") == CLEAN.to_dict("list")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("7.0", ""), "missing value .* row 5 .* 'width'"),
        (TEXT.replace("30.0", "NA"), "missing value .* row 3 .* 'height'"),
        (TEXT.replace("30.0", "inf"), "infinite value in row 3 .* 'height'"),
        (TEXT.replace("30.0", "#DIV/0!"), "'#DIV/0!' in row 3 .* 'height'"),
        (TEXT + "1,2,3\n", "line 8: Expected 2 columns"),
        (TEXT.replace("height", "width"), "several columns named 'width'"),
        ("a\tb\n1,234\t5\n2,500\t6\n", "could mark decimals or thousands"),
        ("a;b\n1,5;5\n2.5;6\n", "'2.5' in row 2 .* decimal comma"),
        ("a,b\nx,y\nz,w\n", "no column of numbers"),
        ("a,b\n" + "1,5,2,5\n3,5,4,5\n" * 3, "2 names, but its rows have 4"),
        ("a,b\n1,5,2\n1,7,4\n3,1,4\n", "2 names, but its rows have 3"),
        ("nan nan\n1.5 2\n3.5 1\n", "missing value .* row 1"),
        ("id,x\na,\nb,1.5\nc,2\n", "missing value .* row 1"),
        ("site,a\nx,1\ny,3\nz,2\nTotal,6\n", "'Total', sums up the others"),
        ("a,b\n" + "1.5,2\n" * 20 + "2.5,\n" * 90, "missing value .* row 21 .* column 'b'"),
        ("   1.5   2.5\n  -1.5  12.5\n", "lined up with spaces"),
        (LINES[0], "empty"),
        ("", "empty"),
        (TEXT.encode("utf-16"), "not UTF-8"),
    ],
    ids=range(19),
)
def test_faults_are_named(save, text, message):
    with pytest.raises(ValueError, match=rf"t\.csv.*{message}"):
        read_cloud(save(text, "t.csv"))


def test_bad_cell_far_down_is_found(save):
    with pytest.raises(ValueError, match="'oops' in row 600001 of column 'b'"):
        read_cloud(save("a,b\n" + "1.5,2.5\n" * 600_000 + "1,oops\n", "t.csv"))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.integers(1, 4), st.integers(3, 300), st.sampled_from([",.", ";,", ";.", "\t.", "\t,", "|."]),
    st.booleans(), st.booleans(), st.sampled_from(["", "A title\n\n", "\ufeffTitle, with comma\n\n"]),
)  # fmt: skip
def test_round_trip(save, width, height, marks, header, numbered, title):
    frame = pd.DataFrame(np.random.default_rng(height).normal(0, 100, (height + 1, width))).add_prefix("v")
    text = frame.to_csv(sep=marks[0], decimal=marks[1], header=header, index=numbered)
    if not header and not numbered and width == 1 and marks[1] == ",":
        return  # a lone column of decimal commas with no heading is two columns of whole numbers
    assert_array_equal(read_cloud(save((title if header else "") + text, "t.txt")), frame)


def test_other_formats(tmp_path):
    (tmp_path / "a.tsv.gz").write_bytes(gzip.compress(SAME["tabs"].encode()))
    CLEAN.set_axis([4, 9, 2, 7, 1, 0]).to_parquet(tmp_path / "b.parquet")
    np.save(tmp_path / "c.npy", np.ascontiguousarray(CLEAN).astype(">f4"))
    np.save(tmp_path / "d.npy", np.asfortranarray(CLEAN))
    np.savetxt(tmp_path / "e.txt", CLEAN)
    pd.DataFrame(CLEAN.to_numpy()).to_csv(tmp_path / "f.csv", index=False)
    clouds = read_clouds(tmp_path)
    pd.DataFrame(CLEAN.to_numpy()).to_csv(tmp_path / "numbered.csv")
    assert list(clouds) == list("abcdef")
    for path in tmp_path.iterdir():
        assert_array_equal(read_cloud(path), CLEAN)
    for cloud in clouds.values():
        assert_array_equal(cloud, CLEAN)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.parquet", "t.npy", "t.h5ad", "t.xlsx", "t.fcs.gz", "t.bin"])
def test_damaged_files_are_refused(save, rng, name):
    with pytest.raises(ValueError, match=name):
        read_cloud(save(rng.bytes(500), name))


def test_pickled_arrays_are_never_loaded(tmp_path):
    np.save(tmp_path / "t.npy", np.array([{}], object))
    with pytest.raises(ValueError, match=r"t\.npy cannot be read"):
        read_cloud(tmp_path / "t.npy")


def test_table_is_cytometry_by_names_or_flag_and_never_by_values(save, events):
    def read(columns, **options):
        return read_cloud(save(pd.DataFrame(events, columns=columns).to_csv(), "t.csv"), **options)

    assert_allclose(read(["a", "dna", "time"]), events, rtol=1e-6)
    assert_allclose(read(["CD3", "CD4", "CD8"], cytometry=False), events, rtol=1e-6)
    for frame in read(["CD3", "CD4", "CD8"]), read(list("abc"), cytometry=True):
        assert_allclose(frame, np.arcsinh(events / 150), atol=1e-6)
    assert list(read(["Comp-FITC-A :: CD3", "Comp-PE-A :: CD4", "Time"])) == ["CD3", "CD4"]


def test_shared_tables(shared):
    for name, shape in ("higgs", (7500, 29)), ("mnist_5k", (5000, 785)), ("occupancy", (20560, 6)):
        assert read_cloud(shared / f"data/tables/{name}.csv.gz").shape == shape


def test_opening_files_does_not_import_pandas(save, fcs, events):
    script = (
        "import sys; from ammd.io import open_clouds\n"
        "for path in sys.argv[1:]: cloud = open_clouds([path])[1][0]; cloud.to_array(); cloud.quality()\n"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, save(TEXT, "t.csv"), fcs(events)], check=True)


def test_folder_of_parquet_parts_is_one_table(tmp_path):
    for name, part in {"part-0": CLEAN[:2], "more/part-1": CLEAN[2:], "_temporary/part-2": CLEAN}.items():
        (path := tmp_path / "week" / f"{name}.parquet").parent.mkdir(exist_ok=True)
        part.to_parquet(path, index=False)
    assert sorted(read_clouds([tmp_path / "week"])["week"]["width"]) == sorted(CLEAN["width"])
    CLEAN[["width"]].to_parquet(tmp_path / "week/part-3.parquet")
    with pytest.raises(ValueError, match=r"part-3\.parquet and part-1\.parquet have different columns"):
        read_clouds([tmp_path / "week"])
