import numpy as np
import pandas as pd
import pytest

from ammd import compare_groups


def named(cohort, markers):
    return cohort | {"clouds": [pd.DataFrame(cloud, columns=markers) for cloud in cohort["clouds"]]}


@pytest.mark.parametrize("population", [1, 3, 4])
def test_a_population_that_grows_is_ranked_first_whatever_the_seed(simulate, rng, population):
    change = simulate.effect(growth=3, population=population)
    cohort = simulate.two_groups(rng, (12, 12), (1000, 1000), donors=0.5, change=change)
    cells = simulate.CENTRES[population] + rng.normal(0, 0.7, (500, 4))
    for seed in range(3):
        study = compare_groups(**cohort, rng=seed)
        assert study.regions.at[1, "direction"] == "up"
        assert study.regions.at[1, "fold_change"] == pytest.approx(
            3 / (1 + 2 * simulate.SHARES[population]), 0.2
        )
        assert np.mean(study.region_of(cells) == 1) > 0.8
        assert study.witness(simulate.CENTRES).argmax() == population
    assert "others' shares must fall" in study.notes[-1]


def test_a_region_is_named_by_its_markers_and_its_shares_are_those_of_a_gate(simulate, rng):
    cohort = simulate.two_groups(rng, counts=(1000, 1000), change=simulate.effect(growth=4, population=4))
    study = compare_groups(**named(cohort, ["CD3", "CD4", "CD20", "pS6"]), rng=0)
    assert study.regions.at[1, "name"].startswith("CD20 high, pS6 high")
    assert set(study.top_markers[:2]) == {"CD20", "pS6"}
    gated = [np.mean(cloud[:, 2] + cloud[:, 3] > 5.5) for cloud in cohort["clouds"]]
    np.testing.assert_allclose(study.region_shares[1], gated, atol=0.02)
    assert study.regions["name"].is_unique


def test_regions_and_witness_are_adjusted_for_batches(simulate, rng):
    batches, groups = np.repeat([0, 1], 16), np.r_[np.arange(16) < 4, np.arange(16) < 12]
    changes = [simulate.effect(growth=1 + 4 * b, population=4) for b in batches]
    clouds = [
        simulate.cells(rng, 1000, change + simulate.effect(growth=1 + ill))
        for change, ill in zip(changes, groups, strict=True)
    ]
    naive, adjusted = (
        compare_groups(clouds, groups, rng=0),
        compare_groups(clouds, groups, None, batches, rng=0),
    )
    folds = [s.regions["fold_change"][s.region_of(simulate.CENTRES[[4]])].item() for s in (naive, adjusted)]
    assert folds[0] > 1.5
    assert folds[1] == pytest.approx(0.92, abs=0.12)
    assert naive.witness(simulate.CENTRES)[4] > 0 >= adjusted.witness(simulate.CENTRES)[4]
    assert adjusted.batch_validation.auc > 0.9


def test_the_witness_is_the_formula(rng):
    clouds = [rng.normal(shift, 1, (64, 2)) for shift in (0, 0, 1, 1)]
    study = compare_groups(clouds, [0, 0, 1, 1], rng=0)
    # Its mean over X less its mean over Y is the biased AMMD^2 of the pooled groups.
    embedding = study.model.training.means
    gap = embedding[2:].mean(axis=0) - embedding[:2].mean(axis=0)
    found = study.witness(np.vstack(clouds[2:])).mean() - study.witness(np.vstack(clouds[:2])).mean()
    assert found == pytest.approx((study.model.atlas.weights * gap**2).sum(), rel=1e-4)


def test_rare_blasts_are_found(simulate, rng):
    study = compare_groups(**simulate.residual_disease(rng, 0.003, per_group=10), rng=0)
    assert study.pvalue < 0.01
    assert study.region_profiles.iloc[0, 1:3].min() > 3  # CD34 and CD117


@pytest.mark.parametrize("seed", [0, 1])
def test_stimulated_b_cells_lead_in_bcrxl(shared, simulate, seed):
    study = compare_groups(**named(*simulate.real("bcrxl")), rng=seed)
    assert study.pvalue == 2 / 256
    assert len(study.regions) <= 30
    top = study.regions.head(5).query("direction == 'up'")["name"]
    assert (top.str.contains("CD20 high") & top.str.contains("pS6 high")).any()


def test_the_spike_in_is_found(shared, simulate, rng):
    assert compare_groups(**simulate.spike_in(rng, 0.005), rng=0).pvalue <= 0.05
