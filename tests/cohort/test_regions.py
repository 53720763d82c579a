import numpy as np
import pandas as pd
import pytest

from ammd import compare_groups
from ammd.cohort.design.maxima import Maxima
from ammd.cohort.populations import subsample
from ammd.cohort.populations.shares import discovery_rates
from ammd.geometry.gates.rules import Ellipsoid


def named(cohort, markers):
    return cohort | {"clouds": [pd.DataFrame(cloud, columns=markers) for cloud in cohort["clouds"]]}


def study_of(cohort, rng=0):
    return compare_groups(**cohort, n_permutations=199, rng=rng)


def findings(study):
    return study.regions.query("pvalue_adjusted <= 0.05 and not diluted")


def selected(frame, text):
    """The rows that a gate's printed rule selects."""
    return frame.eval(text.replace(", ", " and ").replace("≥", ">=").replace("≤", "<="))


@pytest.mark.parametrize("population", [0, 3, 4])
def test_a_population_that_triples_is_the_one_finding_whatever_the_seed(simulate, rng, population):
    change = simulate.effect(growth=3, population=population)
    cohort = simulate.two_groups(rng, (12, 12), (1000, 1000), donors=0.5, change=change)
    cells = simulate.CENTRES[population] + rng.normal(0, 0.7, (500, 4))
    fold = 3 / (1 + 2 * simulate.SHARES[population])
    for seed in range(2):
        study = study_of(cohort, seed)
        first = study.regions.loc[1]
        assert list(findings(study)["direction"]) == ["up"]
        assert first["fold_change"] == pytest.approx(fold, 0.2)
        assert 1 < first["fold_change_low"] < fold < first["fold_change_high"]
        assert first["stability"] > 0.8
        assert np.mean(study.region_of(cells) == 1) > 0.8
        assert study.witness(simulate.CENTRES).argmax() == population
        truth = np.log2(np.where(np.arange(5) == population, fold, fold / 3))
        np.testing.assert_allclose(study.enrichment(simulate.CENTRES), truth, atol=0.4)
    assert study.regions["pvalue_adjusted"].is_monotonic_increasing
    assert (study.regions["stability"][study.regions["pvalue_adjusted"] > 0.5] < 0.4).all()


def test_populations_that_only_make_room_are_marked_and_left_out_of_the_words(simulate, rng):
    change = simulate.effect(growth=4, population=1)
    study = study_of(simulate.two_groups(rng, (12, 12), (1000, 1000), donors=0.3, change=change))
    diluted = study.regions.query("diluted")
    assert len(diluted)
    assert (diluted["direction"] == "down").all()
    assert (diluted["pvalue_adjusted"] <= 0.05).all()
    assert "fewer" not in repr(study)


