import numpy as np
import pandas as pd
import pytest

import ammd

MARKERS = ["CD3", "CD4", "CD8", "CD20", "pS6"]


@pytest.fixture
def cohort(simulate, rng):
    """In the cases, pS6 is higher by 1 in the population that is high in CD8 and CD20."""
    groups, clouds, types = np.arange(16) % 2, [], []
    for ill in groups:
        cells = simulate.cells(rng, 800, simulate.donor(rng, 0.5))
        kinds = np.square(cells[:, None] - simulate.CENTRES).sum(axis=2).argmin(axis=1)
        clouds.append(pd.DataFrame(np.c_[cells, rng.normal(ill * (kinds == 4))], columns=MARKERS))
        types.append(np.array(["other", "T", "T", "T", "B"])[kinds])
    return clouds, groups, types


def study_of(clouds, groups, **options):
    return ammd.compare_groups(clouds, groups, n_permutations=199, rng=0, **options)


def test_a_shift_is_found_unaided_and_can_be_recounted(cohort):
    clouds, groups, _ = cohort
    study = study_of(clouds, groups)
    first = study.states.loc[0]
    assert study.pvalue <= 0.05
    assert first["marker"] == study.top_markers[0] == "pS6"
    assert 0 < first["shift_low"] < 1 < first["shift_high"]
    gate = study.state_gates[first["population"]]
    means = np.array([cloud["pS6"][gate.contains(cloud)].mean() for cloud in clouds])
    assert first["shift"] == pytest.approx(means[groups == 1].mean() - means[groups == 0].mean(), 1e-4)
    assert study.states["pvalue_adjusted"].is_monotonic_increasing
    assert "pS6 rises in B cells" in repr(study)


def test_marker_classes_say_what_defines_and_what_shifts(cohort):
    clouds, groups, _ = cohort
    study = study_of(clouds, groups, marker_classes={"pS6": "state", "CD3": "state"})
    assert set(study.states["marker"]) == {"pS6", "CD3"}
    assert {marker for gate in study.state_gates.values() for marker in gate.markers} <= set(MARKERS[1:4])
    with pytest.raises(ammd.InputError, match="names pS7"):
        study_of(clouds, groups, marker_classes={"pS7": "state"})


def test_the_growth_of_a_population_is_no_change_of_state(simulate, rng):
    cohort = simulate.two_groups(rng, (12, 12), (1000, 1000), 0.3, simulate.effect(growth=4))
    found = study_of(**cohort).states.query("pvalue_adjusted <= 0.05")
    assert len(found)
    assert found["by_abundance"].all()


def test_the_states_of_the_users_types(cohort):
    clouds, groups, types = cohort
    study = study_of(clouds, groups, cell_types=types)
    assert len(study.states) == 3 * len(MARKERS)
    assert study.states.query("pvalue_adjusted <= 0.05")[["population", "marker"]].values.tolist() == [
        ["B", "pS6"]
    ]
    assert (study.populations["pvalue_adjusted"] > 0.05).all()
    cells = study.cells
    assert list(cells.types[:99]) == [
        types[k][i] for k, i in zip(cells.samples[:99], cells.rows, strict=False)
    ]


@pytest.mark.parametrize("form", ["levels", "booleans"])
def test_nested_types_are_tested_of_all_cells_and_of_their_parent(simulate, rng, form):
    cohort = simulate.two_groups(rng, (10, 10), (1000, 1000), 0.3, simulate.effect(growth=4, population=1))
    types, is_case = [], cohort["groups"] == 1
    for cloud in cohort["clouds"]:
        kinds = np.square(cloud[:, None] - simulate.CENTRES).sum(axis=2).argmin(axis=1)
        coarse, fine = (
            np.array(["M", "NK", "T", "T", "B"])[kinds],
            np.array([None, None, "CD4", "CD8", None])[kinds],
        )
        columns = {name: coarse == name for name in set(coarse)} | {
            f"T/{n}": fine == n for n in ("CD4", "CD8")
        }
        types.append(pd.DataFrame({"coarse": coarse, "fine": fine} if form == "levels" else columns))
    study = study_of(**cohort, cell_types=types)
    table, shares = study.populations, study.population_shares
    assert table.index[0] == "NK"
    assert list(table.index[(table["pvalue_adjusted"] <= 0.05) & ~table["diluted"]]) == ["NK"]
    assert table.loc["T/CD4", ["direction", "diluted", "parent"]].tolist() == ["down", True, "T"]
    assert table.at["T/CD4", "pvalue_of_parent"] > 0.05
    assert table.at["T/CD4", "share_of_parent_case"] == pytest.approx(
        (shares["T/CD4"] / shares["T"])[is_case].mean()
    )
    assert shares["NK"].iloc[-1] == np.mean(coarse == "NK")
    assert table.at["NK", "fold_change"] == pytest.approx(
        shares["NK"][is_case].mean() / shares["NK"][~is_case].mean()
    )
    assert study.regions.at[1, "name"].startswith("NK (")
    assert (
        study.regions.at[1, "cell_types"].startswith("NK 9") or study.regions.at[1, "cell_types"] == "NK 100%"
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda types: types[1:], "each of the 16 clouds"),
        (lambda types: [types[0][1:], *types[1:]], "cloud 0 has 800 cells, but its cell_types has 799"),
        (lambda types: [np.arange(800)] * 16, "at most 500"),
        (lambda types: [[None] * 800] * 16, "no cell a type"),
        (lambda types: {"cloud 0": types[0]}, "no entry for cloud 1"),
    ],
)
def test_types_that_do_not_fit_are_refused(cohort, spoil, message):
    clouds, groups, types = cohort
    with pytest.raises(ammd.InputError, match=message):
        study_of(clouds, groups, cell_types=spoil(types))
