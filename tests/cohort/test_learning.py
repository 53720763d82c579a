import json

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from ammd import CloudClassifier, CohortModel, compare_groups
from ammd.cohort import learning
from ammd.cohort.validation import area_under, roc


def test_closed_form_held_out_predictions_are_those_of_refitting(rng):
    x, y = (values - values.mean(axis=0) for values in (rng.normal(size=(12, 30)), rng.normal(size=(12, 2))))
    subjects = np.array([0, 0, 0, 1, 1, 2, 3, 4, 4, 5, 6, 6])
    candidates = learning._ridges(x, y, learning._blocks(subjects), np.ones(30))
    for share, candidate in zip(learning._RIDGES, candidates, strict=True):
        ridge = Ridge(share * np.square(x).sum() / 12)
        expected = cross_val_predict(ridge, x, y, groups=subjects, cv=LeaveOneGroupOut())
        np.testing.assert_allclose(candidate.held_out, expected, atol=1e-9)


def test_the_auc_is_scikit_learn_s_with_ties(rng):
    scores, positive = rng.integers(5, size=40).astype(float), rng.random(40) < 0.4
    assert area_under(roc(scores, positive)) == pytest.approx(roc_auc_score(positive, scores))


@pytest.mark.parametrize(("counts", "donors"), [((100, 100), 1), ((500, 50), 1), ((500, 50), 0)])
def test_the_auc_is_near_a_half_without_a_group_effect(simulate, rng, counts, donors):
    cohort = simulate.two_groups(rng, (200, 120), counts, donors)
    assert compare_groups(**cohort, n_references=32, n_permutations=1, rng=0).auc == pytest.approx(
        0.5, abs=0.12
    )


def test_a_subject_s_other_samples_do_not_give_its_label_away(simulate, rng):
    subjects, donors = np.arange(180) // 3, [simulate.donor(rng, 2) for _ in range(60)]
    clouds = [simulate.cells(rng, 200, donors[subject]) for subject in subjects]
    held, leaked = (
        compare_groups(clouds, subjects % 2, s, n_references=48, n_permutations=1, rng=0).auc
        for s in (subjects, None)
    )
    assert held < 0.7 < leaked


def test_probabilities_are_calibrated(simulate, rng):
    def draw(size):
        return simulate.two_groups(rng, (size, size), change=simulate.effect(growth=1.8)).values()

    clouds, labels = draw(150)
    chances = CloudClassifier(rng=0).fit(*draw(60)).predict_proba(clouds)[:, 1]
    assert roc_auc_score(labels, chances) > 0.8
    for part in np.split(np.argsort(chances), 3):
        assert labels[part].mean() == pytest.approx(chances[part].mean(), abs=0.12)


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
    assert prediction.probabilities.equals(model.predict(clouds).probabilities)
    assert prediction.labels[:3].tolist() == [1, 0, 1]
    assert prediction.novel.tolist() == [False, False, False, True]
    first = model.region_names[0]
    assert prediction.contributions.iloc[0].idxmax() == first
    assert prediction.shares[first].iloc[2] == pytest.approx(prediction.usual_shares.at[1, first], abs=0.05)


@pytest.mark.parametrize(("name", "least"), [("aml", 0.95), ("crohn", 0.98), ("melanoma", 0.65)])
def test_real_cohorts(shared, simulate, name, least):
    study = compare_groups(**simulate.real(name)[0], rng=0)
    assert study.auc >= least
    assert study.pvalue <= 0.01
