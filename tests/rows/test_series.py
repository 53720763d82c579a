import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import ammd
from ammd.data import clouds
from ammd.data.clouds import as_cloud, as_clouds
from ammd.data.delays import Delayed
from ammd.rows.memory import looks_like_series, measure_memory, neighbour_correlation
from ammd.rows.series import Stretches


def ar(rng, rho, steps=3000, width=1):
    noise = np.sqrt(1 - rho**2) * rng.standard_normal((steps + 500, width))
    return signal.lfilter([1], [1, -rho], noise, axis=0)[500:]


def run(x, y, **options):
    return ammd.two_sample_test(x, y, **{"dependent": True, "rng": 0} | options)


def test_the_plain_test_fails_on_series_and_says_so(rng):
    pairs = [(ar(rng, 0.9), ar(rng, 0.9)) for _ in range(20)]
    with pytest.warns(UserWarning, match="look like a time series"):
        plain = [run(*pair, dependent=False, n_permutations=99) for pair in pairs]
    assert sum(result.pvalue <= 0.05 for result in plain) > 10
    assert "dependent=True" in str(plain[0])
    assert plain[0].block_length is None


@pytest.mark.parametrize("method", ["adaptive", "plain", "spectral"])
def test_a_shift_is_found_and_is_not_taken_for_memory(method, rng):
    x, y = ar(rng, 0.9, width=2), ar(rng, 0.9, width=2)
    result = run(x, y + np.array([0, 3]), method=method)
    assert result.pvalue == 0.001
    assert 50 <= result.block_length <= 200
    assert f"blocks of {result.block_length} rows" in str(result)
    assert list(result.differences.column_pvalues <= 0.05) == [False, True]


@pytest.mark.parametrize("rho", [0.7, 0.9, 0.97])
def test_the_memory_is_that_of_the_autoregression(rho, rng):
    found = [measure_memory(as_clouds([ar(rng, rho, 20_000)]), 1, rng).steps for _ in range(9)]
    assert np.median(found) == pytest.approx(-1 / np.log(rho), rel=0.3)


def test_memory_is_seen_in_spreads_in_links_and_in_faint_drifts(rng):
    noise, slow = rng.normal(size=(20_000, 2)), ar(rng, 0.98, 20_000)[:, 0]
    hidden = [
        noise[:, 0] * np.exp(slow),
        np.c_[noise[:, 0], np.sign(slow) * noise[:, 0] + 0.1 * noise[:, 1]],
        noise[:, 0] + 0.25 * slow,
    ]
    assert all(measure_memory(as_clouds([rows]), 1, rng).steps > 10 for rows in hidden)
    assert measure_memory(as_clouds([noise]), 1, rng).steps < 1


def test_the_correlation_of_neighbours_matches_a_sum_over_pairs():
    steps = np.arange(400)
    within, across = (np.exp(-np.abs(steps[:, None] + gap - steps) / 100).sum() for gap in (0, 400))
    assert neighbour_correlation(4.0) == pytest.approx(across / within, rel=1e-3)


def test_blocks_lose_their_correlation_and_keep_their_total(rng):
    series = as_clouds([ar(rng, 0.9, 100_000), ar(rng, 0.9, 100_017)])
    units = Stretches.chosen(series, 50, 1, 0, rng)
    sums = units.sums(series, lambda points, of, n: {"x": np.bincount(of, points[:, 0], n)[:, None]})["x"]
    np.testing.assert_allclose(units.means(sums)[:, 0], [part.to_array()[:100_000].mean() for part in series])
    blocks = sums[: units.n_blocks, 0]
    assert abs(np.corrcoef(blocks[1:], blocks[:-1])[0, 1]) < 0.05  # 0.12 for plain blocks
    assert blocks.var() / 50 == pytest.approx((1 + 0.9) / (1 - 0.9), rel=0.1)


def test_delays_show_a_change_in_dynamics(rng):
    x, y = (pd.DataFrame({"v": ar(rng, rho)[:, 0]}) for rho in (0.3, 0.6))
    result = run(x, y, delays=[1, 3])
    assert run(x, y).pvalue > 0.05
    assert result.pvalue == 0.001
    assert (result.columns, result.sizes) == (("v", "v[t-1]", "v[t-3]"), (2997, 2997))
    restored = pickle.loads(pickle.dumps(result))
    assert len(restored.witness(x)) == 2997
    assert restored.witness(x).mean() > 0 > restored.witness(y).mean()


