import datetime

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ammd

SIZES = ["effect_size", "effect_size_low", "effect_size_high"]


def normal(rng, n, shift=0.0):
    return rng.normal(size=(n, 6)) + shift * np.eye(6)[2]


def orders(rng, n):
    return pd.DataFrame(
        {
            "price": rng.lognormal(size=n),
            "weight": rng.normal(size=n),
            "shop": rng.choice(["north", "south", "east"], n, p=[0.6, 0.3, 0.1]),
            "version": np.ones(n),
        }
    )


@pytest.fixture(scope="module")
def baseline():
    return ammd.Baseline(normal(np.random.default_rng(1), 6000), rng=0)


@pytest.fixture(scope="module")
def shop():
    return ammd.Baseline(orders(np.random.default_rng(1), 3000), rng=0)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.normal(size=(n, 4)),
        lambda rng, n: rng.lognormal(0, 1.5, (n, 4)),
        lambda rng, n: rng.poisson([0.002, 0.01, 0.3, 2], (n, 4)),
    ],
    ids=["normal", "skewed", "rare counts"],
)
def test_the_level_holds_at_twenty_rows(draw, rng):
    baselines = [ammd.Baseline(draw(rng, 600), rng=rng) for _ in range(6)]
    pvalues = np.concatenate([own.screen(draw(rng, 12_000).reshape(600, 20, 4)).pvalue for own in baselines])
    assert 0.02 < np.mean(pvalues <= 0.05) < 0.073
    assert np.sum(pvalues <= 0.001) <= 10
    assert pvalues.min() > 1e-6


def test_the_level_allows_for_a_small_baseline(rng):
    pvalues = [
        ammd.Baseline(rng.normal(size=(60, 2)), rng=rng).test(rng.normal(size=(1000, 2))).pvalue
        for _ in range(60)
    ]
    assert np.sum(np.array(pvalues) <= 0.05) <= 7


def test_one_strange_row_counts_as_one_row(shop, rng):
    sample = orders(rng, 50)
    sample.loc[0] = [1e9, np.nan, "west", 2]
    assert shop.test(sample).pvalue > 0.002
    sample.loc[:9] = [1e9, np.nan, "west", 2]
    assert shop.test(sample).pvalue < 1e-5


@pytest.mark.parametrize(("column", "value"), [("weight", np.nan), ("shop", "west"), ("version", 2.0)])
def test_what_the_baseline_never_had_is_found(shop, rng, column, value):
    sample = orders(rng, 200)
    sample.loc[:19, column] = value
    result = shop.test(sample)
    assert result.pvalue < 1e-4
    assert result.top_columns[0] == column


def test_rounding_is_found_and_single_precision_is_not(rng):
    def readings(n):
        return pd.DataFrame({"level": rng.normal(size=n), "dose": rng.choice([0.1, 0.42, 0.7, 1 / 3], n)})

    baseline = ammd.Baseline(readings(3000), rng=0)
    assert baseline.test(readings(3000).astype("float32")).pvalue > 0.01
    rounded = baseline.test(readings(50).round({"level": 2}))
    assert (rounded.pvalue < 1e-6, rounded.top_columns[0]) == (True, "level")


def test_a_subgroup_is_found_among_many_columns(rng):
    samples = rng.normal(size=(10, 100, 30))
    samples[:, :10] += 5 * rng.choice([-1, 1], (10, 1, 30)) / 30**0.5 * (-1) ** np.arange(10)[:, None]
    assert ammd.Baseline(rng.normal(size=(1500, 30)), rng=0).screen(samples).pvalue.median() < 0.01


