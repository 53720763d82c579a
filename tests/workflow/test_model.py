"""A model file that an earlier release wrote must open, and give the predictions that it gave then."""

import json
import zipfile
from pathlib import Path

import pytest

import ammd
from ammd.io.model import FORMAT_VERSION

STORED = Path(__file__).with_name("stored")
FIRST = STORED / "format-1"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_each_format_gives_its_stored_predictions(version, monkeypatch):
    monkeypatch.chdir(STORED / f"format-{version}")
    expected = json.loads(Path("expected.json").read_text())
    records = ammd.predict("model.ammd", [record["file"] for record in expected])
    assert [record["label"] for record in records[:2]] == ["AML", "healthy"]
    assert [record["novel"] for record in records] == [False, False, True]
    for record, then in zip(records, expected, strict=True):
        assert record["probabilities"] == pytest.approx(then["probabilities"], abs=1e-4)
        assert record["share_kept"] == then["share_kept"]
        assert record["novelty"] == pytest.approx(then["novelty"], rel=1e-3)
        regions = {region["name"]: region for region in record["regions"]}
        for region in then["regions"]:
            for key in "log_odds", "share", "usual_shares":
                assert regions[region["name"]][key] == pytest.approx(region[key], abs=1e-3)


def predict_with(header, path):
    """Predict with a copy of the stored model, whose header has been changed."""
    with zipfile.ZipFile(FIRST / "model.ammd") as stored, zipfile.ZipFile(path, "w") as copy:
        for name in stored.namelist():
            content = stored.read(name)
            copy.writestr(name, json.dumps(json.loads(content) | header) if name == "model.json" else content)
    return ammd.predict(path, [FIRST / "patient.fcs"])


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ({"format_version": FORMAT_VERSION + 1, "written_by": "99.0"}, "ammd 99.0.*Upgrade ammd"),
        ({"arrays": []}, "damaged"),
        ({"panel": None}, "damaged"),
        ({"classifier": {}}, "damaged"),
    ],
)
def test_a_newer_or_incomplete_model_is_refused(tmp_path, header, cause):
    with pytest.raises(ValueError, match=cause):
        predict_with(header, tmp_path / "model.ammd")


def test_a_model_with_one_changed_byte_is_refused(tmp_path):
    content = bytearray((FIRST / "model.ammd").read_bytes())
    content[content.rindex(b"NUMPY") + 125] ^= 1
    (tmp_path / "model.ammd").write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        ammd.predict(tmp_path, [FIRST / "patient.fcs"])
