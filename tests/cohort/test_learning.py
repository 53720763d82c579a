import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from ammd import CloudClassifier, CloudRegressor, CohortModel, compare_groups
from ammd.cohort.design.labels import Labels, Reader
from ammd.cohort.embedding.tree import Tree
from ammd.cohort.predictor import learning
from ammd.cohort.predictor.calibration import calibrate_classes
from ammd.cohort.predictor.outcome import Outcome
from ammd.cohort.predictor.profiles import Profiler
from ammd.cohort.predictor.validation import Split, splits_by_subject, validate
from ammd.kernel.definition import Kernel

QUICK = {"n_references": 32, "n_permutations": 1, "rng": 0}
SUBJECTS = np.array([0, 0, 0, 1, 1, 2, 3, 4, 4, 5, 6, 6, 7, 8])


def refitted_errors(x, y, nuisance, ridge):
    """The errors of ridge regressions, with the nuisance unpenalised, fitted without each subject."""
    terms, errors = np.hstack([nuisance, x]), np.empty_like(y)
    penalty = np.diag(np.repeat([0, ridge], [nuisance.shape[1], x.shape[1]]))
    for own in np.unique(SUBJECTS)[:, None] == SUBJECTS:
        slopes = np.linalg.solve(terms[~own].T @ terms[~own] + penalty, terms[~own].T @ y[~own])
        errors[own] = y[own] - terms[own] @ slopes
    return errors


def test_closed_form_held_out_errors_are_those_of_refitting(rng):
    nuisance = np.column_stack([np.ones(14), rng.normal(size=14)])
    subjects = learning._Subjects(SUBJECTS, nuisance)
    x, y = subjects.residuals(rng.normal(size=(14, 30))), subjects.residuals(rng.normal(size=(14, 3)))
    [ridge] = learning._ridges(x, y, subjects, np.array([0.5]))
    np.testing.assert_allclose(
        ridge.errors, refitted_errors(x, y, nuisance, 0.5 * np.square(x).sum() / 14), atol=1e-6
    )
    focal = learning._focal(x[:, :1], y, subjects)
    expected = refitted_errors(x[:, :1], y, nuisance, 0.02 * np.square(x[:, 0]).sum())
    np.testing.assert_allclose(focal.errors, expected, atol=1e-6)


def test_calibration_is_logistic_regression_given_many_samples(rng):
    evidence = rng.normal(size=5000)
    labels = (2 * evidence - 1 + rng.logistic(size=5000) > 0).astype(int)
    slope, intercepts = calibrate_classes(np.column_stack([-evidence, evidence]), np.eye(2)[labels])
    peer = LogisticRegression(C=1e6).fit(evidence[:, None], labels)
    assert [2 * slope, np.diff(intercepts)[0]] == pytest.approx(
        [peer.coef_.item(), peer.intercept_[0]], rel=0.01
    )


def test_a_profile_has_the_plain_quantiles_gate_shares_and_local_means(rng):
    pool, cells = rng.normal(size=(3000, 3)), rng.uniform(-2, 2, (500, 3))
    kernel = Kernel.spherical(pool[:10], np.ones(3))
    profiler = Profiler.fit(kernel, Tree.of(kernel), pool, 1)
    quantiles, gates, shifts, _ = np.split(profiler.profile(cells), np.cumsum(profiler.sizes)[:-1])
    centre, low, high = profiler.limits
    scaled = (cells - centre) * 5 / (high - low)
    np.testing.assert_allclose(quantiles.reshape(3, -1)[:, 3], np.median(scaled, axis=0), atol=1e-6)
    above = cells[:, profiler.cut_columns] >= profiler.cuts
    first, second = above.T[profiler.pairs]
    shares = np.vstack([above.T, first & second, first & ~second, ~first & second, ~first & ~second]).mean(
        axis=1
    )
    np.testing.assert_allclose(np.square(np.sin(gates)), shares, atol=1e-6)
    own = scaled[np.square(cells[:, None] - kernel.references).sum(axis=2).argmin(axis=1) == 4]
    expected = (own - profiler.local_means[4]).sum(axis=0) / (len(own) + 5)
    np.testing.assert_allclose(
        shifts.reshape(10, 3)[4] * np.sqrt(profiler.local_variances[4] + 0.01), expected, atol=1e-5
    )


def validation_of(scores, outcome, **design):
    """The validation of fixed scores, all in one fold."""
    labels = Labels.of(Reader(list(map(str, range(len(scores)))), False), outcome, **design)
    everything = np.ones(len(scores), bool)
    return validate(
        lambda train: scores, Outcome.of(labels), [[Split(everything, everything)]], labels, len(scores.T) - 1
    )


def test_the_auc_is_scikit_learn_s_with_ties_and_is_the_area_under_the_curve(rng):
    scores, positive = rng.integers(5, size=40).astype(float), rng.random(40) < 0.4
    validation = validation_of(np.column_stack([-scores, scores]), positive)
    assert validation.auc == pytest.approx(roc_auc_score(positive, scores))
    assert np.trapezoid(validation.roc[:, 1], validation.roc[:, 0]) == pytest.approx(validation.auc)
    assert validation.auc_interval[0] < validation.auc < validation.auc_interval[1]


def test_the_concordance_is_that_of_lifelines(rng):
    utils = pytest.importorskip("lifelines.utils")
    risks, events = rng.normal(size=60).round(1), rng.random(60) < 0.7
    durations = np.ceil(5 * rng.exponential(np.exp(-risks)))
    validation = validation_of(risks[:, None], durations, events=events)
    assert validation.auc == pytest.approx(utils.concordance_index(durations, -risks, events))


