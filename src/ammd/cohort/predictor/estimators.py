"""scikit-learn estimators whose samples are clouds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from ammd.cohort.compare import compare_groups
from ammd.cohort.design.labels import column
from ammd.cohort.embedding.fitting import Recipe
from ammd.cohort.embedding.kernel import fit_cohort_kernel, pool_cells
from ammd.cohort.embedding.means import Cache, embed_clouds
from ammd.cohort.predictor.prediction import Prediction
from ammd.data.clouds import Cloud, as_clouds
from ammd.data.features import fit_to_cohort
from ammd.data.shuffle import generator
from ammd.errors import InputError
from ammd.parallel import single_threaded_blas


class _OverClouds(BaseEstimator):
    def __init__(
        self,
        *,
        n_references: int | None = None,
        references: Any = None,
        covariances: Any = None,
        rng: Any = None,
        cache: Cache = None,
        features: Any = None,
        device: str | None = None,
    ) -> None:
        self.n_references = n_references
        self.references = references
        self.covariances = covariances
        self.rng = rng
        self.cache = cache
        self.features = features
        self.device = device

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.non_deterministic = self.rng is None
        return tags


class CloudEmbedding(TransformerMixin, _OverClouds):
    """Turn each cloud into one row: its mean affinities to R references, plain and then normalised.

    Parameters
    ----------
    n_references, references, covariances, rng, cache, features, device
        As in `compare_groups`.

    Attributes
    ----------
    references_ : (R, d) array
    weights_ : (2R,) array
        The weighted sum of squared differences between two rows is their AMMD^2, sampling noise included.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> clouds = [rng.normal(size=(n, 3)) for n in (200, 300, 400)]
    >>> CloudEmbedding(n_references=20, rng=0).fit(clouds).transform(clouds).shape
    (3, 40)
    """

    @single_threaded_blas()
    def fit(self, X: Any, y: Any = None) -> CloudEmbedding:
        """Place the references among a list or dict of clouds. `y` is ignored."""
        recipe, rng = (
            Recipe(self.n_references, self.references, self.covariances),
            generator(self.rng),
        )
        clouds, mapping = as_clouds(X), None
        if self.features is not None:
            mapping = fit_to_cohort(self.features, clouds, rng)[0]
            clouds = [mapping.apply(cloud) for cloud in clouds]
        self.kernel_ = replace(fit_cohort_kernel(pool_cells(clouds, rng), recipe, rng), features=mapping)
        self.references_, self.weights_ = self.kernel_.kernel.references, self.kernel_.weights.ravel()
        return self

    def transform(self, X: Any) -> np.ndarray:
        """An array with shape (clouds, 2R). Each row depends on its own cloud alone."""
        check_is_fitted(self)
        clouds = self.kernel_.match_all(X)
        means = embed_clouds(self.kernel_.kernel, clouds, cache=self.cache, device=self.device)[0].means
        return means.reshape(len(means), -1)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """`affinity_0`, `affinity_1`, ..., and then `share_0`, `share_1`, ..."""
        check_is_fitted(self)
        numbers = range(len(self.references_))
        return np.array([f"{band}_{number}" for band in ("affinity", "share") for number in numbers], object)


class _Predictor(_OverClouds):
    def _train(self, X: Any, clouds: list[Cloud], outcome: Any, kind: str, **labels: Any) -> None:
        """`labels` are matched to X by name, where it has names."""
        matched: dict[str, Any] = {
            name: _matched(X, clouds, given, name) for name, given in labels.items() if given is not None
        }
        options = self.get_params(deep=False)
        model = compare_groups(clouds, outcome, kinds={"group": kind}, **matched, **options).model
        assert model is not None
        self.model_ = model

    def explain(self, X: Any) -> Prediction:
        """The predictions, with the regions that drove each, and whether the cloud is novel."""
        check_is_fitted(self)
        return self.model_.predict(X, cache=self.cache, device=self.device)


def _matched(X: Any, clouds: list[Cloud], values: Any, what: str) -> np.ndarray:
    return column(values, [cloud.name for cloud in clouds], isinstance(X, Mapping), what.removesuffix("s"))


class CloudClassifier(ClassifierMixin, _Predictor):
    """Classify whole clouds, with calibrated probabilities. It tunes itself, leaving out a subject at a time.

    Parameters
    ----------
    n_references, references, covariances, rng, cache, features, device
        As in `compare_groups`.

    Attributes
    ----------
    classes_ : array
    model_ : CohortModel

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> clouds = [rng.normal(0, spread, (300, 2)) for spread in [1, 1.5] * 7]
    >>> CloudClassifier(rng=0).fit(clouds[:12], ["narrow", "wide"] * 6).predict(clouds[12:]).tolist()
    ['narrow', 'wide']
    """

    def fit(self, X: Any, y: Any, subjects: Any = None) -> CloudClassifier:
        """Learn from a list or dict of clouds. Give `subjects` where one subject has several clouds."""
        if y is None:
            raise InputError("CloudClassifier requires y to be passed, but the target y is None.")
        clouds = as_clouds(X)
        labels = np.array(_matched(X, clouds, y, "label").tolist())
        check_classification_targets(labels)
        classes = np.unique(labels)
        if len(classes) < 2:
            raise InputError(f"A classifier needs two classes, but got only one class: {classes.item()!r}.")
        self._train(X, clouds, pd.Categorical(labels), "category", subjects=subjects)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """An array with shape (clouds, classes), in the order of `classes_`."""
        return np.array(self.explain(X).probabilities)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each cloud."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class CloudRegressor(RegressorMixin, _Predictor):
    """Predict a number, or the risk of an event, from a whole cloud. It learns as `CloudClassifier` does.

    Parameters
    ----------
    n_references, references, covariances, rng, cache, features, device
        As in `compare_groups`.

    Attributes
    ----------
    model_ : CohortModel

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> doses = rng.uniform(0, 10, 20)
    >>> clouds = [rng.normal(dose / 5, 1, (300, 2)) for dose in doses]
    >>> CloudRegressor(rng=0).fit(clouds[:15], doses[:15]).score(clouds[15:], doses[15:]) > 0.9
    True
    """

    def fit(self, X: Any, y: Any, subjects: Any = None, events: Any = None) -> CloudRegressor:
        """With `events`, which say whether each ended in the event, `y` holds durations."""
        if y is None:
            raise InputError("CloudRegressor requires y to be passed, but the target y is None.")
        clouds = as_clouds(X)
        self._train(X, clouds, _matched(X, clouds, y, "outcome"), "number", subjects=subjects, events=events)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each cloud's outcome or, if fitted with `events`, its log hazard ratio."""
        return np.array(self.explain(X).values)
