"""Formulas, contrasts and trends, through `compare_groups`."""

import numpy as np
import pandas as pd
import pytest

from ammd import InputError, compare_groups
from ammd.stats.multiplicity import holm

QUICK = {"n_references": 16, "n_permutations": 199, "rng": 0}


def test_an_interaction_is_found_and_main_effects_are_not_taken_for_one(simulate, rng):
    study = compare_groups(**simulate.arm_by_visit(rng, simulate.effect(growth=5)), **QUICK)
    assert (study.case, study.design.kind, study.test.exact) == ("treated", "interaction", True)
    assert study.pvalue <= 0.01
    assert study.witness(simulate.CENTRES).argmax() == 3

    cohort = simulate.arm_by_visit(rng, sizes=(16, 12))
    assert compare_groups(**cohort, **QUICK).pvalue > 0.05
    assert compare_groups(**cohort | {"test": "visit"}, **QUICK).pvalue <= 0.01


def test_the_factor_that_divides_the_subjects_gives_the_groups(rng):
    sheet = pd.DataFrame(
        {"who": np.arange(12) // 2, "group": np.repeat(["A", "B"], 6), "visit": ["pre", "post"] * 6}
    )
    study = compare_groups(
        rng.normal(size=(12, 40, 2)), design=sheet, formula="visit * group", subjects="who", **QUICK
    )
    assert study.levels == ("A", "B")
    assert (
        study.samples[["group", "visit"]].to_numpy().tolist() == sheet[["group", "visit"]].to_numpy().tolist()
    )


def test_a_formula_of_main_effects_is_the_same_as_groups_and_covariates(simulate, rng):
    cohort = simulate.with_covariate(rng, change=simulate.effect(growth=1.5))
    sheet = pd.DataFrame({"the arm": cohort["groups"], **cohort["covariates"]})
    by_formula = compare_groups(
        cohort["clouds"], design=sheet, formula="~ `the arm` + age", test="`the arm`", **QUICK
    )
    assert by_formula.statistic == compare_groups(**cohort, **QUICK).statistic


def test_time_reversed_in_half_of_the_subjects_is_no_trend(simulate, rng):
    subjects, days = np.repeat(np.arange(10), 4), np.tile([0.0, 7, 30, 90], 10) + rng.uniform(0, 3, 40)
    clouds = [simulate.cells(rng, 150, simulate.effect(shift=day / 100)) for day in days]
    assert compare_groups(clouds, days, subjects, **QUICK).pvalue <= 0.02
    assert compare_groups(clouds, np.where(subjects < 5, 93 - days, days), subjects, **QUICK).pvalue > 0.2


def test_repeats_of_a_condition_within_a_subject_count_once(rng):
    groups, subjects = np.tile([0, 0, 1, 1], 4), np.repeat(np.arange(4), 4)
    test = compare_groups([rng.normal(g, 1, (100, 2)) for g in groups], groups, subjects, **QUICK).test
    assert test.pvalue == test.smallest_pvalue == 2 / 2**4


def test_contrasts_share_the_embedding_and_name_their_two_groups(rng):
    groups = np.repeat(["control", "A", "B"], 5)
    study = compare_groups(
        [rng.normal(g == "B", 1, (100, 2)) for g in groups], groups, **QUICK | {"n_permutations": 499}
    )
    contrast, mirrored = study.contrast("B", "A"), study.contrast("A", "B")
    assert (contrast.levels, contrast.case, contrast.sides) == (("A", "B"), "B", ("B", "A"))
    assert contrast.pvalue == 2 / 252
    assert contrast.test.informative.tolist() == (groups != "control").tolist()
    np.testing.assert_array_equal(contrast.distances, study.distances)
    assert contrast.witness([[2, 2]])[0] == pytest.approx(-mirrored.witness([[2, 2]])[0])
    assert contrast.witness([[2, 2]])[0] > 0

    pairs = study.pairs
    assert pairs[["case", "rest"]].to_numpy().tolist() == [["A", "control"], ["B", "control"], ["B", "A"]]
    assert (pairs["pvalue_adjusted"] <= 0.05).tolist() == [False, True, True]
    np.testing.assert_allclose(pairs["pvalue_adjusted"], holm(pairs["pvalue"].to_numpy()))
    with pytest.raises(InputError, match="'C' is not one of the groups"):
        study.contrast("C", "A")


def test_a_subset_is_tested_alone(rng):
    groups, late = np.tile([0, 1], 8), np.arange(16) >= 8
    clouds = [rng.normal(shift, 1, (100, 2)) for shift in np.where(late, groups, 1 - groups)]
    study = compare_groups(clouds, groups, subset=late, **QUICK)
    assert (study.pvalue, len(study.names)) == (2 / 70, 16)
    assert study.witness([[2, 2]])[0] > 0


def test_expressions_are_tested_and_adjusted_for(rng):
    sheet = pd.DataFrame({"dose": np.tile([1, 10, 100], 8), "age": rng.uniform(20, 80, 24)})
    sheet.loc[0, "age"] = np.nan
    clouds = [rng.normal(np.log10(dose) / 2, 1, (100, 2)) for dose in sheet["dose"]]
    slope = compare_groups(
        clouds, design=sheet, formula="log(dose) + bs(age, df=3)", test="log(dose)", **QUICK
    )
    assert (slope.levels, slope.pvalue, slope.test.informative.sum()) == ((), 0.005, 23)
    assert compare_groups(clouds, design=sheet, formula="C(dose)", test="dose", **QUICK).levels == (
        1,
        10,
        100,
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"formula": "arm + age"}, "Say which term to test"),
        ({"formula": "arm + sex", "test": "arm"}, "names 'sex', but the design's columns"),
        ({"formula": "arm + age", "test": "arm:age"}, "not one of the formula's terms"),
        ({"formula": "age ~ arm"}, "one sum of terms"),
        ({"formula": "arm + (1 | age)"}, "apart from"),
        ({"formula": "arm +* ("}, "cannot be read"),
        ({"formula": "log(age)"}, r"log\(age\) in the formula is not finite for cloud 0"),
        ({"formula": "poly(age, 2)"}, "several columns"),
        ({"formula": "arm + twin", "test": "arm"}, "confounded with 'twin'"),
        ({"formula": "arm", "design": None}, "needs design="),
        ({"test": "arm"}, "no formula"),
    ],
)
def test_a_bad_formula_is_named(rng, arguments, cause):
    sheet = pd.DataFrame({"arm": list("aaabbb"), "twin": list("xxxyyy"), "age": range(6)})
    with pytest.raises(InputError, match=cause):
        compare_groups(rng.normal(size=(6, 30, 2)), **{"design": sheet} | arguments)