def test_folds_hold_whole_subjects_and_keep_a_small_batch_s_pair_together(rng):
    groups, subjects = np.arange(40) // 2 % 2, np.arange(40) // 2
    outcome = Outcome.of(Labels.of(Reader(list(map(str, range(40))), False), groups, subjects, subjects // 2))
    for splits in splits_by_subject(outcome, rng):
        assert (sum(test for _, test in splits) == 1).all()
        assert all((test.reshape(-1, 4).sum(axis=1) % 4 == 0).all() for _, test in splits)


@pytest.mark.parametrize(("counts", "donors"), [((100, 100), 1), ((500, 50), 1), ((500, 50), 0)])
def test_the_auc_is_near_a_half_without_a_group_effect(simulate, rng, counts, donors):
    cohort = simulate.two_groups(rng, (200, 120), counts, donors)
    assert compare_groups(**cohort, **QUICK).auc == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("nuisance", ["batches", "covariates"])
def test_the_auc_counts_only_what_the_cells_add(simulate, rng, nuisance):
    level = np.arange(200) % 2 if nuisance == "batches" else rng.uniform(-0.5, 1.5, 200)
    groups = level + rng.normal(0, 0.5, 200) > 0.5

    def auc(growth, **design):
        changes = [
            simulate.effect(shift=own, growth=growth**ill) for own, ill in zip(level, groups, strict=True)
        ]
        clouds = [simulate.cells(rng, 100, simulate.donor(rng, 0.3) + change) for change in changes]
        return compare_groups(clouds, groups, **design, **QUICK).auc

    assert auc(1) > 0.7
    assert auc(1, **{nuisance: level}) == pytest.approx(0.5, abs=0.14)
    assert auc(3, **{nuisance: level}) > 0.75


def test_a_subject_s_other_samples_do_not_give_its_label_away(simulate, rng):
    subjects, donors = np.arange(180) // 3, [simulate.donor(rng, 2) for _ in range(60)]
    clouds = [simulate.cells(rng, 200, donors[subject]) for subject in subjects]
    held, leaked = (compare_groups(clouds, subjects % 2, s, **QUICK).auc for s in (subjects, None))
    assert held < 0.7 < leaked


def test_probabilities_are_calibrated(simulate, rng):
    def draw(size):
        return simulate.two_groups(rng, (size, size), change=simulate.effect(growth=1.8)).values()

    clouds, labels = draw(150)
    chances = CloudClassifier(rng=0).fit(*draw(60)).predict_proba(clouds)[:, 1]
    assert roc_auc_score(labels, chances) > 0.8
    for part in np.split(np.argsort(chances), 3):
        assert labels[part].mean() == pytest.approx(chances[part].mean(), abs=0.12)


def test_an_outcome_is_predicted_in_its_units_and_survival_as_a_log_hazard_ratio(simulate, rng):
    risks = rng.normal(size=160)
    clouds = [simulate.cells(rng, 300, simulate.effect(growth=np.exp(risk / 2))) for risk in risks]
    ages, durations = 50 + 10 * risks, rng.exponential(np.exp(-risks))
    assert (
        CloudRegressor(n_references=32, rng=0).fit(clouds[:60], ages[:60]).score(clouds[60:], ages[60:]) > 0.7
    )

    study = compare_groups(clouds, np.minimum(durations, 2), events=durations < 2, **QUICK)
    assert study.validation.auc_interval[0] > 0.55
    slope = np.polyfit(study.validation.predictions, risks, 1)[0]
    assert 0.6 < slope < 1.8
    [record] = study.model.predict([simulate.cells(rng, 300, simulate.effect(growth=3))])
    assert record["log_hazard_ratio"] > 0.5


def test_an_untested_sample_is_neither_learned_from_nor_scored(simulate, rng):
    cohort = simulate.two_groups(rng, (6, 6), change=simulate.effect(shift=1))
    study = compare_groups(cohort["clouds"], pd.Series(cohort["groups"]).mask(np.arange(12) == 3), **QUICK)
    assert study.validation.predictions.isna().tolist() == [k == 3 for k in range(12)]
    assert len(study.model.training.means) == 11


def test_a_prediction_names_its_region_and_says_what_is_novel(simulate, rng):
    change = simulate.effect(growth=4)
    model = compare_groups(**simulate.two_groups(rng, (15, 15), (500, 500), change=change), rng=0).model
    header, arrays = model.to_state()
    restored = CohortModel.from_state(json.loads(json.dumps(header)), arrays)
    clouds = [
        simulate.cells(rng, n, effects) for n, effects in [(500, change), (40, 0 * change), (9000, change)]
    ]
    clouds.append(clouds[0] + np.array([3, -3, 0, 0]))
    prediction = restored.predict(clouds)
    assert prediction == model.predict(clouds)
    assert [record["label"] for record in prediction[:3]] == prediction.labels[:3].tolist() == [1, 0, 1]
    assert prediction.novel.tolist() == [False, False, False, True]
    first = model.region_names[0]
    assert prediction.contributions.iloc[0].idxmax() == first
    assert prediction.shares[first].iloc[2] == pytest.approx(prediction.usual_shares.at[1, first], abs=0.05)


@pytest.mark.parametrize(("name", "least"), [("aml", 0.95), ("crohn", 0.98), ("melanoma", 0.65)])
def test_real_cohorts(shared, simulate, name, least):
    study = compare_groups(**simulate.real(name)[0], rng=0)
    assert study.auc >= least
    assert study.pvalue <= 0.01
