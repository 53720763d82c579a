"""Sample sheets as people keep them, and samples that are not independent."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ammd import read_cloud, read_clouds
from ammd.errors import InputError
from ammd.io import open_cohort

SHEET = pd.DataFrame({
    "file": [f"s{number}.csv" for number in range(8)],
    "condition": ["treated", "healthy control"] * 4,
    "donor": np.repeat(["007", "012", "101", "230"], 2),
    "batch": ["2024-01-05"] * 4 + ["2024-02-17"] * 4,
    "age": [31.5, 32, 46, 47.25, 56, 57, 66, 67],
})  # fmt: skip


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path, rng = tmp_path_factory.mktemp("tubes"), np.random.default_rng(0)
    for name in SHEET["file"]:
        pd.DataFrame(rng.normal(size=(10, 2)), columns=["a", "b"]).to_csv(path / name, index=False)
    return path


@pytest.fixture
def opened(folder):
    def open_sheet(sheet, **options):
        sheet.to_csv(folder / "samples.csv", index=False)
        return open_cohort(folder / "samples.csv", **{"group": "condition"} | options)

    return open_sheet


def assert_is_the_sheet(cohort):
    assert [cloud.name for cloud in cohort.clouds] == [f"s{number}" for number in range(8)]
    for found, column in (cohort.groups, "condition"), (cohort.subjects, "donor"), (cohort.batches, "batch"):
        assert list(pd.factorize(found)[0]) == list(pd.factorize(SHEET[column])[0])
    assert list(cohort.column("age")) == list(SHEET["age"])


@pytest.mark.parametrize("seed", range(40))
def test_a_sheet_however_it_is_typed_is_read_or_refused(folder, seed):
    rng, sheet = np.random.default_rng(seed), SHEET.astype(object)
    slips = {
        "file": [str.upper, lambda name: name[:-4], lambda name: f".\\{name}"],
        "condition": [str.title, lambda label: f" {label}.", lambda label: label.replace(" ", "_")],
        "donor": [str, str, str, lambda donor: donor.lstrip("0")],
        "batch": [str, str, str, lambda date: "/".join(date.split("-")[::-1])],
    }
    for column, ways in slips.items():
        row = rng.integers(4)
        sheet.loc[row, column] = rng.choice(ways)(sheet.loc[row, column])
    doubtful = [column for column in ("donor", "batch") if list(sheet[column]) != list(SHEET[column])]
    separator, decimal = rng.choice([",.", ";,", "\t.", "\t,", None], p=[0.2] * 5) or (None, ".")
    sheet["age"] = [str(age).replace(".", decimal) + "y" * (seed % 2) for age in SHEET["age"]]
    sheet = sheet[rng.permutation(sheet.columns)].rename(columns=rng.choice([str, str.upper, str.title]))
    if separator:
        text = sheet.to_csv(
            sep=separator, index=rng.random() < 0.5, lineterminator=rng.choice(["\n", "\r\n"])
        )
        (path := folder / "samples.csv").write_bytes(
            (rng.choice(["", "\ufeffStudy 7, v2\n\n"]) + text).encode()
        )
    else:
        sheet.to_excel(path := folder / "samples.xlsx", startrow=rng.integers(3), startcol=rng.integers(3))
    if doubtful:
        with pytest.raises(InputError, match=f"(?i)'{doubtful[0]}' has .* written in two ways"):
            open_cohort(path, group="condition")
    else:
        assert_is_the_sheet(open_cohort(path, group="condition"))


def workbook(path, tabs):
    book = openpyxl.Workbook()
    for title, table in tabs.items():
        sheet = book.create_sheet(title)
        for row in list(table), *table.to_numpy().tolist():
            sheet.append(row)
    book.save(path)
    return book


def test_the_first_visible_tab_is_read_and_named(folder):
    old = SHEET.assign(condition=["treated"] * 4 + ["healthy control"] * 4, note="old")
    book = workbook(path := folder / "samples.xlsx", {"hidden": old, "now": SHEET, "old": old})
    book["hidden"].sheet_state = "hidden"
    book.save(path)
    assert_is_the_sheet(found := open_cohort(path, group="condition"))
    assert "the tab 'now' is read" in found.notes[0]
    assert "note" in open_cohort(path, tab="old").samples
    with pytest.raises(InputError, match="no tab 'new'"):
        open_cohort(path, tab="new")


def test_merged_cells_and_formulas(folder):
    book = workbook(path := folder / "samples.xlsx", {"now": SHEET})
    for cells in "D2:D5", "D6:D9", "C2:C3":
        book["now"].merge_cells(cells)
    book.save(path)
    assert_is_the_sheet(open_cohort(path, group="condition"))
    book["now"]["B3"] = "=B5"
    book.save(path)
    with pytest.raises(InputError, match=r"B3 of samples\.xlsx is a formula"):
        open_cohort(path)


@pytest.mark.parametrize("gap", ["NA", "#N/A", "", "n/a"])
def test_missing_labels_are_no_group_donor_or_batch(opened, gap):
    sheet = SHEET.copy()
    sheet.loc[[0, 3], ["condition", "donor", "batch"]] = gap
    found = opened(sheet)
    for labels in found.groups, found.subjects, found.batches:
        assert list(labels.index[labels.isna()]) == ["s0", "s3"]


def test_doses_are_categories_unless_the_user_says_otherwise(opened):
    sheet = SHEET.assign(dose=[10, 20, 40, 10, 20, 40, 10, 20])
    found = opened(sheet, group="dose")
    assert set(found.groups) == {"10", "20", "40"}
    assert "'dose' are taken as categories" in found.notes[0]
    assert opened(sheet, group="dose", kinds=["dose=number"]).groups.dtype == float


def test_a_column_of_batches_is_used_unless_turned_off(opened):
    assert opened(SHEET.rename(columns={"batch": "Staining Batch"})).batches.nunique() == 2
    assert opened(SHEET, batch="none").batches is None
    assert opened(SHEET, group="batch").batches is None


def test_read_clouds_reads_the_files_of_a_sheet(opened, folder):
    opened(SHEET[:3].assign(sample=list("xyz")))
    assert list(read_clouds(folder / "samples.csv")) == list("xyz")
    with pytest.raises(InputError, match="read_clouds reads those"):
        read_cloud(folder / "samples.csv")


def test_a_table_that_names_images_is_no_sheet(save):
    assert list(read_clouds(save("filename,area\na.png,1.5\nb.png,2.5\n", "t.csv"))["t"]) == ["area"]


@pytest.fixture
def cells(rng):
    return pd.DataFrame({"sample": np.repeat(["P1", "P2", "P3"], 5), "site": "a", "x": rng.random(15)})


def test_a_sheet_is_joined_to_a_long_table(cells, save):
    found = open_cohort(cells, sheet=save("sample,arm\nP3,ill\np1,well\n", "s.csv"), group="arm")
    assert found.groups.to_dict() == {"P3": "ill", "P1": "well"}
    assert [cloud.name for cloud in found.clouds] == ["P3", "P1"]
    assert "Not listed in s.csv, and so not read: P2." in found.notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample,site\nP1,a\nP4,a\n", r"(?s)no rows: 'P4'.*not read: P2, P3"),
        ("sample,site\nP1,a\nP1,a\n", "P1 more than once"),
        ("sample,site\nP1,a\nP2,b\n", "differs between them for 'P2'"),
        ("tube,site\nP1,a\n", "no column 'sample'"),
    ],
)
def test_faults_of_a_joined_sheet(cells, save, text, message):
    with pytest.raises(InputError, match=message):
        open_cohort(cells, sheet=save(text, "s.csv"), group="site")


def test_shared_long_table_and_its_sheet(shared):
    folder = shared / "data/tnbc_mibi"
    found = open_cohort(folder / "cells.parquet", sheet=folder / "samples.csv", group="architecture")
    assert [cloud.n_rows for cloud in found.clouds] == list(pd.read_csv(folder / "samples.csv")["n_cells"])


def herd(rng, cow_effect):
    cows = np.repeat(np.arange(8), 4)
    means = cow_effect * rng.normal(size=(8, 3))[cows] + 0.2 * rng.normal(size=(32, 3)) + (cows >= 4)[:, None]
    table = pd.DataFrame(rng.normal(size=(3200, 3)) + np.repeat(means, 100, axis=0), columns=list("abc"))
    labels = {
        "sample": np.arange(32),
        "cow": cows,
        "diet": np.where(cows < 4, "hay", "oats"),
        "visit": np.arange(32) % 4,
    }
    return table.assign(**{name: np.repeat(values, 100) for name, values in labels.items()})


def test_sets_of_alike_samples_within_the_groups_are_subjects(rng):
    found = open_cohort(table := herd(rng, 0.3), group="diet")
    assert found.subjects.name == "cow"
    assert "share a group and are alike" in found.notes[-1]
    assert open_cohort(table, group="diet", subject="none").subjects is None
    assert open_cohort(herd(rng, 0), group="diet").subjects is None


def test_a_sheet_is_joined_to_the_folder_that_holds_it(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("x,y\n1.5,2\n3,1\n")
    (tmp_path / "about.csv").write_text("sample,arm\nb,ill\na,well\n")
    found = open_cohort(tmp_path, sheet=tmp_path / "about.csv", group="arm")
    assert found.groups.to_dict() == {"b": "ill", "a": "well"}


def test_thousands_in_a_sheet_with_semicolons(folder):
    SHEET.assign(days=["1.043", "745", "2.612", *"98765"]).drop(columns="age").to_csv(
        path := folder / "samples.csv", sep=";"
    )
    with pytest.raises(InputError, match="--decimal"):
        open_cohort(path, covariates=["days"])
    assert open_cohort(path, covariates=["days"], decimal=",").covariates["days"]["s0"] == 1043