@pytest.mark.parametrize("held", [200_000, 1])
def test_every_printed_number_can_be_recounted(simulate, rng, monkeypatch, held):
    monkeypatch.setattr(subsample, "_CELLS", held)
    subjects, groups = np.r_[np.arange(14), 0, 0, 13], np.r_[np.arange(14) // 7, 0, 0, 1]
    change = simulate.effect(growth=4, population=4)
    clouds = [simulate.cells(rng, rng.integers(700, 900), ill * change) for ill in groups]
    cohort = named({"clouds": clouds, "groups": groups, "subjects": subjects}, ["CD3", "CD4", "CD20", "pS6"])
    study = study_of(cohort)
    assert study.regions.at[1, "name"].startswith("B cells (")
    assert set(study.top_markers[:2]) <= {"CD20", "pS6"} | set(study.gates[1].markers)
    for view in study, study.contrast(0, 1):
        for number, row in view.regions.iterrows():
            inside = view.gates[number].contains
            if not isinstance(view.gates[number].shape, Ellipsoid):
                assert (selected(cohort["clouds"][0], row["gate"]) == inside(clouds[0])).all()
            shares = pd.Series([inside(cloud).mean() for cloud in clouds])
            np.testing.assert_allclose(view.region_shares[number], shares)
            means = shares.groupby([groups, subjects]).mean().groupby(level=0).mean()
            case, rest = means[view.case], means[1 - view.case]
            assert row[["share_case", "share_rest", "fold_change"]].tolist() == pytest.approx(
                [case, rest, case / rest]
            )
    cells = study.cells
    np.testing.assert_array_equal(
        cells.points[:50], [clouds[k][i] for k, i in zip(cells.samples[:50], cells.rows, strict=False)]
    )


def test_regions_are_adjusted_for_batches_with_the_counted_figure_beside(simulate, rng):
    batches, groups = np.repeat([0, 1], 16), np.r_[np.arange(16) < 4, np.arange(16) < 12]
    changes = [
        simulate.effect(growth=(1 + b) * (1 + ill), population=4)
        for b, ill in zip(batches, groups, strict=True)
    ]
    clouds = [simulate.cells(rng, 1000, change) for change in changes]
    study = compare_groups(clouds, groups, None, batches, align=False, n_permutations=199, rng=0)
    first, shares = study.regions.loc[1], study.region_shares[1].to_numpy()
    assert first["fold_change"] == pytest.approx(1.85, abs=0.2)
    assert first["fold_change_counted"] == pytest.approx(shares[groups].mean() / shares[~groups].mean())
    assert first["fold_change_counted"] > 2.2
    assert "as counted" in repr(study)


def test_two_markers_among_many_and_a_ball_in_all_are_each_found_in_their_own_shape(rng):
    groups, centre = np.arange(16) % 2, rng.normal(size=16)

    def study_thinning(inside):
        clouds = [rng.normal(size=(1200, 16)) for _ in groups]
        clouds = [
            c[~inside(c) | (rng.random(1200) < 0.25) | ill][:1000]
            for c, ill in zip(clouds, groups > 0, strict=True)
        ]
        study, cells = study_of({"clouds": clouds, "groups": groups}), np.concatenate(clouds)
        found = study.region_of(cells) == 1
        return study, (found & inside(cells)).sum() / (found | inside(cells)).sum()

    study, overlap = study_thinning(lambda cells: (cells[:, 3] > 0.5) & (cells[:, 9] > 0.85))
    assert overlap > 0.8
    assert set(study.gates[1].markers) == set(study.top_markers[:2]) == {"column 3", "column 9"}
    assert study.slices.loc[0, ["x", "y"]].tolist() == ["column 3", "column 9"]
    radius = np.quantile(np.linalg.norm(rng.normal(size=(5000, 16)) - centre, axis=1), 0.08)
    study, overlap = study_thinning(lambda cells: np.linalg.norm(cells - centre, axis=1) < radius)
    assert isinstance(study.gates[1].shape, Ellipsoid)
    assert overlap > 0.6


def test_where_nothing_differs_few_regions_are_found_and_the_enrichment_is_flat(simulate, rng):
    studies = [
        compare_groups(**simulate.two_groups(own), n_references=16, n_permutations=39, rng=own)
        for own in rng.spawn(25)
    ]
    assert sum(len(findings(study)) > 0 for study in studies) <= 4
    assert np.median([np.abs(study.cells.enrichment).mean() for study in studies]) < 0.08


def test_the_detectable_fold_change_is_mostly_detected_and_half_of_it_is_not(simulate, rng):
    def study_with(growth):
        return study_of(
            simulate.two_groups(rng, counts=(400, 400), change=simulate.effect(growth=growth, population=4))
        )

    fold = study_with(1).detectable_fold_change
    assert sum(study_with(1.05 * fold).pvalue <= 0.05 for _ in range(5)) >= 4
    assert sum(study_with(fold**0.4).pvalue <= 0.05 for _ in range(5)) <= 2


def test_subjects_who_vary_more_are_reported_as_that(simulate, rng):
    study = study_of(simulate.unequal_spread(rng))
    assert findings(study).empty
    assert study.variability.loc[0, "pvalue_adjusted"] <= 0.05
    assert study.variability.loc[0, "spread_ratio"] > 2


def test_the_witness_is_the_formula(rng):
    clouds = [rng.normal(shift, 1, (64, 2)) for shift in (0, 0, 1, 1)]
    study = compare_groups(clouds, [0, 0, 1, 1], rng=0)
    # Its mean over X less its mean over Y is the biased AMMD^2 of the pooled groups.
    embedding = study._embedded.embeddings.means
    gap = embedding[2:].mean(axis=0) - embedding[:2].mean(axis=0)
    found = study.witness(np.vstack(clouds[2:])).mean() - study.witness(np.vstack(clouds[:2])).mean()
    assert found == pytest.approx((study._embedded.cohort_kernel.weights * gap**2).sum(), rel=1e-4)


@pytest.mark.parametrize(("share", "n_cells", "held"), [(0.003, 2000, 200_000), (0.001, 6000, 1)])
def test_rare_blasts_are_found_even_if_the_search_holds_too_few(
    simulate, rng, monkeypatch, share, n_cells, held
):
    monkeypatch.setattr(subsample, "_CELLS", held)
    study = compare_groups(**simulate.residual_disease(rng, share, 10, n_cells), n_permutations=499, rng=0)
    assert study.pvalue < 0.01
    assert findings(study).at[1, "share_case"] == pytest.approx(share, rel=0.5)
    assert study.region_profiles.iloc[0, 1:3].min() > 3  # CD34 and CD117


def test_without_groups_the_regions_share_out_the_cells(simulate, rng):
    study = compare_groups(simulate.two_groups(rng)["clouds"], rng=0)
    np.testing.assert_allclose(study.region_shares.sum(axis=1), 1)
    assert len(set(study.region_of(simulate.CENTRES))) == 5
    assert study.states is study.slices is study.cells.enrichment is None


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, ill: rng.normal(ill, 1, 100),
        lambda rng, ill: rng.normal(ill, 1, (2, 3)),
        lambda rng, ill: rng.normal(ill, 1, (1, 2)),
        lambda rng, ill: np.c_[np.ones(80), rng.random(80) < 0.2 + 0.5 * ill],
        lambda rng, ill: 1e9 + rng.normal(ill, 1, (80, 2)),
        lambda rng, ill: rng.normal(0.3 * ill, 1, (40, 300)),
    ],
    ids=["one column", "two cells", "one cell", "binary", "offset", "wide"],
)
def test_odd_clouds_give_every_table(rng, draw):
    groups = np.arange(12) % 2
    study = study_of({"clouds": [draw(rng, ill) for ill in groups], "groups": groups})
    assert not study.regions.isna().any(axis=None)
    assert not study.states.isna().any(axis=None)
    assert np.isfinite(study.cells.enrichment).all()
    assert study.marker_ranking.between(0, 1).all()
    assert list(study.slices) == ["x", "y", "score", "pvalue_adjusted"]
    assert study.variability is None or study.variability["pvalue_adjusted"].between(0, 1).all()


def test_maxima_give_the_share_of_relabellings_that_are_as_large(rng):
    values = rng.normal(5, 1, 200)
    for level in 1, 0.75:
        maxima = Maxima.of(values, level)
        expected = np.minimum((values[:, None] <= values * (1 + 1e-4)).mean(axis=1) / level, 1)
        np.testing.assert_allclose(maxima.pvalues(values), expected)
        np.testing.assert_array_equal(values > maxima.critical, expected <= 0.05)


def test_the_discovery_rate_is_the_expected_false_findings_over_the_findings():
    pvalues = np.array([0.01, 0.02, 0.3, 1.0])
    np.testing.assert_allclose(discovery_rates(pvalues), [0.01, -np.log(0.98) / 2, -np.log(0.7) / 3, 1])


def test_the_spike_in_is_found(shared, simulate, rng):
    assert findings(compare_groups(**simulate.spike_in(rng, 0.005), rng=0)).at[1, "direction"] == "up"
