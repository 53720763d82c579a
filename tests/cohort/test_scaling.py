"""Threads, processes, Dask and the cache must all give the local answer."""

import os
import threading
import tracemalloc
from dataclasses import dataclass

import joblib
import numpy as np
import pytest

import ammd
from ammd.cohort.embedding import means, passes
from ammd.data.clouds import ArrayCloud, Cloud, as_clouds
from ammd.data.shuffle import Shuffle
from ammd.io import open_cohort
from ammd.simulate import simulate_marrow, write_cohort, write_marrow


def assert_same(first, second):
    assert first.pvalue == second.pvalue
    np.testing.assert_array_equal(first.distances, second.distances)
    assert first.regions.equals(second.regions)


@pytest.fixture
def sheet(tmp_path):
    return write_cohort(tmp_path / "files", per_group=4, n_cells=300, rng=0)


def study_of(sheet, regroup=slice(None), **options):
    cohort = open_cohort(sheet, group="diagnosis")
    return ammd.compare_groups(cohort.clouds, cohort.groups.to_numpy()[regroup], rng=0, **options)


@pytest.fixture
def embedded(monkeypatch):
    """The names of the clouds that have been embedded, and not served from a cache."""
    names, compute = [], means._summarise

    def counting(*arguments):
        names.extend(argument.name for argument in arguments if isinstance(argument, Cloud))
        return compute(*arguments)

    monkeypatch.setattr(means, "_summarise", counting)
    return names


def test_threads_and_chunks_change_nothing(simulate, rng, monkeypatch):
    cohort = simulate.two_groups(rng, (4, 4))
    alone = ammd.compare_groups(**cohort, rng=0)
    with joblib.parallel_config(backend="threading", n_jobs=3):
        assert_same(ammd.compare_groups(**cohort, rng=0), alone)
    monkeypatch.setattr("ammd.data.clouds.CHUNK_VALUES", 28)
    np.testing.assert_allclose(ammd.compare_groups(**cohort, rng=0).distances, alone.distances, rtol=1e-3)


def test_an_interrupted_run_resumes_and_a_new_grouping_embeds_nothing(sheet, tmp_path, embedded):
    def interrupt(stage, done, total):
        if (stage, done) == ("Embedding", 3):
            raise KeyboardInterrupt

    expected, cache = study_of(sheet), tmp_path / "cache"
    embedded.clear()
    with joblib.parallel_config(n_jobs=1), pytest.raises(KeyboardInterrupt):
        study_of(sheet, cache=cache, progress=interrupt)
    assert_same(study_of(sheet, cache=cache), expected)
    study_of(sheet, [0, 4, 1, 5, 2, 6, 3, 7], cache=cache)
    assert sorted(embedded) == sorted(expected.names)


def test_one_more_file_for_a_model_costs_only_that_file(sheet, tmp_path, embedded):
    model, clouds = study_of(sheet).model, open_cohort(sheet).clouds
    model.predict(clouds[1:], cache=tmp_path / "cache")
    embedded.clear()
    model.predict(clouds, cache=tmp_path / "cache")
    assert embedded == [clouds[0].name]


