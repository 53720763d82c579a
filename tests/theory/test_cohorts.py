import math

import numpy as np
import pytest
from scipy import stats

import ammd
from ammd.stats.splitting import WALKERS, tail_chance


def study(rng, sizes, shift, paired=False, **options):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    clouds = [
        rng.normal(rng.normal(0, 0.2, 2) + np.array([shift * group, 0]), 1, (100, 2)) for group in groups
    ]
    subjects = np.arange(len(groups)) % sizes[0] if paired else None
    options = {"n_references": 16, "n_permutations": 199} | options
    return ammd.compare_groups(clouds, groups, subjects, rng=0, **options)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_splitting_finds_a_gaussian_tail(rng, unit):
    def turn(states, size):
        return np.sqrt(1 - size**2) * states + size * rng.normal(size=states.shape)

    found = tail_chance(
        lambda states: unit * states[:, 0], rng.normal(size=(WALKERS, 3)), turn, 6 * unit, 1e-20, rng
    )
    assert abs(np.log(found / stats.norm.sf(6))) < 1


def test_the_tail_matches_a_long_permutation_run():
    short, long = (
        study(np.random.default_rng(1), (14, 10), 0.4, n_permutations=count) for count in (199, 50_000)
    )
    assert 5e-5 < long.pvalue < 2e-3
    assert abs(np.log(ammd.asymptotic_pvalue(short) / long.pvalue)) < 0.8


@pytest.mark.parametrize(
    ("sizes", "paired", "floor"),
    [
        ((4, 4), False, 2 / 70),
        ((10, 10), False, 2 / math.comb(20, 10)),
        ((6, 12), False, 1 / math.comb(18, 6)),
        ((14, 14), True, 2**-13),
    ],
)
def test_a_huge_effect_stops_at_the_designs_floor(rng, sizes, paired, floor):
    assert 0.999 * floor <= ammd.asymptotic_pvalue(study(rng, sizes, 5, paired)) < 4 * floor


@pytest.mark.parametrize(("sizes", "paired", "least"), [((4, 4), False, 7), ((12, 12), True, 6)])
def test_a_huge_effect_needs_about_the_fewest_subjects_that_can_be_significant(rng, sizes, paired, least):
    assert least <= ammd.plan_subjects(study(rng, sizes, 5, paired), rng=0).n <= least + 2


def test_the_planned_subjects_give_the_power(rng):
    # The new cohorts are drawn from the pilot's subjects, so that its own luck is no part of the error.
    groups, options = np.repeat([0, 1], 100), {"n_references": 16, "n_permutations": 199, "rng": 0}
    clouds = rng.normal(rng.normal(0, 0.2, (200, 1, 2)) + groups[:, None, None] * [0.35, 0], 1, (200, 100, 2))
    size = ammd.plan_subjects(ammd.compare_groups(clouds, groups, **options), rng=0).n
    found = []
    for _ in range(80):
        rows = np.concatenate(
            [rng.permutation(100)[: size // 2], 100 + rng.permutation(100)[size // 2 : size]]
        )
        found.append(ammd.compare_groups(clouds[rows], groups[rows], **options).pvalue <= 0.05)
    assert np.mean(found) == pytest.approx(0.8, abs=0.15)


def test_three_groups_with_batches_and_a_covariate(rng):
    found = study(rng, (8, 8, 8), 0.4, batches=np.arange(24) % 2, covariates={"age": rng.normal(size=24)})
    assert ammd.asymptotic_pvalue(found) < found.pvalue
    assert 6 <= ammd.plan_subjects(found, rng=0).n < 24


def test_a_trend_has_a_tail_down_to_its_floor(rng):
    days, subjects = np.tile([0.0, 1, 2], 14) + rng.uniform(0, 0.1, 42), np.repeat(np.arange(14), 3)
    clouds = [rng.normal(day, 1, (60, 2)) for day in days]
    found = ammd.compare_groups(clouds, days, subjects, n_references=8, n_permutations=99, rng=0)
    assert 0.999 * 2**-13 <= found.asymptotic_pvalue < 2**-11


def test_a_null_pilot_promises_nothing(rng):
    found = study(rng, (8, 8), 0)
    assert ammd.plan_subjects(found, rng=0).n is None
    assert ammd.asymptotic_pvalue(found) == found.pvalue


def test_a_study_without_a_test_is_refused(rng):
    with pytest.raises(ValueError, match="no group test"):
        ammd.plan_subjects(ammd.compare_groups(list(rng.normal(size=(3, 50, 2))), rng=0))


@pytest.mark.parametrize("name", ["quadrature", "qr", "random"])
def test_a_cohorts_references_can_be_chosen_by_name(rng, name):
    found = study(rng, (5, 5), 3, references=name, n_permutations=999)
    assert (found.settings["n_references"], found.pvalue) == (16, 2 / 252)


def test_with_a_covariate_the_tail_matches_a_long_run():
    options = {"sizes": (8, 14), "shift": 0.42, "covariates": {"age": np.sin(np.arange(22))}}
    short, long = (study(np.random.default_rng(2), n_permutations=n, **options) for n in (199, 50_000))
    assert 5e-5 < long.pvalue < 5e-3
    assert abs(np.log(ammd.asymptotic_pvalue(short) / long.pvalue)) < 1
