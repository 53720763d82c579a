from pathlib import Path

import flowio
import pytest

from ammd.cli import main


@pytest.fixture
def inspect(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["inspect", *map(str, arguments)])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def tubes(tmp_path, rng):
    (tmp_path / "tubes").mkdir()
    for name, first in ("a", "CD3"), ("b", "CD3e"):
        with (tmp_path / f"tubes/{name}.fcs").open("wb") as file:
            flowio.create_fcs(file, rng.lognormal(6, 1, 600), ["FL1", "FL2", "FL3"], [first, "CD4", "Zombie"])
    return tmp_path / "tubes"


def test_shows_files_channels_and_reasons(inspect, shared):
    status, out, _ = inspect(shared / "data/bcrxl/samples.csv")
    rows = [line.split() for line in out.splitlines()]
    assert status == 0
    assert rows[1][1:3] == ["PBMC8_30min_patient1_BCR-XL.fcs", "2838"]
    assert sum("yes" in row for row in rows) == 24
    assert next(row for row in rows if row[:1] == ["BC1"])[-2:] == ["no", "barcode"]
    assert "16 samples are of 8 subjects" in out


def test_mismatch_is_mended_in_the_panel_file(inspect, tubes):
    (tubes / "c.fcs").write_text("broken")
    status, out, err = inspect(tubes)
    assert status == 2
    assert "viability" in out
    for fault in "c.fcs cannot be read", "FL1 carries different markers", "'CD3' is missing from b.fcs":
        assert fault in err

    (tubes / "c.fcs").unlink()
    edited = Path("panel.csv").read_text().replace("CD3,yes,,,,", "CD3,yes,200,,CD3e,")
    Path("panel.csv").write_text(edited)
    status, out, err = inspect(tubes, "--panel", "panel.csv", "--keep", "Zombie < 403")
    assert status == 0
    assert "arcsinh(x / 200)" in out
    assert "Only events with Zombie < 403 are kept." in out
    assert "Wrote panel-2.csv" in err
    assert Path("panel.csv").read_text() == edited


def test_other_files_are_never_overwritten(inspect, tubes):
    assert inspect(tubes / "a.fcs")[0] == inspect(tubes / "a.fcs")[0] == 0
    assert [path.name for path in Path().glob("*.csv")] == ["panel.csv"]
    status, _, err = inspect(tubes / "b.fcs", "--out", "panel.csv")
    assert status == 2
    assert "panel.csv exists" in err


def test_missing_value_and_missing_file(inspect):
    Path("t.csv").write_text("a,b\n1,2\n3,\n9,4\n")
    for name, message in ("t.csv", "row 2 of its values, column 'b'"), ("u.csv", "u.csv does not exist"):
        status, _, err = inspect(name)
        assert status == 2
        assert message in err
