import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import ammd
from ammd.io.model import read_model, write_model
from ammd.rows.families.base import N_REFERENCES


def orders(rng, n):
    return pd.DataFrame(
        {
            "price": rng.lognormal(size=n),
            "weight": np.where(rng.random(n) < 0.05, np.nan, rng.normal(size=n)),
            "length": rng.normal(size=n) + 5 * rng.integers(2, size=n),
            "rounded": rng.normal(size=n).round(1),
            "shop": rng.choice(["north", "south", "secret"], n),
            "paid": rng.random(n) < 0.8,
        }
    )


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    rng = np.random.default_rng(1)
    # Each row is a unit, so that a stored sum of any unit would be a row.
    rows, path = orders(rng, 1201), tmp_path_factory.mktemp("baseline") / "orders.ammd"
    baseline = ammd.Baseline(rows, units=np.arange(len(rows)), rng=0)
    baseline.save(path)
    return rows, baseline, path


def test_a_saved_baseline_gives_the_same_answers(saved, rng, tmp_path):
    _, baseline, path = saved
    samples = [orders(rng, n).assign(price=lambda own, n=n: own.price + 30 / n) for n in (2, 20, 60, 700)]
    loaded = ammd.Baseline.load(path)
    pd.testing.assert_frame_equal(loaded.screen(samples), baseline.screen(samples), check_exact=True)
    loaded.save(tmp_path / "again.ammd")
    assert (tmp_path / "again.ammd").read_bytes() == path.read_bytes()


def test_the_file_holds_no_rows_but_the_references(saved):
    rows, _, path = saved
    arrays = read_model(path)[1].values()
    stored = np.concatenate([array.ravel() for array in arrays if array.dtype.kind == "f"])
    assert np.isin(rows.price, stored).sum() <= N_REFERENCES + 20
    assert b"secret" not in path.read_bytes()
    # Nor rows in another form: no table of several columns is as long as the pool, a quarter of the rows.
    assert not [array.shape for array in arrays if array.ndim > 1 and {300, 301, 900, 901} & set(array.shape)]


def test_the_file_does_not_grow_with_the_rows(rng, tmp_path):
    sizes = []
    for n in 1500, 15_000:
        ammd.Baseline(rng.normal(size=(n, 3)), rng=0).save(path := tmp_path / "baseline.ammd")
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]


def test_damage_is_refused_or_harmless(saved, rng, tmp_path):
    content, sample, path = saved[2].read_bytes(), orders(rng, 30), tmp_path / "damaged.ammd"
    expected, refused = saved[1].test(sample).pvalue, 0
    for turn in range(60):
        changed = bytearray(content)
        # The header comes first and the archive's index last.
        place = int(
            rng.integers(*[(0, 2000), (0, len(content)), (len(content) - 9000, len(content))][turn % 3])
        )
        changed[place] ^= int(rng.integers(1, 256))
        path.write_bytes(changed[: place if turn % 10 == 0 else None])
        try:
            assert ammd.Baseline.load(path).test(sample).pvalue == expected
        except ammd.InputError:
            refused += 1
    assert refused > 30


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"baseline_version": 99}, "Upgrade ammd"),
        ({"classifier": None}, "not a baseline"),
        ({"baseline_version": 1, "panel": None, "baseline": {"class": "Popen", "fields": {}}}, "damaged"),
        ({"baseline_version": 1, "panel": None, "baseline": 3}, "damaged"),
    ],
)
def test_other_files_are_refused(tmp_path, header, message):
    write_model(tmp_path / "other.ammd", header, {})
    with pytest.raises(ammd.InputError, match=message):
        ammd.Baseline.load(tmp_path / "other.ammd")


def test_the_file_is_json_and_arrays(saved):
    with zipfile.ZipFile(saved[2]) as archive:
        assert json.loads(archive.read("model.json"))["baseline_version"] == 1
        assert all(name.endswith(".npy") for name in archive.namelist()[1:])


def test_only_a_baseline_is_replaced(saved, tmp_path):
    (mine := tmp_path / "mine.csv").write_text("a,b")
    with pytest.raises(ammd.InputError, match="did not write it"):
        saved[1].save(mine)
    assert mine.read_text() == "a,b"
