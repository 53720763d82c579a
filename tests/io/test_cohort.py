import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ammd.io import open_cohort

SHEET = pd.DataFrame({
    "file_name": ["a.fcs", "b.fcs", "c.fcs", "d.fcs"],
    "sample_id": ["007", "NA", "7", "1e3"],
    "condition": ["ill", "well", "ill", "well"],
    "patient_id": ["01", "01", "2", "2"],
    "age": [31.5, 31.5, 40.0, 52.25],
})  # fmt: skip
TEXT = SHEET.to_csv(index=False)


@pytest.fixture
def cohort(tmp_path, fcs_bytes, events):
    for number, name in enumerate(SHEET["file_name"]):
        (tmp_path / name).write_bytes(fcs_bytes(events[: 100 + number]))

    def open_sheet(text=TEXT, **options):
        (tmp_path / "samples.csv").write_bytes(text.encode())
        return open_cohort(tmp_path / "samples.csv", **options)

    return open_sheet


def assert_is_the_sheet(found):
    assert {cloud.name: cloud.n_rows for cloud in found.clouds} == {
        "007": 100,
        "NA": 101,
        "7": 102,
        "1e3": 103,
    }
    assert list(found.groups) == list(SHEET["condition"])
    assert list(found.subjects) == list(SHEET["patient_id"])
    assert list(found.covariates.iloc[:, 0]) == list(SHEET["age"])


SAME = {
    "plain": TEXT,
    "file": TEXT.replace("file_name", "file"),
    "tabs": SHEET.to_csv(index=False, sep="\t"),
    "decimal commas": "\ufeff" + SHEET.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n"),
    "title": "File,list of March\n\n" + TEXT + ",,,,\n\n",
    "row numbers": SHEET.to_csv(),
    "R": SHEET.to_csv(index_label=False, sep="\t"),
    "capitals": SHEET.rename(columns=lambda name: name.upper().replace("_", " ")).to_csv(index=False),
    "blanks": TEXT.replace(",", " , "),
    "other spellings": TEXT.replace("7,ill,2", "7,Ill.,2").replace("a.fcs", "A.FCS").replace("b.fcs", "b"),
    "Windows paths": TEXT.replace("c.fcs", ".\\c.fcs"),
    "notes": SHEET.assign(note="thawed; washed; fixed").to_csv(index=False),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_sheets_as_people_save_them(cohort, text):
    assert_is_the_sheet(cohort(text, group="condition", covariates=["age"]))


def test_workbook(cohort, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this study"])
    sheet = book.create_sheet()
    for row in ["Samples"], [], list(SHEET), *SHEET.to_numpy().tolist():
        sheet.append(row)
    sheet["B4"].value, sheet["B4"].number_format = 7, "000"
    book.save(tmp_path / "samples.xlsx")
    assert_is_the_sheet(open_cohort(tmp_path / "samples.xlsx", group="condition", covariates=["age"]))


def test_accents_are_one_spelling(cohort):
    text = TEXT.replace("007,ill", f"007,{unicodedata.normalize('NFD', 'traité')}").replace("ill", "traité")
    assert set(cohort(text, group="condition").groups) == {"traité", "well"}


def test_every_fault_is_named_at_once(cohort):  # CATALYST 102
    text = (
        SHEET.drop(columns="condition")
        .to_csv(index=False)
        .replace("b.fcs", "bb.fcs")
        .replace("d.fcs", "a.fcs")
    )
    with pytest.raises(ValueError, match="no column 'condition'") as raised:
        cohort(text, group="condition")
    for fault in "do not exist: 'bb.fcs'", "not read: b.fcs, d.fcs", "a.fcs more than once":
        assert fault in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("7,ill,2", "7,ill,1"), "'01' and '1'.*--kind"),
        (TEXT.replace("31.5", "old", 1), "'old' in row 1 of column 'age'"),
        (TEXT.replace("file_name", "tube"), "needs a column 'file'"),
        (TEXT.replace("52.25", "52,25"), "more cells than the header"),
        (TEXT.splitlines()[0], "lists no samples"),
    ],
    ids=range(5),
)
def test_faults_of_a_sheet(cohort, text, message):
    with pytest.raises(ValueError, match=message):
        cohort(text, group="condition", covariates=["age"])


