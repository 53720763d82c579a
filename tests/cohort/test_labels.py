"""How labels are matched to clouds, and which group is the case."""

import numpy as np
import pandas as pd
import pytest

from ammd import InputError, compare_groups, fit_references
from ammd.cohort.design.labels import Labels, Reader

QUICK = {"n_references": 8, "n_permutations": 199, "rng": 0}


def labels_of(groups, **options):
    return Labels.of(Reader([str(row) for row in range(len(groups))], False, **options), groups)


@pytest.mark.parametrize("container", [dict, pd.Series])
def test_a_mistyped_key_is_named_and_never_matched_by_position(rng, container):
    clouds = {key: rng.normal(size=(30, 2)) for key in range(101, 109)}
    groups = {key: "ab"[key % 2] for key in [108, 107, 106, 150, 104, 103, 102, 101]}
    with pytest.raises(InputError, match=r"No group is given for 105\. It is given for 150"):
        compare_groups(clouds, container(groups))


def test_the_column_of_a_filtered_sheet_is_matched_by_position():
    groups = pd.Series(list("xxabab"))[lambda column: column != "x"]
    assert Labels.of(Reader(["p", "q", "r", "s"], True), groups).groups.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("case", "control"),
    [
        ("COV", "CTR"),
        ("CMV+", "CMV-"),
        ("infected", "not infected"),
        ("adenoma", "adjacent normal"),
        ("abnormal", "normal"),
        ("Il10-/-", "WT"),
        ("HIV positive", "HIV negative"),
        ("exposed", "unexposed"),
        ("pre-eclampsia", "term control"),
        ("non-small cell", "healthy"),
        ("not healthy", "healthy"),
        ("high", "low"),
        ("post", "pre"),
        ("day 14", "day 3"),
        ("R", "NR"),
        (10, 2),
        (True, False),
    ],
)
def test_the_control_is_not_the_case(case, control):
    labels = labels_of([case, control] * 2)
    assert labels.levels[labels.choose_case()] == case


def test_genotypes_are_three_groups_or_a_stop():
    genotypes = ["AA", "Aa", "aa"] * 2
    with pytest.raises(InputError, match="'AA' and 'Aa' and 'aa'"):
        labels_of(genotypes)
    assert labels_of(pd.Categorical(genotypes)).levels == ("AA", "Aa", "aa")


def test_doses_are_groups_unless_they_are_declared_a_quantity():
    doses = pd.Series([10, 20, 40] * 2, name="dose")
    assert labels_of(doses).levels == (10, 20, 40)
    assert labels_of(doses, kinds={"dose": "number"}).groups.tolist() == doses.tolist()


@pytest.mark.parametrize("blank", [None, np.nan, "", "NA"])
def test_a_sample_with_a_blank_outcome_is_mapped_and_listed_but_not_tested(rng, blank):
    clouds = [rng.normal(shift, 1, (100, 2)) for shift in [0] * 4 + [2] * 5]
    study = compare_groups(clouds, ["control"] * 4 + ["ill"] * 4 + [blank], **QUICK)
    assert (study.levels, study.pvalue) == (("control", "ill"), 2 / 70)
    assert study.test.informative.tolist() == [True] * 8 + [False]
    assert study.distances[8, 7] < study.distances[8, 0]
    assert any("not tested" in note and "cloud 8" in note for note in study.notes)


def test_too_many_groups_are_refused_before_any_cell_is_read():
    with pytest.raises(InputError, match="at most 100 groups"):
        compare_groups(np.full((202, 3, 2), np.nan), [f"g{index // 2}" for index in range(202)])


def test_twins_are_refused(rng):
    clouds = list(rng.normal(size=(5, 50, 3)))
    with pytest.raises(InputError, match="cloud 1 = cloud 5"):
        compare_groups([*clouds, clouds[1]], list("aaabbb"))


def test_fitted_references_and_a_random_state_are_taken(rng):
    clouds = rng.normal(size=(6, 100, 2))
    references = fit_references(np.concatenate(clouds), n_references=12, rng=0)
    study = compare_groups(clouds, list("aaabbb"), references=references, rng=np.random.RandomState(0))
    assert study.settings["n_references"] == 12
