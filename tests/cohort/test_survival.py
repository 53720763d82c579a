"""Survival, against lifelines."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.statistics import logrank_test

from ammd import InputError, compare_groups
from ammd.cohort.design.survival import Survival, fit_cox, hazard_ratios, kaplan_meier, martingale_residuals


@pytest.fixture
def patients(rng):
    """Times are in whole months, so many are tied."""
    table = pd.DataFrame({"x": rng.normal(size=60), "age": rng.normal(50, 10, 60), "site": np.arange(60) % 2})
    ends = rng.exponential(12, 60) / np.exp(0.8 * table["x"] + 0.5 * table["site"])
    follow_up = rng.uniform(5, 30, 60)
    return table.assign(months=np.ceil(np.minimum(ends, follow_up)), died=ends < follow_up)


def test_hazard_ratios_and_intervals_beside_a_covariate_and_strata(patients):
    expected = CoxPHFitter().fit(patients, "months", "died", strata="site").summary.loc["x"]
    survival = Survival(*(patients[name].to_numpy() for name in ("months", "died", ["age"], "site")))
    found = np.ravel(hazard_ratios(patients[["x"]].to_numpy(), survival))
    np.testing.assert_allclose(
        found, expected[["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%"]], 1e-3
    )


def test_martingale_residuals_give_the_log_rank_statistic(patients, rng):
    months = patients["months"].to_numpy() + rng.uniform(0, 0.1, 60)
    died, high = patients["died"].to_numpy(), patients["x"].to_numpy() > 0
    score = martingale_residuals(months, died) @ high
    shares = np.array([high[months >= time].mean() for time in months[died]])
    expected = logrank_test(months[high], months[~high], died[high], died[~high]).test_statistic
    assert score**2 / (shares @ (1 - shares)) == pytest.approx(expected)


def test_martingale_residuals_beside_a_covariate(patients, rng):
    table = patients[["months", "died", "x"]].assign(months=patients["months"] + rng.uniform(0, 0.1, 60))
    expected = CoxPHFitter().fit(table, "months", "died").compute_residuals(table, "martingale")
    found = martingale_residuals(*(table[name].to_numpy() for name in ("months", "died", ["x"])))
    np.testing.assert_allclose(found, expected["martingale"].sort_index(), atol=1e-3)


def test_the_kaplan_meier_curve(patients):
    fitter = KaplanMeierFitter().fit(patients["months"], patients["died"])
    curve = kaplan_meier(patients["months"].to_numpy(), patients["died"].to_numpy())
    np.testing.assert_allclose(curve["survival"], fitter.survival_function_["KM_estimate"])
    table = fitter.event_table.reset_index()[["event_at", "at_risk", "observed", "censored"]]
    np.testing.assert_array_equal(curve[["time", "at_risk", "events", "censored"]], table)


def test_a_feature_that_orders_the_events_perfectly_gets_a_finite_fit():
    coefficients, covariance = fit_cox(np.arange(8.0)[:, None], np.arange(8.0)[::-1], np.ones(8, bool))
    assert 2 < coefficients[0] < 50
    assert np.isfinite(covariance).all()


def test_a_study_finds_the_population_that_carries_the_risk(simulate, rng):
    cohort = simulate.survival(rng, simulate.effect(growth=9), n_subjects=70)
    study = compare_groups(**cohort, n_references=16, n_permutations=199, rng=0)
    assert study.pvalue <= 0.01
    assert study.witness(simulate.CENTRES).argmax() == 3
    region = study.regions[study.regions["direction"] == "up"].iloc[0]
    assert 1 < region["hazard_ratio_low"] < region["hazard_ratio"] < region["hazard_ratio_high"]

    curves = study.survival.groupby("risk_group")
    assert curves["at_risk"].first().to_dict() == {"high": 35, "low": 35}
    middle = study.survival[study.survival["time"] <= 0.5].groupby("risk_group")["survival"].last()
    assert middle["high"] < middle["low"] - 0.15


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"events": [1, 2, 2, 1]}, "An event is 1 or true"),
        ({"events": [0] * 4}, "Every time is censored"),
        ({"groups": [3, -1, 2, 5]}, "negative for cloud 1"),
        ({"groups": None}, "events= needs"),
        ({"subjects": [0, 0, 1, 2]}, "different durations"),
    ],
)
def test_bad_survival_data_is_named(rng, arguments, cause):
    with pytest.raises(InputError, match=cause):
        compare_groups(
            rng.normal(size=(4, 30, 2)), **{"groups": [3, 1, 2, 5], "events": [1, 0, 1, 1]} | arguments
        )