def test_unlisted_file_is_noted(cohort):
    assert "Not listed in samples.csv, and so not read: d.fcs." in cohort(SHEET[:3].to_csv()).notes


@pytest.mark.parametrize(
    "heading", ["subject", "Donor", "Patient ID", "mouse_no", "Study Subject ID", "patients", "MRN", "ID"]
)
def test_subjects_are_found_unaided(cohort, heading):
    text = TEXT.replace("patient_id", heading)
    found = cohort(text, group="condition")
    assert found.subjects.nunique() == 2
    assert "--subject none" in found.notes[0]
    assert cohort(text, group="condition", subject="none").subjects is None


def test_title_as_wide_as_the_header(cohort):
    found = cohort("File,march.csv\n" + SHEET[["file_name"]].assign(kind="FCS").to_csv(index=False))
    assert list(found.samples["kind"]) == ["FCS"] * 4


def test_folder_points_to_its_sheet(cohort, tmp_path):
    cohort()
    with pytest.raises(ValueError, match=r"no column 'condition'\. Give a sample sheet"):
        open_cohort(tmp_path, group="condition")


def test_files_of_one_sample_are_not_independent(cohort):
    text = SHEET.drop(columns="patient_id").assign(sample_id=list("xxyy")).to_csv()
    assert list(cohort(text, group="condition").subjects) == list("xxyy")


def test_group_of_numbers(cohort):
    assert list(cohort(SHEET.assign(arm=["00", "01"] * 2).to_csv(), group="arm").groups) == ["00", "01"] * 2
    assert cohort(group="age").groups.dtype == float


def test_data_sets_of_one_file(tmp_path, fcs_bytes, events):
    (tmp_path / "plate.fcs").write_bytes(fcs_bytes(events[:50], chained=True) + fcs_bytes(events[:70]))
    (tmp_path / "wells.csv").write_text("file,fcs_dataset,sample\nplate.fcs,2,B\nplate.fcs,1,A\n")
    assert {cloud.name: cloud.n_rows for cloud in open_cohort(tmp_path / "wells.csv").clouds} == {
        "B": 70,
        "A": 50,
    }


def test_folder_is_read_in_name_order_without_its_sheet(tmp_path):
    for name in "b", "a", "._a":
        (tmp_path / f"{name}.csv").write_text("x,y\n1.5,2\n3,1\n")
    (tmp_path / "samples.csv").write_text("file,age\na.csv,3\nb.csv,4\n")
    (tmp_path / "panel.csv").write_text("marker,use\nx,1\n")
    found = open_cohort(tmp_path)
    assert [cloud.name for cloud in found.clouds] == ["a", "b"]
    assert found.notes == ["Not read as samples: panel.csv, samples.csv."]


@pytest.mark.parametrize("suffix", ["csv", "parquet", None])
def test_long_table(tmp_path, rng, suffix):
    numbers = np.tile(np.arange(40), 5)
    table = pd.DataFrame({"file": [f"{n:03}" for n in numbers], "arm": numbers % 2, "age": numbers + 20.5})
    table = data = table.assign(x=rng.normal(size=200), y=rng.normal(size=200))
    if suffix:
        getattr(table, f"to_{suffix}")(data := tmp_path / f"cells.{suffix}")
    found = open_cohort(data, sample="file", group="arm", covariates=["age"])
    assert found.panel.markers == ("x", "y")
    assert (found.groups["007"], found.covariates["age"]["007"]) == ("1", 27.5)
    np.testing.assert_array_equal(found.clouds[7].to_array(), table[["x", "y"]][7::40])


def test_group_must_be_constant_within_a_sample(save):
    path = save("sample,arm,x\na,ill,1\na,ill,5\nb,well,2\nb,ill,7\n", "cells.csv")
    with pytest.raises(ValueError, match=r"'arm' of cells\.csv varies within 'b'"):
        open_cohort(path, group="arm")
