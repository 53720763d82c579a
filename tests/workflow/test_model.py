"""A model file that an earlier release wrote must open, and give the predictions that it gave then."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ammd
from ammd.io.model import FORMAT_VERSION
from ammd.workflow.model import save_model

STORED = Path(__file__).with_name("stored")
FIRST = STORED / "format-1"
RUNS = 120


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


def mutated(content, rng):
    """A few bytes changed, often near the start, where an array says its shape and type."""
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        place = rng.integers(min(len(content), rng.choice([140, len(content)])))
        content[place] = rng.choice([rng.integers(256), rng.choice(list(b"0123456789-"))])
    return bytes(content)


def with_one_value_replaced(value, rng):
    if isinstance(value, dict | list) and value and rng.random() < 0.85:
        key = list(value)[rng.integers(len(value))] if isinstance(value, dict) else rng.integers(len(value))
        value[key] = with_one_value_replaced(value[key], rng)
        return value
    return [None, -1, 0, 1e300, "x", [], {}, [[1]], True][rng.integers(9)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_mutated_model_gives_a_prediction_or_an_input_error(version, tmp_path, rng):
    """Members are mutated inside a sound archive too, since its checksums would stop nearly everything."""
    stored, path, refused = STORED / f"format-{version}", tmp_path / "model.ammd", 0
    with zipfile.ZipFile(stored / "model.ammd") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for run in range(RUNS):
        target = rng.choice(list(members))
        header = json.dumps(with_one_value_replaced(json.loads(members["model.json"]), rng))
        changes = [{}, {"model.json": header}, {target: mutated(members[target], rng)}][run % 3]
        with zipfile.ZipFile(path, "w") as copy:
            for name, content in (members | changes).items():
                copy.writestr(name, content)
        if run % 3 == 0:
            path.write_bytes(mutated(path.read_bytes()[::-1], rng)[::-1])
        try:
            [record] = ammd.predict(path, [stored / "patient.fcs"])
            assert sum(record["probabilities"].values()) == pytest.approx(1)
        except ammd.InputError:
            refused += 1
    assert 0 < refused < RUNS


def test_a_saved_model_aligns_a_new_batch_and_predicts_an_outcome(tmp_path, rng):
    def write(name, dose, drift):
        cells = rng.normal(size=(400, 2)) * 0.3 + np.outer(rng.random(400) < dose, [3, 0]) + drift
        pd.DataFrame(cells, columns=["a", "b"]).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    sheet = pd.DataFrame({"dose": rng.uniform(0.2, 0.8, 16), "batch": ["x", "y"] * 8})
    sheet["file"] = [write(f"{k}.csv", dose, k % 2).name for k, dose in enumerate(sheet["dose"])]
    sheet.to_csv(tmp_path / "samples.csv", index=False)
    study = ammd.compare(tmp_path / "samples.csv", group="dose", batch="batch", n_references=32, rng=0)
    save_model(tmp_path / "model.ammd", study.study.model, study.cohort.panel, None)

    doses = [0.3, 0.5, 0.7]
    files = [write(f"new{dose}.csv", dose, -0.8) for dose in doses]
    aligned = ammd.predict(tmp_path, files, batch="z")
    assert [record["outcome"] for record in aligned] == pytest.approx(doses, abs=0.08)
    assert not aligned.novel.any()
    assert ammd.predict(tmp_path, files, batch="y").novel.all()
    assert json.loads(json.dumps(aligned)) == aligned