@given(st.integers(1, 40), st.sets(st.integers(1, 12), min_size=1, max_size=3))
def test_delayed_rows_do_not_depend_on_the_chunks(chunk, lags):
    rows, lags = np.arange(60.0).reshape(30, 2), sorted(lags)
    expected = np.array([np.concatenate([rows[t - lag] for lag in (0, *lags)]) for t in range(lags[-1], 30)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clouds, "CHUNK_VALUES", chunk)
        delayed = Delayed(as_cloud(rows, "X"), lags)
        np.testing.assert_array_equal(delayed.to_array(), expected)
        np.testing.assert_array_equal(delayed.take(np.array([5, 0])), expected[[5, 0]])


def test_a_period_gives_whole_cycles_whatever_the_phase(rng):
    x, y = (
        5 * np.sin(2 * np.pi * (np.arange(3000) / 400 + phase)) + ar(rng, 0.5)[:, 0] for phase in (0, 0.4)
    )
    assert run(x, y, period=400).block_length == 400
    assert run(x, y, period=400).pvalue > 0.05
    assert run(x, y + 0.5, period=400).pvalue < 0.01


def test_a_series_too_short_for_its_memory_is_refused(rng):
    x, y = (
        pd.DataFrame({"calm": rng.normal(size=3000), "walk": rng.normal(size=3000).cumsum()}) for _ in "xy"
    )
    with pytest.raises(ValueError, match=r"too short for the series' memory.*'walk'"):
        run(x, y)
    assert "can make the p-value too small" in str(run(x, y, block_length=100))


def test_long_and_unequal_series_take_bounded_memory(rng):
    x, y = ar(rng, 0.8, 1_000_000), ar(rng, 0.8, 600)
    run(y, y)
    tracemalloc.start()
    result = run(x, y + 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.pvalue <= 0.005
    assert peak < 120e6


def test_constant_series_give_one():
    assert run(np.ones(200), np.ones(300)).pvalue == 1


def test_three_series_name_the_one_that_differs(rng):
    result = ammd.k_sample_test(ar(rng, 0.8), ar(rng, 0.8), ar(rng, 0.8) + 1, dependent=True, rng=0)
    assert [pair.pvalue_adjusted <= 0.05 for pair in result.pairs] == [False, True, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dependent": "yes"}, "True or False"),
        ({"block_length": 0}, "positive whole number"),
        ({"block_length": 60}, "too short to be cut into blocks of 60"),
        ({"period": 10**12}, "too short"),
        ({"period": 7, "block_length": 10}, "multiple of the period"),
        ({"delays": [1, 2.5]}, "positive whole number"),
        ({"delays": 100}, "too few for a delay of 100"),
        ({"delays": 10**9}, "the limit is"),
        ({"method": "ks"}, "needs independent rows"),
    ],
)
def test_bad_options_name_their_cause(options, message, rng):
    with pytest.raises(ValueError, match=message):
        run(*rng.normal(size=(2, 100)), **options)


def test_sorted_rows_are_not_called_a_series(rng):
    key, noise = rng.normal(size=(2, 1500))
    counts, groups = rng.poisson(1, (1500, 5)), np.repeat(rng.normal(0, 10, 20), 75)
    tables = [np.c_[key, np.sin(3 * key) + size * noise][np.argsort(key)] for size in (0, 1e-3, 0.02, 1)]
    tables += [
        tables[1][::-1],
        np.sort(key),
        counts[np.lexsort(counts.T[::-1])],
        np.c_[groups, groups + noise],
        noise,
    ]
    assert not any(looks_like_series(as_cloud(table, "X")) for table in tables)


def test_a_series_is_noticed_beside_a_clock_and_through_ties(rng):
    series = ar(rng, 0.9, 500)[:, 0]
    tables = [series, np.c_[np.arange(500), series], np.r_[np.zeros(1500), series], (4 * series).round()]
    assert all(looks_like_series(as_cloud(table, "X")) for table in tables)


def test_the_office_is_refused_as_a_whole_and_its_light_is_unchanged(shared):
    table = pd.read_csv(shared / "data/tables/occupancy.csv.gz")
    first, second = (table[table.segment == name] for name in ("datatraining", "datatest2"))
    with pytest.raises(ValueError, match="too short"):
        run(first[["Humidity", "Light"]], second[["Humidity", "Light"]])
    with warnings.catch_warnings(action="error"):
        assert run(first.Light, second.Light).pvalue > 0.05
    with pytest.warns(UserWarning, match="time series"):
        assert run(first.Light, second.Light, dependent=False).pvalue == 0.001


def test_a_faint_drift_that_takes_the_whole_series_is_refused(rng):
    refused = 0
    for _ in range(40):
        drifting = 0.15 * ar(rng, 0.999, steps=9000)[3000:] + rng.standard_normal((6000, 1))
        try:
            Stretches.chosen(as_clouds(np.split(drifting, 2)), None, 1, 0, rng)
        except ammd.InputError:
            refused += 1
    assert refused >= 32


def test_a_category_that_lingers_counts_as_memory(rng):
    def series():
        states = rng.choice(["on", "off"], 3000)[np.cumsum(rng.random(3000) < 0.05)]
        return pd.DataFrame({"state": states, "noise": rng.normal(size=3000)})

    assert run(series(), series()).block_length >= 100
    assert "state[t-1]" in run(series(), series(), delays=1).columns
