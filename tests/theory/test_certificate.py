import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ammd
from ammd.geometry.choice import CHOICES
from ammd.kernel import dense


@given(
    st.integers(0, 10**6),
    st.sampled_from(CHOICES),
    st.integers(1, 40),
    st.sampled_from([1, 2, 6]),
    st.booleans(),
)
def test_the_bound_is_never_broken(seed, method, count, width, discrete):
    rng = np.random.default_rng(seed)
    x, y = (rng.standard_t(3, (rng.integers(2, 120), width)) + rng.normal(size=width) for _ in range(2))
    x, y = (x.round(), y.round()) if discrete else (x, y)
    references = ammd.fit_references(x, y, method=method, n_references=count, subsample=100, rng=seed)
    certificate = ammd.certify(references, x, y)
    assert certificate.error <= certificate.bound


@pytest.mark.parametrize("method", CHOICES)
def test_the_certificate_is_of_the_tests_own_statistic(arc, method):
    x, y = arc(150), arc(100, 0.95)
    references = ammd.fit_references(x, y, method=method, n_references=20, rng=0)
    certificate = ammd.certify(references, x, y)
    result = ammd.two_sample_test(x, y, method="plain", references=references, rng=0)
    first, second = (dense.affinities(references.candidates.everywhere, rows).mean(axis=0) for rows in (x, y))
    assert certificate.squared_distance == pytest.approx(result.statistic, rel=1e-3)
    assert certificate.full_squared_distance == pytest.approx(np.square(first - second).mean(), rel=1e-3)
    assert result.witness(x).mean() - result.witness(y).mean() == pytest.approx(result.statistic, rel=1e-3)
    assert "actual error" in str(certificate)
    assert ammd.two_sample_test(x, y, references=method, n_references=20, rng=0).pvalue == 0.001


def test_quadrature_beats_four_times_as_many_random_references(arc):
    pairs = [(arc(400), arc(400, 0.99)) for _ in range(12)]

    def error(method, count):
        sets = [ammd.fit_references(*pair, method=method, n_references=count, rng=0) for pair in pairs[:2]]
        return np.mean([ammd.certify(each, *pair).error ** 2 for each in sets for pair in pairs])

    assert error("quadrature", 32) < error("random", 128)


@pytest.mark.parametrize("method", ["quadrature", "random"])
def test_a_smaller_factor_takes_more_references(arc, method):
    x = arc(300)
    loose, tight = (ammd.fit_references(x, method=method, factor=factor, rng=0) for factor in (0.02, 0.004))
    assert tight.factor <= 0.004 < loose.factor <= 0.02
    assert len(loose) < len(tight) < 300


def test_the_choice_does_not_depend_on_which_sample_a_row_is_in(arc):
    rows = arc(200)
    first, second = (ammd.fit_references(rows[:cut], rows[cut:], n_references=9, rng=0) for cut in (10, 150))
    np.testing.assert_array_equal(first.points, second.points)
    np.testing.assert_array_equal(first.weights, second.weights)


def test_columns_are_matched_by_name(arc):
    x, y = (pd.DataFrame(rows, columns=["a", "b"]) for rows in (arc(60), 2 * arc(60)))
    references = ammd.fit_references(x, y, n_references=8, rng=0)
    assert ammd.certify(references, x[["b", "a"]], y) == ammd.certify(references, x, y)
    with pytest.raises(ValueError, match="references' columns"):
        ammd.two_sample_test(x[["b", "a"]], y, references=references)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "best"}, "one of quadrature"),
        ({"n_references": 5000}, "from 1 to 1,024"),
        ({"n_references": 2.5}, "must be an integer"),
        ({"n_references": 5, "factor": 0.1}, "not both"),
        ({"factor": 0}, "positive"),
        ({"subsample": 10**6}, "to 4,096"),
        ({"method": "qr", "factor": 1e-12}, "leave a factor of"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        ammd.fit_references(np.arange(60) % 7, **options)
