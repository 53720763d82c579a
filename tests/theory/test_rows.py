import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import ammd


def shifted(rng, n, shift):
    x, y = rng.normal(size=(2, n, 2))
    return x, y + np.array([shift, 0])


def simulated(rng, n, shift, runs=120):
    tests = (ammd.two_sample_test(*shifted(rng, n, shift), n_permutations=199, rng=rng) for _ in range(runs))
    return np.mean([test.pvalue <= 0.05 for test in tests])


def test_small_pilots_plan_the_simulated_power(rng):
    planned = [ammd.plan_rows(*shifted(rng, 60, 0.55), rng=rng).power_at(80) for _ in range(25)]
    assert np.median(planned) == pytest.approx(simulated(rng, 80, 0.55), abs=0.15)


def test_a_pilot_whose_evidence_saturates_is_planned_by_the_real_test(rng):
    plan = ammd.plan_rows(*shifted(rng, 20_000, 1.3), rng=0)
    assert plan.interval[0] <= plan.n <= plan.interval[1]
    assert simulated(rng, plan.n, 1.3) == pytest.approx(0.8, abs=0.12)


def test_no_plan_is_smaller_than_the_level_allows(rng):
    plan = ammd.plan_rows(*shifted(rng, 100, 100), rng=0)
    assert 4 <= plan.n <= 6  # 3 against 3 rows can give no p-value below 0.1
    assert plan.power_at(3) == 0


def test_null_pilots_promise_nothing(rng):
    plans = [ammd.plan_rows(*shifted(rng, 50, 0), rng=rng) for _ in range(20)]
    empty = [plan for plan in plans if plan.n is None]
    assert len(empty) >= 17
    assert all(plan.power_at(10**9) == 0.05 and plan.interval[1] is None for plan in empty)
    assert "no size can be promised" in str(empty[0])
    pyplot.close(empty[0].plot())


def test_a_stricter_goal_needs_more_rows(rng):
    x, y = shifted(rng, 200, 0.35)
    usual, surer, stricter = (
        ammd.plan_rows(x, y, rng=0, **goal) for goal in ({}, {"power": 0.95}, {"alpha": 0.01})
    )
    assert usual.n < min(surer.n, stricter.n)
    assert usual.power_at(usual.n - 1) < 0.8 <= usual.power_at(usual.n)
    low, high = usual.power_interval(usual.sizes)
    assert (low <= high).all()
    figure = usual.plot()
    assert figure.axes[0].get_xlabel() == "Rows in each sample"
    pyplot.close(figure)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"power": 80}, "power must"),
        ({"alpha": 0}, "alpha must"),
        ({"method": "ks"}, "only there to compare"),
        ({"dependent": True}, "time series"),
    ],
)
def test_bad_options(rng, options, message):
    with pytest.raises(ValueError, match=message):
        ammd.plan_rows(*shifted(rng, 300, 0), **options)


def test_a_table_of_categories_is_planned_for(rng):
    x, y = (pd.DataFrame({"colour": rng.choice(["red", "blue"], 150, p=[p, 1 - p])}) for p in (0.35, 0.65))
    # A test of two proportions, which knows where to look, needs 43 rows in each sample.
    assert 25 < ammd.plan_rows(x, y, rng=0).n < 150