def test_a_changed_file_or_a_damaged_entry_is_never_served(sheet, tmp_path, rng):
    model, file, cache = study_of(sheet).model, sheet.with_name("healthy_01.fcs"), tmp_path / "cache"

    def predict(**options):
        return model.predict(open_cohort(sheet).clouds, **options).probabilities

    before, stamp = predict(cache=cache), file.stat()
    file.unlink()
    write_marrow(file, simulate_marrow(300, blasts=0.4, rng=rng))
    os.utime(file, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert file.stat().st_size == stamp.st_size
    assert predict(cache=cache).equals(predict())
    assert not predict().equals(before)
    for entry in cache.iterdir():
        content = bytearray(entry.read_bytes())
        content[len(content) // 2] ^= 1
        entry.write_bytes(content)
    assert predict(cache=cache).equals(predict())
    for length, entry in enumerate(cache.iterdir()):
        entry.write_bytes(entry.read_bytes()[: 5 * length])
    assert predict(cache=cache).equals(predict())


class Generated(Cloud):
    """Rows that are made as they are read."""

    columns, n_columns = None, 4

    def __init__(self, seed, n_chunks):
        self.name, self.seed, self.n_chunks = str(seed), seed, n_chunks

    def chunks(self):
        rng = np.random.default_rng(self.seed)
        return (rng.random((50_000, 4)) for _ in range(self.n_chunks))


def test_memory_is_flat_in_the_cells():
    peaks = []
    for n_chunks in 2, 2, 12:
        tracemalloc.start()
        with joblib.parallel_config(n_jobs=1):
            ammd.pairwise_distances([Generated(seed, n_chunks) for seed in (0, 1)], n_references=16, rng=0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


def test_dask_arrays_give_the_same_study(simulate, rng):
    array = pytest.importorskip("dask.array")
    cohort = simulate.two_groups(rng, (4, 4))
    lazy = [array.from_array(cloud, chunks=(70, 3)) for cloud in cohort["clouds"]]
    assert_same(ammd.compare_groups(lazy, cohort["groups"], rng=0), ammd.compare_groups(**cohort, rng=0))


def test_a_cluster_gives_the_local_results_when_a_worker_is_killed_midway(sheet, tmp_path):
    distributed = pytest.importorskip("distributed")
    array = pytest.importorskip("dask.array")
    cohort, fuse = open_cohort(sheet, group="diagnosis"), tmp_path / "fuse"
    clouds = [cloud.to_array() for cloud in cohort.clouds]

    own_process = os.getpid()

    class Fatal(ArrayCloud):
        def chunks(self):
            if os.getpid() != own_process and not fuse.exists():
                fuse.write_text(str(os.getpid()))
                os._exit(1)
            return super().chunks()

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        client.wait_for_workers(2)
        workers = set(client.run(os.getpid).values())
        with joblib.parallel_config(backend="dask"):
            remote = ammd.compare_groups(
                [*clouds[:5], Fatal(clouds[5], "cloud 5"), *clouds[6:]], cohort.groups.to_numpy(), rng=0
            )
            from_files = study_of(sheet)
            lazy = ammd.compare_groups(
                [array.from_array(c, chunks=100) for c in clouds], cohort.groups.to_numpy(), rng=0
            )
    assert int(fuse.read_text()) in workers
    assert_same(from_files, study_of(sheet))
    for study in remote, lazy:
        assert_same(study, ammd.compare_groups(clouds, cohort.groups.to_numpy(), rng=0))


@dataclass(frozen=True)
class Above:
    thresholds: np.ndarray

    def sums(self, points, units, n_units):
        return np.array([(points[units == unit] > self.thresholds).sum(axis=0) for unit in range(n_units)])


def test_a_family_is_summed_over_all_cells_and_over_the_matched_ones(rng, tmp_path, monkeypatch):
    monkeypatch.setattr("ammd.data.clouds.CHUNK_VALUES", 300)
    arrays, matched = [rng.normal(size=(n, 3)) for n in (457, 211)], np.array([123, 211])
    shuffles = [Shuffle.drawn(rng) for _ in arrays]
    for threshold in 0.0, 1.0, 0.0:  # the cache must tell the families apart
        families = {"above": Above(np.full(3, threshold))}
        sums = means.sum_families(
            as_clouds(arrays), families, shuffles=shuffles, matched_counts=matched, cache=tmp_path
        )["above"]
        for k, array in enumerate(arrays):
            first = array[shuffles[k].first(matched[k], len(array))]
            np.testing.assert_array_equal(sums.all_cells[k], (array > threshold).sum(axis=0))
            np.testing.assert_array_equal(sums.matched[k], (first > threshold).sum(axis=0))
    assert len(list(tmp_path.iterdir())) == 4


def test_large_clouds_are_shared_among_threads_by_default(monkeypatch):
    monkeypatch.setattr(passes, "thread_count", lambda: 2)
    clouds, meeting = [ArrayCloud(np.zeros((100_000, 1)), str(k)) for k in range(4)], threading.Barrier(2)
    arrivals = passes.map_clouds(lambda _: meeting.wait(timeout=30), clouds)
    assert sorted(arrivals) == [0, 0, 1, 1]
