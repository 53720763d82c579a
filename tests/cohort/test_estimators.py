import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from ammd import CloudClassifier, CloudEmbedding

ESTIMATORS = [CloudEmbedding(rng=0), CloudClassifier(rng=0)]


@pytest.fixture
def cohort(rng):
    labels = np.arange(18) % 2
    return [rng.normal(0, [1, 1 + ill], (rng.integers(80, 120), 2)) for ill in labels], labels


def outputs(estimator, clouds):
    return getattr(estimator, "transform", getattr(estimator, "predict_proba", None))(clouds)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_valid_tag_types",
        "check_mixin_order",
        # These hand over a matrix, whose rows are then clouds of one column.
        "check_estimators_fit_returns_self",
        "check_estimators_overwrite_params",
        "check_dont_overwrite_parameters",
        "check_estimators_unfitted",
        "check_fit_check_is_fitted",
        "check_fit_score_takes_y",
        "check_fit_idempotent",
        "check_dict_unchanged",
        "check_estimators_pickle",
        "check_pipeline_consistency",
        "check_readonly_memmap_input",
        "check_estimators_dtypes",
        "check_estimators_nan_inf",
        "check_methods_sample_order_invariance",
        "check_methods_subset_invariance",
    ],
)
def test_scikit_learn_checks(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, clone(estimator))


@pytest.mark.parametrize(
    "check", ["check_classifiers_one_label", "check_classifiers_regression_target", "check_requires_y_none"]
)
def test_scikit_learn_checks_of_classifiers(check):
    getattr(estimator_checks, check)("CloudClassifier", CloudClassifier(rng=0))


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_columns_are_matched_by_name_and_inputs_are_left_alone(estimator, cohort):
    clouds, labels = cohort
    frames = [pd.DataFrame(cloud.copy(), columns=["a", "b"]) for cloud in clouds]
    with pytest.raises(NotFittedError):
        outputs(clone(estimator), frames)
    fitted = pickle.loads(pickle.dumps(clone(estimator).fit(frames, labels)))
    np.testing.assert_array_equal(outputs(fitted, [f[["b", "a"]] for f in frames]), outputs(fitted, clouds))
    assert all(np.array_equal(frame, cloud) for frame, cloud in zip(frames, clouds, strict=True))
    with pytest.raises(ValueError, match=r"Missing: 'b'.*Unexpected: 'c'"):
        outputs(fitted, [frames[0].rename(columns={"b": "c"})])


def test_given_references_and_covariances_give_the_formula(cohort, rng):
    clouds, references, roots = cohort[0], rng.normal(size=(5, 2)), rng.normal(size=(5, 2, 2))
    covariances = roots @ roots.mT + 0.1 * np.eye(2)
    embedding = CloudEmbedding(references=references, covariances=covariances, rng=0).fit(clouds)
    offsets = clouds[0][:, None] - references
    expected = np.exp(-np.einsum("nri,rij,nrj->nr", offsets, np.linalg.inv(covariances), offsets)).mean(
        axis=0
    )
    row = embedding.set_output(transform="pandas").transform(clouds).iloc[0]
    np.testing.assert_allclose(row.filter(like="affinity"), expected, rtol=1e-4)
    assert row.filter(like="share").sum() == pytest.approx(1, abs=1e-5)
    np.testing.assert_array_equal(CloudEmbedding(references=references).fit(clouds).references_, references)


def test_pipelines_and_searches_take_lists_of_clouds(cohort):
    clouds, labels = cohort
    pipeline = make_pipeline(CloudEmbedding(rng=0), StandardScaler(), LogisticRegression())
    assert cross_val_score(pipeline, clouds, labels, cv=3).mean() > 0.9
    subjects = np.arange(18) // 2
    search = GridSearchCV(
        CloudClassifier(rng=0), {"n_references": [8, 16]}, cv=GroupKFold(3), scoring="roc_auc"
    )
    assert search.fit(clouds, labels, groups=subjects, subjects=subjects).best_score_ > 0.9


def test_many_numbered_classes_stay_classes(rng):
    labels = np.arange(36) % 12
    clouds = [rng.normal([3 * np.cos(k / 2), 3 * np.sin(k / 2)], 0.5, (100, 2)) for k in labels]
    classifier = CloudClassifier(rng=0).fit(clouds[:24], labels[:24])
    assert classifier.classes_.tolist() == list(range(12))
    assert classifier.score(clouds[24:], labels[24:]) == 1