def test_the_baselines_own_rows_do_not_differ_from_it(rng):
    days = rng.normal(size=(10, 60, 40))
    rows = np.concatenate(days)
    assert ammd.Baseline(rows, rng=0).test(rows).pvalue > 0.05
    assert ammd.Baseline(rows, units=np.arange(600) // 60, rng=0).screen(days).pvalue_adjusted.min() > 0.05


def test_a_screen_finds_names_and_clusters_its_hits(baseline, rng):
    samples = {f"same {index}": normal(rng, 80) for index in range(60)}
    samples |= {f"up {index}": normal(rng, 80, 0.9 + index / 4) for index in range(8)}
    samples |= {f"wide {index}": normal(rng, 80) * [3, 1, 1, 1, 1, 1] for index in range(5)}
    table = baseline.screen(samples)
    kinds = table.index.str.split().str[0]
    assert list(table.index) == list(samples)
    assert table.pvalue_adjusted.to_numpy() == pytest.approx(stats.false_discovery_control(table.pvalue))
    assert table.pvalue[kinds != "same"].max() < 1e-4
    assert (table.pvalue_adjusted[kinds == "same"] <= 0.05).sum() <= 2
    assert set(table.cluster[kinds == "up"]) == {1}
    assert set(table.cluster[kinds == "wide"]) == {2}
    assert table.top_columns[kinds == "up"].str.startswith("column 2").all()
    assert (table.map_1.notna() == (table.cluster > 0)).all()
    assert "date" not in table


def test_a_verdict_does_not_depend_on_the_other_samples(baseline, rng):
    samples = [normal(rng, n, shift) for n, shift in [(1, 0), (7, 1), (150, 0.4), (2500, 0.1)]]
    table = baseline.screen(samples)
    for sample, row in zip(samples, table.itertuples(), strict=True):
        result = baseline.test(sample)
        alone = result.pvalue, result.distance, result.effect_size, *result.effect_interval
        assert alone == pytest.approx([row.pvalue, row.distance, *table.loc[row.Index, SIZES]], rel=1e-3)


@pytest.mark.parametrize("n", [500, 8000])
def test_the_distance_and_the_size_do_not_grow_with_the_rows(baseline, rng, n):
    result = baseline.test(rng.normal(size=(n, 6)) + 6**-0.5)
    truth = 2 * stats.norm.cdf(0.5) - 1
    assert result.distance == pytest.approx(1, abs=0.2)
    assert result.effect_size == pytest.approx(truth, abs=0.06)
    assert result.effect_interval[0] < truth < result.effect_interval[1]


def test_a_far_cluster_has_the_size_of_its_share(baseline, rng):
    sample = normal(rng, 4000)
    sample[:280] += 8
    assert baseline.test(sample).effect_size == pytest.approx(0.07, abs=0.02)


def test_the_witness_is_positive_where_the_sample_has_more(baseline, rng):
    result = baseline.test(normal(rng, 300, 1))
    low, high = result.witness([[0, 0, -1, 0, 0, 0], [0, 0, 2, 0, 0, 0]])
    assert low < 0 < high
    assert "differs from the baseline" in str(result)
    assert result.statistic > result.null_distribution.max()


def test_units_make_their_variation_ordinary(rng):
    def day(fault=0.0):
        return normal(rng, 150, fault) + 0.3 * rng.normal(size=6)

    rows, ordinary = np.concatenate([day() for _ in range(40)]), [day() for _ in range(200)]
    by_days = ammd.Baseline(rows, units=np.repeat(np.arange(40), 150), rng=0)
    table = by_days.screen(ordinary)
    assert table.attrs["null"] == "units"
    assert (table.pvalue <= 0.05).mean() <= 0.12
    assert (ammd.Baseline(rows, rng=0).screen(ordinary[:20]).pvalue <= 0.05).mean() > 0.8
    faulty = by_days.test(day(4))
    assert faulty.pvalue < 0.002
    assert faulty.top_columns[0] == "column 2"
    assert "40 units" in str(faulty)
    assert by_days.test(day(1000)).pvalue < 1e-8


def test_strata_take_out_the_replicates(rng):
    def cells(n, first, shift=0.0):
        replicates = np.where(rng.random(n) < first, "a", "b")
        values = np.where(replicates[:, None] == "a", 2 * normal(rng, n) + 1, normal(rng, n)) + shift
        return pd.DataFrame(values, columns=list("uvwxyz")).assign(replicate=replicates)

    baseline = ammd.Baseline(cells(3000, 0.5), strata="replicate", rng=0)
    assert baseline.columns == tuple("uvwxyz")
    for share in 0.05, 1:
        assert (baseline.screen([cells(100, share) for _ in range(100)]).pvalue <= 0.05).sum() <= 12
    moved = cells(100, 0, 0.5)
    assert baseline.test(moved).pvalue < 1e-4
    assert baseline.test(moved.drop(columns="replicate"), strata="b").pvalue == baseline.test(moved).pvalue
    with pytest.raises(ammd.InputError, match="has rows in 'c'"):
        baseline.test(moved.assign(replicate="c"))
    with pytest.raises(ammd.InputError, match="no such column"):
        baseline.test(moved.drop(columns="replicate"))


@pytest.mark.filterwarnings("error")
def test_any_small_design_gives_sound_figures_or_a_refusal(rng):
    fitted = 0
    for _ in range(16):
        n, n_units, n_strata = int(rng.integers(70, 200)), int(rng.integers(4, 9)), int(rng.integers(1, 3))
        units = rng.choice(n_units, n, p=rng.dirichlet(np.ones(n_units)))
        strata = units % n_strata if rng.random() < 0.5 else rng.integers(n_strata, size=n)
        try:
            baseline = ammd.Baseline(rng.poisson(3, (n, 2)), units=units, strata=strata, rng=rng)
        except ammd.InputError:
            continue
        table = baseline.screen({"new": rng.poisson(3, (30, 2))}, strata={"new": strata[0]})
        assert 0.001 < table.pvalue["new"] <= 1
        assert np.isfinite(table[["distance", *SIZES]].to_numpy()).all()
        fitted += 1
    assert fitted >= 8


def test_names_that_hold_dates_give_a_column(baseline, rng):
    table = baseline.screen(
        {"orders_2024-02-29.csv": normal(rng, 9), datetime.date(2024, 3, 1): normal(rng, 9)}
    )
    assert table.date.astype(str).tolist() == ["2024-02-29", "2024-03-01"]


@pytest.mark.parametrize(
    ("n_rows", "options", "message"),
    [
        (29, {}, "at least 30 rows"),
        (90, {"units": np.arange(90) % 3}, "has 3 units"),
        (90, {"units": np.arange(89)}, "one label for each row"),
        (90, {"units": [None, *range(89)]}, "no label for row 0"),
        (90, {"units": "day"}, "no such column"),
        (90, {"strata": np.arange(90) < 80}, "'False' has 10"),
        (120, {"units": np.arange(120) // 30, "strata": np.arange(120) // 30}, "too few units"),
    ],
)
def test_bad_baselines_are_refused(rng, n_rows, options, message):
    with pytest.raises(ammd.InputError, match=message):
        ammd.Baseline(normal(rng, n_rows), **options)


def test_bad_samples_are_refused_by_name(baseline, rng):
    with pytest.raises(ammd.InputError, match="narrow has 5 columns"):
        baseline.screen({"fine": normal(rng, 9), "narrow": np.ones((9, 5))})
    with pytest.raises(ammd.InputError, match="dict or list"):
        baseline.screen(normal(rng, 9))
    with pytest.raises(ammd.InputError, match="No samples"):
        baseline.screen({})
    with pytest.raises(ammd.InputError, match="has none"):
        baseline.test(normal(rng, 9), strata="a")


def test_a_series_without_units_is_warned_of(rng):
    with pytest.warns(UserWarning, match="units="):
        ammd.Baseline(np.cumsum(rng.normal(size=(300, 2)), axis=0), rng=0)


def test_interferon_guides_are_found_and_cluster_together(shared):
    cells = pd.read_parquet(shared / "data/crispr_papalexi/cells.parquet")
    held_out = ["NTg2", "NTg5", "NTg9"]
    is_control = cells["sample"].str.startswith("NT") & ~cells["sample"].isin(held_out)
    baseline = ammd.Baseline(cells[is_control], units="sample", strata="replicate", rng=0)
    table = baseline.screen(dict(list(cells[~is_control].groupby("sample"))))
    guides = table[table.index.str.match("IFNGR|JAK2|STAT1") & (table.n_rows >= 50)]
    assert len(guides) == 15
    assert set(guides.cluster) == {1}
    assert (table.pvalue_adjusted[held_out] > 0.05).all()
