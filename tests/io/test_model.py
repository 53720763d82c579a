import pickle
import zipfile

import numpy as np
import pytest

from ammd.io import model
from ammd.io.model import read_model, write_model

ARRAYS = {"kernel/factors": np.arange(6.0).reshape(2, 3), "flags": np.array([True, False])}


@pytest.fixture
def path(tmp_path):
    write_model(tmp_path / "model.ammd", {"classes": ["é", "=1"]}, ARRAYS)
    return tmp_path / "model.ammd"


def test_round_trip(path):
    header, arrays = read_model(path)
    assert (header["classes"], header["format_version"]) == (["é", "=1"], 2)
    np.testing.assert_equal(arrays, ARRAYS)


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model, "FORMAT_VERSION", model.FORMAT_VERSION + 1)
        write_model(tmp_path / "next", {}, ARRAYS)
    with pytest.raises(ValueError, match="Upgrade ammd"):
        read_model(tmp_path / "next")


def test_any_changed_byte_is_refused_or_harmless(path):
    whole, (header, _) = path.read_bytes(), read_model(path)
    for position in range(len(whole)):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x55]) + whole[position + 1 :])
        try:
            outcome = read_model(path)
        except ValueError as error:
            outcome = str(error)
        if isinstance(outcome, str):
            assert "damaged" in outcome
        else:
            np.testing.assert_equal(outcome, (header, ARRAYS))


@pytest.mark.parametrize("length", [0, 10, 300, -1])
def test_a_truncated_file_is_refused(path, length):
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(ValueError, match="damaged"):
        read_model(path)


def test_pickles_are_neither_written_nor_read(path, tmp_path):
    with pytest.raises(ValueError, match="pickle"):
        write_model(tmp_path / "objects", {}, {"x": np.array([{}])})
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "pickled", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, pickle.dumps([1]) if name == "flags.npy" else source.read(name))
    with pytest.raises(ValueError, match="damaged"):
        read_model(tmp_path / "pickled")
