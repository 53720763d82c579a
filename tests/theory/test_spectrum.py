import numpy as np
import pytest
from matplotlib import pyplot
from scipy.stats import binomtest

import ammd

ANGLES = np.linspace(0, np.pi / 2, 12)
KERNEL = {
    "references": 1.02 * np.c_[np.cos(ANGLES), np.sin(ANGLES)],
    "covariances": np.tile(0.08**2 * np.eye(2), (12, 1, 1)),
}


def features(rows):
    return np.exp(-np.square(rows[:, None] - KERNEL["references"]).sum(axis=2) / 0.08**2) / 12**0.5


def test_eigenpairs_are_those_of_the_centred_gram_matrix(arc):
    x, y = arc(70), arc(50, 0.95)
    found, pooled = ammd.spectrum(x, y, **KERNEL), np.concatenate([x, y])
    centred = features(pooled) - features(pooled).mean(axis=0)
    gram, functions = centred @ centred.T / 120, found.eigenfunctions(pooled, 12)
    np.testing.assert_allclose(found.eigenvalues, np.linalg.eigvalsh(gram)[:-13:-1], rtol=1e-3)
    np.testing.assert_allclose(gram @ functions, functions * found.eigenvalues, atol=1e-5)
    np.testing.assert_allclose(functions.T @ functions / 120, np.eye(12), atol=1e-6)


def test_contributions_sum_to_the_unbiased_square(arc):
    x, y = arc(70), arc(50, 0.9)
    found, a, b = ammd.spectrum(x, y, **KERNEL), features(x), features(y)
    within = [((own @ own.T).sum() - np.square(own).sum()) / (len(own) * (len(own) - 1)) for own in (a, b)]
    unbiased = sum(within) - 2 * (a @ b.T).mean()
    assert (found.contributions.sum(), found.distance**2) == pytest.approx((unbiased, unbiased), rel=1e-3)
    assert found.statistic == pytest.approx(
        ammd.two_sample_test(x, y, method="plain", **KERNEL).statistic, rel=1e-4
    )


@pytest.mark.parametrize("tau", [0, 0.15, 1])
def test_the_law_under_an_alternative_matches_simulation(arc, rng, tau):
    p, q = arc(20_000), arc(20_000, 0.95)
    law, values = ammd.spectrum(p, q, **KERNEL).alternative_law(300, 200, tau=tau), features(np.r_[p, q])
    x, y = rng.integers(20_000, size=(1000, 300)), rng.integers(20_000, size=(1000, 200))
    y += 20_000 * (rng.random(y.shape) < tau)
    seen = np.square(values[x].mean(axis=1) - values[y].mean(axis=1)).sum(axis=1)
    for share in (0.1, 0.5, 0.9):
        assert np.mean(seen < law.quantile(share)) == pytest.approx(share, abs=0.05)


def test_the_interval_covers_the_distance(arc):
    true = np.linalg.norm(features(arc(100_000)).mean(axis=0) - features(arc(100_000, 0.96)).mean(axis=0))
    limits = np.array([ammd.spectrum(arc(200), arc(200, 0.96), **KERNEL).interval(0.8) for _ in range(40)])
    assert (
        binomtest(int(np.sum((limits[:, 0] <= true) & (true <= limits[:, 1]))), 40, 0.8, "less").pvalue > 0.01
    )
    assert np.median(limits[:, 1] / limits[:, 0]) < 2


def test_identical_samples_still_leave_room_for_a_distance(arc):
    x = arc(100)
    low, high = ammd.spectrum(x, x, **KERNEL).interval()
    assert low == 0 < high


@pytest.mark.parametrize("rows", [np.arange(30.0), np.ones((30, 2)), np.arange(90.0).reshape(30, 3) ** 0.5])
def test_both_kernels_are_plotted_and_printed(rows):
    found = ammd.spectrum(rows, rows[::-1] * (1 + rows.std()), n_references=8, rng=0)
    figure = found.plot()
    assert [axes.get_title() for axes in figure.axes[:2]] == ["Anisotropic kernel", "Gaussian kernel"]
    assert str(found).startswith("Distance")
    pyplot.close(figure)


def test_bad_arguments(arc):
    found = ammd.spectrum(arc(20), arc(20), **KERNEL)
    for call in (lambda: found.interval(95), lambda: found.null_law(0), lambda: found.alternative_law(tau=2)):
        with pytest.raises(ValueError, match="must be"):
            call()
