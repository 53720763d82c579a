"""A design's statistics and effects on plain tables, against the textbook's tests."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ammd.cohort.design.formula import read_design
from ammd.cohort.design.labels import Reader
from ammd.cohort.design.layout import choose_adjustment, lay_out


def design_of(sheet, formula, test=None, subjects=None):
    sheet = pd.DataFrame(sheet)
    reader = Reader([str(row) for row in range(len(sheet))], False)
    absent = dict.fromkeys(["groups", "batches", "events", "covariates", "subset", "case"])
    labels = read_design(reader, sheet, formula, test, subjects=subjects, **absent)
    return lay_out(labels, choose_adjustment(labels), np.full(len(sheet), 500))


def observed(design, statistic):
    return statistic(design.contrasts(design.relabellings(9, np.random.default_rng(0)).observed))[0]


def visits(n_subjects, n_visits):
    subjects = np.repeat(np.arange(n_subjects), n_visits)
    times = np.tile(np.arange(n_visits), n_subjects)
    return pd.DataFrame({"who": subjects, "arm": np.where(subjects < 4, "B", "A"), "time": times})


def test_the_pooled_statistic_is_students_t_or_the_root_of_f(rng):
    values = rng.normal(size=(15, 70))
    two = design_of({"g": ["a"] * 5 + ["b"] * 10}, "g")
    expected = np.abs(stats.ttest_ind(values[:5], values[5:]).statistic)
    np.testing.assert_allclose(observed(two, two.statistic(values, robust=False)), expected, 1e-3, 1e-5)
    three = design_of({"g": ["a"] * 3 + ["b"] * 5 + ["c"] * 7}, "g")
    expected = stats.f_oneway(values[:3], values[3:8], values[8:]).statistic
    np.testing.assert_allclose(observed(three, three.statistic(values, robust=False)) ** 2, expected, 1e-3)


def test_a_small_variable_group_gets_welchs_error_and_a_smaller_statistic(rng):
    values = rng.normal(size=(30, 50)) * np.repeat([20, 1], [6, 24])[:, None]
    design = design_of({"g": ["ill"] * 6 + ["healthy"] * 24}, "g")
    welch, effects = stats.ttest_ind(values[:6], values[6:], equal_var=False), design.effects(values, 1)
    np.testing.assert_allclose(effects.estimate / effects.error, welch.statistic)
    np.testing.assert_allclose(effects.case, values[:6].mean(axis=0))
    np.testing.assert_allclose(effects.freedom, welch.df, rtol=0.4)
    shrunk = np.abs(welch.statistic) / (1 + welch.statistic**2 * (1 / effects.freedom - 1 / 28)) ** 0.25
    alone = design.statistic(values, like=design.statistic(np.zeros((30, 1))))
    np.testing.assert_allclose(observed(design, alone), shrunk, 1e-3, 1e-5)


def test_variable_patients_who_agree_by_chance_in_one_feature_are_still_taken_to_vary(rng):
    values = rng.normal(size=(30, 200)) * np.repeat([4, 1], [6, 24])[:, None]
    values[:6, 0] = 2.5
    design = design_of({"g": ["ill"] * 6 + ["healthy"] * 24}, "g")
    assert observed(design, design.statistic(values, robust=False))[0] > 4.5
    assert observed(design, design.statistic(values))[0] < 3


def test_three_groups_with_unequal_spread_get_the_sandwich_of_their_residuals(rng):
    groups = np.repeat([0, 1, 2], [4, 8, 12])
    values = rng.normal(size=(24, 20)) * np.array([30, 1, 1])[groups, None]
    parts = [values[groups == group] for group in range(3)]
    between = sum(len(part) * (part.mean(axis=0) - values.mean(axis=0)) ** 2 for part in parts)
    # Brown and Forsythe's F*.
    expected = between / sum((1 - len(part) / 24) * part.var(axis=0, ddof=1) for part in parts)
    ratio = stats.f_oneway(*parts).statistic / expected
    design = design_of({"g": np.array(list("abc"))[groups]}, "g")
    found = observed(design, design.statistic(values, like=design.statistic(np.zeros((24, 1))))) ** 2
    np.testing.assert_allclose(found, expected / np.sqrt(1 + expected * (ratio - 1) / 21), 1e-3)


def test_subjects_that_each_drift_their_own_way_give_f_one_degree_of_freedom(rng):
    slopes = rng.normal(size=(10, 1, 300))
    values = (slopes * np.arange(4)[:, None]).reshape(40, 300)
    design = design_of(visits(10, 4), "C(time)", subjects="who")
    # All three contrasts tell the same, so F is the square of the slopes' t, and it must count a third.
    expected = stats.ttest_1samp(slopes[:, 0], 0).statistic ** 2 / 3
    found = observed(design, design.statistic(values, robust=False)) ** 2
    assert (found <= expected * 1.001 + 1e-6).all()
    assert (found > expected / 2 - 1e-6).all()


def test_a_trend_is_the_one_sample_test_of_the_subjects_slopes(rng):
    sheet, values = visits(9, 4), rng.normal(size=(36, 5))
    design = design_of(sheet, "time", subjects="who")
    slopes = np.array([np.polyfit(range(4), own, 1)[0] for own in values.reshape(9, 4, 5)])
    expected = np.abs(stats.ttest_1samp(slopes, 0).statistic)
    assert (design.kind, design.exact) == ("trend", True)
    np.testing.assert_allclose(observed(design, design.statistic(values)), expected, 1e-3)
    np.testing.assert_allclose(design.slopes(values, 0), slopes.mean(axis=0) * np.std(range(4)))


@pytest.mark.parametrize("formula", ["arm * time", "time * arm + age"])
def test_an_interaction_with_two_visits_compares_the_subjects_changes(rng, formula):
    sheet, values = visits(10, 2), rng.normal(size=(20, 5))
    design = design_of(sheet.assign(age=sheet["who"] ** 2), formula, "arm:time", "who")
    changes = values[1::2] - values[::2]
    expected = np.abs(stats.ttest_ind(changes[:4], changes[4:]).statistic)
    assert (design.kind, design.exact) == ("interaction", True)
    np.testing.assert_allclose(observed(design, design.statistic(values, robust=False)), expected, 1e-3)
    difference = changes[:4].mean(axis=0) - changes[4:].mean(axis=0)
    np.testing.assert_allclose(design.effects(values, 1).estimate, difference)


def test_an_interaction_with_three_visits_is_that_of_a_split_plot_analysis(rng):
    values = rng.normal(size=(10, 3, 5))
    design = design_of(visits(10, 3), "arm * C(time)", subjects="who")
    own = values - values.mean(axis=1, keepdims=True)
    parts = own[:4], own[4:]
    between = sum(len(part) * np.square(part.mean(axis=0) - own.mean(axis=0)).sum(axis=0) for part in parts)
    within = sum(np.square(part - part.mean(axis=0)).sum(axis=(0, 1)) for part in parts)
    found = observed(design, design.statistic(values.reshape(30, 5), robust=False))
    np.testing.assert_allclose(found**2, (between / 2) / (within / 16), 1e-3)


def test_an_interaction_between_subjects_is_that_of_least_squares(rng):
    a, b, age = np.arange(24) % 2, np.arange(24) < 10, rng.normal(size=24)
    design = design_of({"a": a, "b": b, "age": age}, "a * b + a:age", "a:b")
    values, terms = rng.normal(size=(24, 3)), np.column_stack([a * b, a, b, age, a * age, np.ones(24)])
    assert not design.exact
    np.testing.assert_allclose(design.effects(values, 1).estimate, np.linalg.lstsq(terms, values)[0][0])


def test_an_interaction_within_subjects_is_the_mean_difference_of_differences(rng):
    sheet = visits(7, 4).assign(late=[0, 0, 1, 1] * 7, stimulus=["none", "LPS"] * 14)
    design, values = design_of(sheet, "stimulus * late", subjects="who"), rng.normal(size=(7, 4, 3))
    assert design.flips_signs
    expected = (values[:, 3] - values[:, 2] - values[:, 1] + values[:, 0]).mean(axis=0)
    np.testing.assert_allclose(design.slopes(values.reshape(28, 3), 0), expected)


def test_the_test_of_spread_is_brown_and_forsythes(rng):
    values = rng.normal(size=(20, 4)) * np.repeat([3, 1], [8, 12])[:, None]
    design = design_of({"g": ["ill"] * 8 + ["healthy"] * 12}, "g")
    expected = [stats.levene(column[:8], column[8:]).statistic for column in values.T]
    np.testing.assert_allclose(observed(design, design.spread_statistic(values)) ** 2, expected, 1e-3)
    ratios = values[:8].std(axis=0, ddof=1) / values[8:].std(axis=0, ddof=1)
    np.testing.assert_allclose(design.spread_ratios(values, 1), ratios)


@pytest.mark.parametrize("formula", ["arm", "C(time)", "time", "arm * time"])
def test_the_bootstrap_of_subjects_scatters_by_the_standard_error(rng, formula):
    design = design_of(visits(40, 2).assign(arm=np.repeat(["A", "B"], 40)), formula, subjects="who")
    values = rng.normal(size=(80, 4))
    slopes, effects = design.resampled_effects(values, 0, 200, rng), design.effects(values, 0)
    np.testing.assert_allclose(slopes.std(axis=0), effects.error, rtol=0.2)
    assert (np.abs(slopes.mean(axis=0) - effects.estimate) < 0.3 * effects.error).all()


def test_a_feature_that_does_not_vary_has_no_evidence():
    design = design_of({"g": list("aabbb")}, "g")
    assert not observed(design, design.statistic(np.full((5, 2), 0.3))).any()
