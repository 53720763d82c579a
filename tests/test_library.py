"""The library as programs use it."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import ammd


def run(code):
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_test_leaves_the_start_method_free():
    run(
        "import multiprocessing, numpy as np, ammd;"
        "ammd.two_sample_test(*np.random.default_rng(0).normal(size=(2, 50, 2)));"
        "multiprocessing.set_start_method('spawn')"
    )


def test_the_readers_are_there_after_a_plain_import():
    run("import ammd; ammd.io.open_clouds")


@pytest.mark.parametrize(
    "call", [ammd.two_sample_test, ammd.k_sample_test, ammd.spectrum, ammd.fit_references]
)
def test_a_random_state_seeds_a_call(call, rng):
    x, y = rng.normal(size=(2, 40, 2))
    assert repr(call(x, y, rng=np.random.RandomState(0))) == repr(call(x, y, rng=np.random.RandomState(0)))


def test_a_bad_seed_is_named():
    with pytest.raises(ammd.InputError, match="rng must be"):
        ammd.two_sample_test([1, 2], [3, 4], rng="zero")


def test_a_weighted_chi_square_takes_a_list():
    assert ammd.WeightedChiSquare([2.0, 2.0]).sf(3) == pytest.approx(stats.chi2.sf(1.5, 2))
