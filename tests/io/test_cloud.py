import gc
import os
import pickle
import tempfile
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import ammd.data.clouds
from ammd import read_cloud
from ammd.io import open_clouds, open_cohort

SPILL = {"SPILL": "2,CD3-A,CD4-A,1,0.5,0.1,1"}


def opened(path, **options):
    return open_clouds([path], **options)[1][0]


@pytest.mark.parametrize("chunk_values", [7, 100, 1 << 20])
def test_chunks_and_rows_agree_under_filters(fcs, events, rng, monkeypatch, chunk_values):
    monkeypatch.setattr(ammd.data.clouds, "CHUNK_VALUES", chunk_values)
    events[17, 0] = np.nan
    path = fcs(events, ["CD3", "CD4", "Dead"])
    cloud = opened(path, cofactor=0, keep=["dead < 300", "CD4-A >= -50"])
    expected = events[(events[:, 2] < 300) & (events[:, 1] >= -50) & np.isfinite(events[:, 0])]
    rows = rng.integers(len(expected), size=50)
    assert_array_equal(cloud.take(rows), expected[rows, :2])
    assert_array_equal(cloud.to_array(), expected[:, :2])
    assert cloud.quality().share_kept == len(expected) / 400
    assert_array_equal(cloud.monitors().to_array(), expected[:, 2:])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("CD99 > 5", "names no column of tube.fcs"),
        ("CD3 > high", "needs a number"),
        ("1 < CD3 < 5", "one comparison"),
        ("CD3 > 1,500", "decimals or thousands"),
        ("CD3 > 1e9", "none of its 400 events"),
    ],
)
def test_bad_filters(fcs, events, rule, message):
    with pytest.raises(ValueError, match=message):
        read_cloud(fcs(events), keep=[rule])


def test_non_finite_events_are_left_out_and_reported_by_channel(fcs, events):
    clean = read_cloud(fcs(events, keywords=SPILL))
    events[[3, 9], 0], events[9, 2] = np.nan, np.inf
    with pytest.warns(UserWarning, match=r"tube\.fcs has non-finite values \(2 in CD3, 1 in CD8\), so 2 "):
        assert_array_equal(read_cloud(fcs(events, keywords=SPILL)), clean.drop([3, 9]))
    assert len(read_cloud(fcs(events), preprocess=False)) == 400
    assert len(read_cloud(fcs(events), markers=["CD4"])) == 400
    events[:100, 1] = np.nan
    with pytest.raises(ValueError, match=r"too many to leave out: .*100 in CD4"):
        read_cloud(fcs(events))


def test_saturation_is_counted_in_used_channels(fcs, events):
    events[:20], events[20:25, 1] = 262143, 300_000
    quality = opened(fcs(events), exclude=["CD8"]).quality()
    assert quality.saturated == {"CD3": 20, "CD4": 20}
    assert "5% in CD3" in quality.warnings[0]


def test_one_pass_reads_counts_and_checks(fcs, events, monkeypatch):
    events[5, 0], events[:20, 1] = np.nan, 262143
    cloud, reads = opened(fcs(events, keywords=SPILL), keep="CD8 > 0"), []
    stored = cloud.source.stored
    monkeypatch.setattr(cloud.source, "stored", lambda *where: reads.append(where) or stored(*where))
    assert len(cloud.to_array()) == cloud.n_rows == cloud.quality().n_kept
    assert cloud.quality().saturated == {"CD4": (events[:20, 2] > 0).sum() - (events[5, 2] > 0)}
    assert len(reads) == 1


def test_unstable_acquisition_is_flagged_and_steady_is_not(fcs, rng):
    def flag(pause=1, shift=0):
        values, gaps = rng.normal(2, 1, (4000, 2)), rng.exponential(1, 4000)
        values[2000:2400, 1] += shift
        gaps[2000:2400] *= pause
        table = np.column_stack([150 * np.sinh(values), gaps.cumsum()])
        return opened(fcs(table, ["CD3", "CD4", "Time"])).quality().unstable

    assert not any(flag() for _ in range(20))
    assert "event rate" in flag(pause=10)
    assert flag(shift=1.5) == "CD4 shifted over time"


def test_pickle_is_small_and_outlives_the_original(fcs, save, rng):
    values = rng.lognormal(5, 1, (30_000, 3)).astype(np.float32)
    table = pd.DataFrame(values, columns=["CD3", "CD4", "CD8"]).to_csv()
    for path in fcs(values, keywords=SPILL), save(table, "t.csv"):
        cloud = opened(path)
        expected, pickled = cloud.to_array(), pickle.dumps(cloud)
        del cloud
        gc.collect()
        assert len(pickled) < 4000
        assert_array_equal(pickle.loads(pickled).to_array(), expected)


def test_parsed_table_leaves_no_file_behind(save, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    read_cloud(save("a,b\n1,2\n5,3\n", "t.csv"))
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_fingerprint_follows_content_and_settings(fcs, fcs_bytes, events):
    path = fcs(events, keywords=SPILL)
    settings = [
        {},
        {"cofactor": 5},
        {"exclude": ["CD8"]},
        {"keep": "CD3 > 0"},
        {"keep": "CD3 > 1"},
        {"compensation": "none"},
    ]
    prints = [opened(path, **options).fingerprint() for options in settings]
    assert len(set(prints)) == len(settings)
    assert opened(fcs(events, keywords=SPILL, name="renamed.fcs")).fingerprint() == prints[0]
    before = path.stat()
    events[200, 1] += 1
    path.write_bytes(fcs_bytes(events, keywords=SPILL))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert opened(path).fingerprint() != prints[0]


def test_file_that_changes_after_opening_is_refused(fcs, events):
    cloud = opened(path := fcs(events))
    path.write_bytes(path.read_bytes()[:-100])
    for use in cloud.to_array, cloud.fingerprint:
        with pytest.raises(ValueError, match="changed or removed"):
            use()


def test_memory_follows_neither_the_number_of_files_nor_their_size(
    fcs, rng, tmp_path, monkeypatch
):  # CATALYST 272
    monkeypatch.setattr(ammd.data.clouds, "CHUNK_VALUES", 1 << 15)
    path = fcs(rng.lognormal(5, 1, (1_000_000, 3)), keywords=SPILL)
    for number in range(10):
        os.link(path, tmp_path / f"{number}.fcs")
    tracemalloc.start()
    clouds = open_cohort(tmp_path).clouds
    n_rows = sum(len(chunk) for cloud in clouds for chunk in cloud.chunks())
    clouds[0].draw(100, rng), clouds[0].quality()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert n_rows == 10_000_000
    assert peak < path.stat().st_size / 3


def test_threads_fill_a_frame_in_order(fcs, events, monkeypatch):
    path = fcs(events)
    whole = read_cloud(path, keep="CD3 > 100")
    monkeypatch.setattr("ammd.data.clouds.CHUNK_VALUES", 30)
    monkeypatch.setattr("ammd.parallel.thread_count", lambda: 3)
    assert read_cloud(path, keep="CD3 > 100").equals(whole)
    assert (read_cloud(path, preprocess=False).to_numpy() == events).all()
