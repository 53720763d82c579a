import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import ammd
from ammd.geometry.lookup import UNKNOWN, Lookup, keys_of


def people(rng, n=600):
    age = rng.integers(18, 80, n)
    sex = rng.choice(["Female", "Male"], n)
    return pd.DataFrame(
        {
            "age": age,
            "sex": sex,
            "title": np.where(sex == "Male", "Mr", rng.choice(["Ms", "Dr"], n)),
            "job": rng.choice(list("abcdefgh"), n),
            "town": [f"town {number}" for number in rng.zipf(1.3, n) % 3000],
            "retired": age + rng.normal(0, 4, n) > 65,
            "income": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(10, 0.5, n)),
            "score": rng.normal(size=n),
        }
    )


def some(values, rng, share):
    return rng.random(len(values)) < share


def shuffled(values, rng, share):
    return values.mask(some(values, rng, share), rng.permutation(values))


FAULTS = {
    "more of a level": ("job", "levels", lambda v, rng: v.mask(some(v, rng, 0.2), "c")),
    "a new level": ("job", "levels", lambda v, rng: v.mask(some(v, rng, 0.06), "new")),
    "many new levels": ("town", "levels", lambda v, rng: v.mask(some(v, rng, 0.6), v + "!")),
    "gaps in a category": ("job", "gaps", lambda v, rng: v.mask(some(v, rng, 0.08))),
    "more gaps": ("income", "gaps", lambda v, rng: v.mask(some(v, rng, 0.2))),
    "rounding": ("score", "precision", lambda v, rng: v.round(1)),
    "heaping": ("age", "precision", lambda v, rng: (v / 5).round() * 5),
    "a default": ("score", "repeats", lambda v, rng: v.mask(some(v, rng, 0.07), 0.25)),
    "a shift": ("income", "centre", lambda v, rng: v * 1.25),
    "a stretch": ("score", "spread", lambda v, rng: v * 1.5),
    "a link of categories": ("title", "link with sex", lambda v, rng: shuffled(v, rng, 0.2)),
    "a link with a number": ("retired", "link with age", lambda v, rng: shuffled(v, rng, 0.5)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found_and_named_and_no_other_column_is_blamed(fault, rng):
    column, kind, change = FAULTS[fault]
    x, y = people(rng), people(rng)
    result = ammd.two_sample_test(x, y.assign(**{column: change(y[column], rng)}), rng=0)
    assert result.pvalue <= 0.005
    named = {each.column: each.change for each in result.changes if each.change}
    partner = kind.removeprefix("link with ")
    assert named == {column: kind} | ({partner: f"link with {column}"} if partner != kind else {})
    assert column in result.top_columns[: len(named)]
    assert len(result.leading_changes()) == 1


def test_the_level_holds_with_categories_rare_levels_and_gaps(rng):
    rows = people(rng, 5000)
    draws = (rows.sample(150, random_state=rng) for _ in range(100))
    pvalues = np.array(
        [ammd.two_sample_test(own[:30], own[30:], n_permutations=99, rng=rng).pvalue for own in draws]
    )
    for level in 0.05, 0.3:
        assert stats.binomtest(int((pvalues <= level).sum()), len(pvalues), level, "greater").pvalue > 0.005


def test_gaps_that_move_to_other_rows_are_a_broken_link(rng):
    x, y = rng.normal(size=(2, 600, 3))
    x[rng.random(600) < 0.2, 0], y[y[:, 2] > 0.84, 0] = np.nan, np.nan
    result = ammd.two_sample_test(x, y, rng=0)
    assert (result.pvalue, set(result.top_columns[:2])) == (0.001, {"column 0", "column 2"})


@pytest.mark.parametrize("odd", [None, "typo"])
def test_a_gap_or_level_too_rare_for_the_pool_is_found(odd, rng):
    x, y = (pd.DataFrame({"kind": rng.choice(["a", "b"], 200_000)}) for _ in range(2))
    y.loc[:24, "kind"] = odd
    assert ammd.two_sample_test(x, y, rng=0).pvalue <= 0.005


def test_a_checkerboard_among_noise_is_found_and_named(rng):
    x, y = rng.random((2, 1200, 10))
    y = y[(5 * y[:, [3, 7]]).astype(int).sum(axis=1) % 2 == 0]
    result = ammd.two_sample_test(x[:400], y[:400], rng=0)
    assert (result.pvalue, result.scale) == (0.001, "a fine pattern in two columns")
    assert set(result.top_columns[:2]) == {"column 3", "column 7"}


def test_a_tight_cluster_beside_long_thin_ones_is_found(rng):
    centres, axes, which = (
        2 * rng.normal(size=(5, 9)),
        rng.normal(size=(5, 9)),
        rng.integers(5, size=(2, 200)),
    )
    x, y = (
        centres[which] + 0.7 * rng.normal(size=(2, 200, 1)) * axes[which] + 0.1 * rng.normal(size=(2, 200, 9))
    )
    y[:12] = centres[0] + 1 + 0.1 * rng.normal(size=(12, 9))
    result = ammd.two_sample_test(x, y, rng=0)
    assert result.pvalue <= 0.01
    assert result.scale == "a small, tight cluster"


def test_printed_figures_can_be_counted_again(rng):
    x, y = people(rng, 2000), people(rng, 2500)
    y.loc[(y.age >= 50) & some(y, rng, 0.5), "job"] = "h"
    result = ammd.two_sample_test(x, y, rng=0)
    rule = result.rules[0]
    assert set(rule.columns) == {"age", "job"}
    query = rule.text.replace("≥", ">=").replace("job = h", "job == 'h'")
    assert rule.shares == pytest.approx([len(rows.query(query)) / len(rows) for rows in (x, y)])
    assert rule.contains(result.examples[1]).mean() == pytest.approx(rule.shares[1])
    table = [
        [round(share * len(rows)), round((1 - share) * len(rows))]
        for share, rows in zip(rule.shares, (x, y), strict=True)
    ]
    assert 1e3 < rule.pvalue_adjusted / stats.fisher_exact(table).pvalue < 1e6
    assert f"h in {(x.job == 'h').mean():.0%} of X against {(y.job == 'h').mean():.0%} of Y" in str(result)
    assert [each.text for each in ammd.two_sample_test(x, y, rng=1).rules] == [
        each.text for each in result.rules
    ]


def test_a_gross_change_neither_hides_a_broken_link_nor_spreads_its_blame(rng):
    x, y = (people(rng, 3000) for _ in range(2))
    for rows in x, y:
        rows[["twin", "cousin"]] = rows[["score"]].to_numpy() + rng.normal(0, [0.1, 0.3], (3000, 2))
    result = ammd.two_sample_test(
        x, y.assign(score=60 * y.score + 500, title=shuffled(y.title, rng, 0.2)), rng=0
    )
    first, second = result.leading_changes()
    assert (first.column, first.change) == ("score", "centre")
    assert {second.column, second.change.removeprefix("link with ")} == {"sex", "title"}


def test_like_samples_get_no_rule_and_no_blame(rng):
    result = ammd.two_sample_test(people(rng), people(rng), rng=0)
    assert (result.rules, result.leading_changes(), result.effect_interval[0]) == ((), (), 0)


def test_a_result_pickles_and_its_witness_takes_frames_with_new_levels(rng):
    x, y = people(rng), people(rng)
    result = ammd.two_sample_test(x.assign(user_id=range(600)), y.assign(job="a", user_id=range(600)), rng=0)
    assert "Not compared: user_id (identifier)." in result.notes
    copy = pickle.loads(pickle.dumps(result))
    assert copy.witness(x.assign(job="a")).mean() < 0 < copy.witness(x.assign(job="b", town="nowhere")).mean()


def test_k_samples_give_each_pair_s_size_and_columns(rng):
    a, b, c = (people(rng) for _ in range(3))
    result = ammd.k_sample_test({"a": a, "b": b.assign(score=b.score + 1), "c": c.assign(job="a")}, rng=0)
    assert [pair.top_columns[0] for pair in result.pairs[:2]] == ["score", "job"]
    assert [pair.effect_size for pair in result.pairs[:2]] == pytest.approx([0.383, 0.875], abs=0.07)
    assert {each.column: each.effect_size for each in result.changes}["score"] == pytest.approx(
        0.383, abs=0.07
    )
    assert result.effect_size == max(pair.effect_size for pair in result.pairs)


def test_rows_copied_from_the_other_sample_are_counted(rng):
    x, y = people(rng), people(rng, 400)
    assert not ammd.two_sample_test(x, y, rng=0).notes
    (note,) = ammd.two_sample_test(x, pd.concat([x[:100], y[100:]]), rng=0).notes
    assert ": 25% of the rows of Y are exact copies of rows of X" in note
    assert not ammd.two_sample_test(*rng.poisson(2, (2, 2000, 4)), rng=0).notes


def test_copies_are_estimated_in_a_sample_too_large_to_keep(rng):
    x, y = rng.normal(size=(2, 60_000, 2))
    y[:30_000] = x[30_000:]
    (note,) = ammd.two_sample_test(x, y, rng=0).notes
    assert 42 < int(note.split("about ")[1].split("%")[0]) < 58


def test_rows_that_each_come_twice_in_turn_are_copies_and_no_series(rng):
    x, y = np.repeat(rng.normal(size=(2, 300, 3)), 2, axis=1)
    result = ammd.two_sample_test(x, y, rng=0)
    assert (result.sizes, len(result.notes)) == ((300, 300), 1)


@pytest.mark.parametrize(
    "options", [{"method": "gaussian"}, {"method": "ks"}, {"method": "plain"}, {"n_references": 9}]
)
def test_other_methods_refuse_categories_and_gaps(options, rng):
    x, y = people(rng, 50), people(rng, 50)
    with pytest.raises(ammd.InputError, match="takes only numbers, and there are categories in 'sex'"):
        ammd.two_sample_test(x, y, **options)
    with pytest.raises(ammd.InputError, match=r"NaN in row \d+, column 'income'"):
        ammd.two_sample_test(x[["retired", "income"]], y[["retired", "income"]], **options)


def test_a_cohort_still_refuses_a_gap(rng):
    clouds = [pd.DataFrame(rows, columns=["CD3", "CD4"]) for rows in rng.normal(size=(6, 50, 2))]
    clouds[2].iloc[7, 1] = np.nan
    with pytest.raises(ammd.InputError, match="NaN in row 7, column 'CD4'"):
        ammd.compare_groups(clouds, list("aaabbb"), rng=0)


def test_a_feature_map_receives_the_user_s_own_columns(rng):
    x, y = (
        people(rng).assign(when=pd.date_range(start, periods=600)) for start in ("2020-01-01", "2030-01-01")
    )

    def features(rows):
        assert list(rows) == list(x)
        assert rows["retired"].dtype == bool
        return pd.DataFrame({"doctor": rows["title"].str.startswith("D"), "year": rows["when"].dt.year})

    assert ammd.two_sample_test(x, y, features=features, rng=0).top_columns[0] == "year"


def test_a_classifier_is_fitted_to_the_categories_themselves(rng):
    x, y = (people(rng)[["job", "income"]].astype({"job": "category"}) for _ in range(2))
    y.loc[some(y, rng, 0.4), "job"] = "a"
    assert (
        ammd.two_sample_test(x, y, features=HistGradientBoostingClassifier(max_iter=10), rng=0).pvalue
        == 0.001
    )


def test_a_model_of_categories_sees_only_what_it_heeds(rng):
    x, y = people(rng), people(rng)
    encoder = make_column_transformer((OneHotEncoder(), ["job"]), ("passthrough", ["score"]))
    model = make_pipeline(encoder, LinearRegression()).fit(x, x.score + 2 * (x.job == "c"))
    assert ammd.two_sample_test(x, y.assign(town="other", age=20), model=model, rng=0).pvalue > 0.05
    result = ammd.two_sample_test(
        x, y.assign(job=y.job.mask(some(y, rng, 0.3), "c"), town="other"), model=model, rng=0
    )
    assert (result.pvalue, [each.column for each in result.leading_changes()]) == (0.001, ["job"])
    assert result.witness(x.assign(job="c")).mean() < result.witness(x.assign(job="a")).mean()
    assert set(result.differences.references[:, 3]) <= set(result.levels["job"])


def test_the_lookup_agrees_with_a_dict(rng):
    values = rng.choice([*rng.normal(size=300), 0.0, -0.0, np.nan, -np.nan], (2000, 2))
    keys = keys_of(values, np.arange(2))
    assert len(np.unique(keys)) == 302
    known = [np.unique(own)[::2] for own in keys]
    for places, own, listed in zip(Lookup.of(known).find(keys), keys, known, strict=True):
        expected = {key: place for place, key in enumerate(listed)}
        assert places.tolist() == [expected.get(key, UNKNOWN) for key in own]
