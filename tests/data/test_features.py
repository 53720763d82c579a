import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import ammd
from ammd.data import clouds
from ammd.data.clouds import as_cloud, as_clouds
from ammd.data.copies import Without
from ammd.data.features import fit_to_cohort, fit_to_samples


class Memoriser(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.rows_, self.tree_ = X, DecisionTreeRegressor(random_state=0).fit(X, y)
        return self

    def transform(self, X):
        return self.tree_.predict(X)


def assert_level(pvalues):
    for level in (0.05, 0.3):
        assert (
            stats.binomtest(int(sum(p <= level for p in pvalues)), len(pvalues), level, "greater").pvalue
            > 0.005
        )


def test_a_function_is_the_same_as_mapping_first(rng):
    x, y, fresh = rng.normal(size=(3, 200, 3))
    mapped, direct = (
        ammd.two_sample_test(x, y, features=np.sin, rng=0),
        ammd.two_sample_test(np.sin(x), np.sin(y), rng=0),
    )
    assert (mapped.statistic, mapped.pvalue) == (direct.statistic, direct.pvalue)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(mapped)).witness(fresh), direct.witness(np.sin(fresh))
    )


def test_the_function_gets_bounded_copies(rng):
    x, y = rng.normal(size=(2, 10_000, 2))
    before, sizes = x.copy(), []

    def in_place(rows):
        sizes.append(len(rows))
        rows *= 2
        return rows

    ammd.two_sample_test(x, y, features=in_place, rng=0)
    assert max(sizes) <= 4096
    np.testing.assert_array_equal(x, before)


def test_tables_reach_the_map_by_name(rng):
    x, y = (pd.DataFrame(v, columns=list("abc")) for v in rng.normal(size=(2, 200, 3)))
    picker = make_column_transformer((StandardScaler(), ["c", "a"]), verbose_feature_names_out=False)
    result = ammd.two_sample_test(x, y.assign(b=y.b + 9, c=y.c + 1)[list("cba")], features=picker, rng=0)
    assert result.top_columns == ["c", "a"]
    assert result.sizes == (200, 200)
    np.testing.assert_array_equal(result.witness(x[list("bca")]), result.witness(x))
    assert result.plot() is not None


def test_the_level_holds_with_a_map_that_memorises_even_if_it_was_fitted_before(rng):
    pvalues = []
    for x, y in rng.normal(size=(80, 2, 60, 4)):
        leaky = Memoriser().fit(np.r_[x, y], np.repeat([0, 1], 60))
        pvalues.append(ammd.two_sample_test(x, y, features=leaky, n_permutations=99, rng=rng).pvalue)
    assert_level(pvalues)
    assert ammd.two_sample_test(x, y, features=FrozenEstimator(leaky), rng=0).pvalue == 0.001


@pytest.mark.parametrize(
    "features",
    [
        LinearDiscriminantAnalysis(),
        make_pipeline(StandardScaler(), SelectKBest(k=2)),
        ExtraTreesClassifier(10),
    ],
)
def test_a_learner_spends_a_third_and_is_seeded(features, rng):
    x, y = rng.normal(size=(2, 300, 20))
    y[:, 3] += 1.5
    first, second = (ammd.two_sample_test(x, y, features=features, rng=1) for _ in range(2))
    assert (first.pvalue, first.sizes, first.statistic) == (0.001, (200, 200), second.statistic)
    assert "200 rows, which the test then left out" in str(first)
    assert not hasattr(features, "n_features_in_")


@pytest.mark.parametrize("in_order", [False, True])
def test_each_row_either_trains_or_is_tested(in_order, rng):
    mapping, left = fit_to_samples(
        Memoriser(), as_clouds([np.arange(30.0), np.arange(30.0, 90)]), rng, in_order=in_order
    )
    trained = np.sort(mapping.function.__self__.rows_[:, 0])
    assert sorted([*trained, *np.concatenate([part.to_array()[:, 0] for part in left])]) == list(range(90))
    assert (list(trained) == [*range(10), *range(30, 50)]) == in_order


