"""What is permuted, and whether the level then holds. benchmarks/designs/level.py has the long runs."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ammd import compare_groups
from ammd.cohort.design.labels import Labels, Reader
from ammd.cohort.design.layout import lay_out


def labels_of(groups, subjects=None, batches=None, covariates=None):
    return Labels.of(
        Reader([str(i) for i in range(len(groups))], False), groups, subjects, batches, covariates
    )


def test_over_all_labellings_of_one_cohort_the_pvalues_are_exactly_uniform(simulate, rng):
    clouds = simulate.two_groups(rng, sizes=(3, 3))["clouds"]
    pairs = [(i, j) for i in range(6) for j in range(i)]
    pvalues = [compare_groups(clouds, np.isin(range(6), pair), rng=0).pvalue for pair in pairs]
    np.testing.assert_allclose(sorted(pvalues), np.arange(1, 16) / 15)


@pytest.mark.parametrize(
    ("groups", "others", "smallest"),
    [
        ([0] * 4 + [1] * 4, {}, 2 / math.comb(8, 4)),
        ([0] * 5 + [1] * 3, {}, 1 / math.comb(8, 3)),
        ([0, 1] * 6, {"subjects": np.arange(12) // 2}, 2 / 2**6),
        ([0] * 6 + [1] * 6, {"subjects": np.arange(12) // 2}, 2 / math.comb(6, 3)),
        ([0, 0, 1, 1] * 2, {"batches": ["a"] * 4 + ["b"] * 4}, 2 / 6**2),
        ([0, 0, 1, 1] * 2, {"covariates": {"sex": ["f"] * 4 + ["m"] * 4}}, 2 / 6**2),
        ([0, 0, 1, 1, 2, 2], {}, 6 / 90),
    ],
)
def test_a_plain_difference_reaches_the_smallest_pvalue_of_its_design(rng, groups, others, smallest):
    test = compare_groups([rng.normal(2 * g, 1, (150, 2)) for g in groups], groups, **others, rng=0).test
    assert test.pvalue == pytest.approx(smallest)
    assert test.smallest_pvalue == pytest.approx(smallest)
    assert test.exact


@pytest.mark.parametrize("subjects", [None, [0, 0, 0, 1, 1, 1]])
def test_one_subject_against_one_gets_no_pvalue(rng, subjects):
    groups = subjects or [0, 1]
    study = compare_groups([rng.normal(g, 1, (100, 2)) for g in groups], groups, subjects, rng=0)
    assert study.pvalue is None
    assert "no group p-value" in study.notes[0]
    assert study.distances[0, -1] > 0


@pytest.mark.parametrize(
    ("others", "culprit"),
    [({"batches": list("aaabbb")}, "the batch"), ({"covariates": {"site": list("aabccd")}}, "'site'")],
)
def test_a_confounded_design_is_refused(rng, others, culprit):
    with pytest.raises(ValueError, match=f"confounded with {culprit}"):
        compare_groups(rng.normal(size=(6, 50, 2)), [0, 0, 0, 1, 1, 1], **others)


def test_one_tiny_cloud_does_not_cost_the_others_their_cells():
    design = lay_out(labels_of([0, 1] * 6), (), np.array([12] + [4096] * 11))
    assert design.cells_used.tolist() == [0] + [4096] * 11


@given(
    st.lists(st.tuples(st.integers(0, 5), st.booleans(), st.booleans(), st.integers(1, 5000)), max_size=20)
)
def test_units_that_are_exchanged_are_alike_in_all_but_their_label(rows):
    subjects, groups, batches, counts = map(np.array, zip((6, 0, 0, 99), (7, 1, 0, 99), *rows, strict=True))
    design = lay_out(labels_of(groups, subjects, batches), ("the batch",), counts)
    assert (design.cells_used <= counts).all()
    for stratum in set(design.strata):
        units = [design.members[i] for i in np.flatnonzero(design.strata == stratum)]
        assert len({(*design.cells_used[unit], *batches[unit]) for unit in units}) == 1
        assert all(len({*zip(subjects[unit], groups[unit], strict=True)}) == 1 for unit in units)
        owners = {subjects[unit[0]] for unit in units}
        assert len(owners) == 1 or all(len(set(groups[subjects == owner])) == 1 for owner in owners)


def test_adjusted_effects_are_those_of_least_squares(rng):
    groups, batches, ages = np.arange(9) % 2, np.arange(9) // 5, rng.normal(size=9)
    design = lay_out(labels_of(groups, None, batches, {"age": ages}), ("the batch",), np.full(9, 100))
    values, terms = rng.normal(size=(9, 3)), np.column_stack([groups, batches, ages, np.ones(9)])
    np.testing.assert_allclose(design.slopes(values, 1), np.linalg.lstsq(terms, values)[0][0])


def test_a_group_effect_is_found_beside_a_covariate_and_named_approximate(simulate, rng):
    cohort = simulate.with_covariate(rng, sizes=(20, 20), change=simulate.effect(growth=3))
    study = compare_groups(**cohort, rng=0)
    assert study.pvalue < 0.01
    assert not study.test.exact


def test_a_paired_effect_is_found_beside_a_covariate_of_each_sample(simulate, rng):
    groups, donors = np.arange(24) % 2, [simulate.donor(rng, 3) for _ in range(12)]
    changes = [donors[i // 2] + simulate.effect(growth=1 + 2 * g) for i, g in enumerate(groups)]
    clouds = [simulate.cells(rng, 300, change) for change in changes]
    study = compare_groups(clouds, groups, np.arange(24) // 2, None, rng.normal(size=24), rng=0)
    assert study.pvalue < 0.01


def test_a_continuous_outcome_is_found(simulate, rng):
    ages = rng.uniform(20, 80, 16)
    clouds = [simulate.cells(rng, 300, simulate.effect(growth=age / 30)) for age in ages]
    study = compare_groups(clouds, ages, rng=0)
    assert study.pvalue < 0.002
    assert study.witness(simulate.CENTRES).argmax() == 3


def test_labels_are_matched_to_a_dict_of_clouds_by_name(rng):
    clouds = {name: rng.normal(name > "c", 1, (80, 2)) for name in "abcdef"}
    groups = pd.Series(["wt", "ko"] * 3, list("aebdcf"))
    study = compare_groups(clouds, groups, rng=0)
    assert (study.case, study.pvalue) == ("ko", 0.1)
    assert compare_groups(clouds, groups, case="wt", rng=0).witness([[1.5, 1.5]]) == -study.witness(
        [[1.5, 1.5]]
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"groups": [0, 1, 1]}, "4 clouds, but the group has 3 values"),
        ({"groups": ["a"] * 4}, "needs two groups"),
        ({"groups": [0.5, np.inf, 1, 2]}, "not finite for cloud 1"),
        ({"groups": [None] * 4}, "No sample is left to test"),
        ({"groups": list("aabb"), "n_permutations": 10**6}, "at most 500,000 permutations"),
        ({"groups": list("aabb"), "case": "c"}, "not one of the groups"),
        ({"n_references": 10**6}, "from 2 to 2048"),
        ({"references": np.zeros((5, 3))}, "references has 3 columns"),
        ({"covariances": np.eye(2)[None]}, "need the references"),
    ],
)
def test_bad_input_is_named(rng, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        compare_groups(rng.normal(size=(4, 30, 2)), **arguments)