@given(st.sets(st.integers(0, 19), max_size=19), st.integers(1, 25))
def test_a_remainder_is_the_rows_without_the_spent_ones(spent, chunk):
    expected = np.array([row for row in range(20) if row not in spent])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clouds, "CHUNK_VALUES", chunk)
        left = Without(as_cloud(np.arange(20.0), "X"), np.array(list(spent), int))
        np.testing.assert_array_equal(left.to_array()[:, 0], expected)
        np.testing.assert_array_equal(left.take(np.arange(left.n_rows)[::-1])[:, 0], expected[::-1])


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ("pca", "Expected a function"),
        (PCA, "Expected a function"),
        (lambda rows: rows[:3], "one row, of one length, for each row"),
        (lambda rows: rows - rows.mean(axis=0), "each row on its own"),
        (lambda rows: np.where(rows > 2, np.nan, rows), "output for a chunk of X has NaN"),
    ],
)
def test_bad_maps_name_their_cause(features, message, rng):
    with pytest.raises(ValueError, match=message):
        ammd.two_sample_test(*rng.normal(size=(2, 200, 2)), features=features)


def test_a_cohort_is_studied_in_its_features(rng):
    cohort, groups = [rng.normal(0, spread, (200, 3)) for spread in [1, 1.4] * 5], ["a", "b"] * 5
    mapped, fresh = [np.abs(cloud) for cloud in cohort], rng.normal(size=(50, 3))
    study, direct = (
        ammd.compare_groups(cohort, groups, features=np.abs, rng=0),
        ammd.compare_groups(mapped, groups, rng=0),
    )
    assert study.pvalue == direct.pvalue < 0.01
    np.testing.assert_array_equal(study.witness(fresh), direct.witness(np.abs(fresh)))
    np.testing.assert_array_equal(
        ammd.pairwise_distances(cohort, features=np.abs, rng=0), ammd.pairwise_distances(mapped, rng=0)
    )
    np.testing.assert_array_equal(
        ammd.CloudEmbedding(features=np.abs, rng=0).fit_transform(cohort),
        ammd.CloudEmbedding(rng=0).fit_transform(mapped),
    )
    assert list(
        ammd.CloudClassifier(features=PCA(2), rng=0).fit(cohort[2:], groups[2:]).predict(cohort[:2])
    ) == ["a", "b"]
    with pytest.raises(ValueError, match="holds no code"):
        study.model.to_state()


def test_the_cohort_level_holds_with_a_map_that_would_know_each_donor(rng):
    cohorts = rng.normal(size=(40, 12, 40, 2)) + rng.normal(0, 3, (40, 12, 1, 2))
    studies = [ammd.compare_groups(each, [0, 1] * 6, features=Memoriser(), rng=rng) for each in cohorts]
    assert_level([study.pvalue for study in studies])
    assert len(studies[0].names) == 8
    assert "which were then left out" in str(studies[0])


def test_a_learner_takes_whole_subjects(rng):
    cohort, subjects = as_clouds(rng.normal(size=(18, 30, 2))), np.repeat(np.arange(9), 2)
    kept = fit_to_cohort(Memoriser(), cohort, rng, np.tile([0, 1], 9), subjects)[1]
    assert (kept.sum(), list(kept[::2])) == (12, list(kept[1::2]))
    study = ammd.compare_groups(cohort, ["a", "b"] * 9, subjects, subjects % 2, features=Memoriser(), rng=0)
    assert list(study.samples.groupby("subject").size()) == [2] * 6
    with pytest.raises(ValueError, match="at least 3 subjects in each group"):
        ammd.compare_groups(cohort[:4], ["a", "b"] * 2, features=Memoriser())
    with pytest.raises(ValueError, match="learns from labels"):
        ammd.pairwise_distances(cohort, features=LinearDiscriminantAnalysis())
