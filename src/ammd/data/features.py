"""Fitting a feature map so that the test stays valid: without the labels, or on rows that it leaves out."""

from collections.abc import Callable, Sequence
from inspect import Parameter, signature
from typing import Any

import numpy as np

from ammd.data.clouds import Cloud
from ammd.data.copies import Without
from ammd.data.frames import Layout
from ammd.data.mapping import FeatureMap, as_function
from ammd.data.pool import equal_quotas, uniform_rows
from ammd.data.shuffle import Shuffle
from ammd.errors import InputError
from ammd.words import counted, joined

_TRAINING_SHARE = 1 / 3
_FIT_ROWS, _FIT_VALUES = 20_000, 1 << 23


def fit_to_samples(
    features: Any, clouds: Sequence[Cloud], rng: np.random.Generator, *, in_order: bool = False
) -> tuple[FeatureMap, Sequence[Cloud]]:
    """The map, and the rows that are left to test. A series, being `in_order`, gives up its first rows."""
    layout, size = Layout.of(clouds), _fit_size(clouds)
    if not _is_estimator(features):
        return FeatureMap.of(features, clouds), clouds
    if not _learns_from_labels(features):
        fitted = _fit(features, uniform_rows(clouds, size, rng), None, layout, rng)
        return FeatureMap.of(fitted, clouds), clouds
    spent = []
    for cloud in clouds:
        if cloud.n_rows < 6:
            raise InputError(
                f"{cloud.name} has {counted(cloud.n_rows, 'row')}: too few both to fit "
                f"{type(features).__name__} and to test. It needs at least 6."
            )
        count = min(int(_TRAINING_SHARE * cloud.n_rows), size // len(clouds))
        spent.append(np.arange(count) if in_order else Shuffle.drawn(rng).first(count, cloud.n_rows))
    rows = np.concatenate([cloud.take(part) for cloud, part in zip(clouds, spent, strict=True)])
    fitted = _fit(features, rows, np.repeat(np.arange(len(clouds)), list(map(len, spent))), layout, rng)
    note = (
        f"{type(features).__name__} was fitted to tell the samples apart on {counted(len(rows), 'row')}, "
        "which the test then left out."
    )
    return FeatureMap.of(fitted, clouds, note), list(map(Without, clouds, spent))


def frozen_if_fitted(model: Any) -> Any:
    """A user's model is to stay as it is, unless it is an estimator that has yet to be fitted."""
    if not _is_estimator(model):
        return model
    from sklearn.base import BaseEstimator
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    if isinstance(model, BaseEstimator):
        try:
            check_is_fitted(model)
        except NotFittedError:
            return model
    return as_function(model)


def is_ready(function: Any) -> bool:
    """Whether this is a function that will be used as it stands, and so may need any of a table's columns."""
    return function is not None and not _is_estimator(function)


def fit_to_cohort(
    features: Any,
    clouds: Sequence[Cloud],
    rng: np.random.Generator,
    targets: np.ndarray | None = None,
    subjects: np.ndarray | None = None,
) -> tuple[FeatureMap, np.ndarray]:
    """The map, and which clouds are left to test. Targets and subjects are codes; float targets are numbers.

    A map that learns from labels takes whole subjects: from a part of a subject's cells it could learn to
    know that subject, and so its label.
    """
    layout, kept = Layout.of(clouds), np.ones(len(clouds), bool)
    if not _is_estimator(features):
        return FeatureMap.of(features, clouds, "The cells were compared by their features."), kept
    name = type(features).__name__
    if targets is None or not _learns_from_labels(features):
        if _needs_labels(features):
            raise InputError(f"{name} learns from labels, and there are none here.")
        fitted = _fit(features, _equal_parts(clouds, rng)[0], None, layout, rng)
        note = f"The cells were compared by the features of {name}, which was fitted without the labels."
        return FeatureMap.of(fitted, clouds, note), kept
    kept = ~_training_clouds(targets, np.arange(len(clouds)) if subjects is None else subjects, name, rng)
    spent = [cloud for cloud, keep in zip(clouds, kept, strict=True) if not keep]
    rows, sizes = _equal_parts(spent, rng)
    fitted = _fit(features, rows, np.repeat(targets[~kept], sizes), layout, rng)
    note = (
        f"The cells were compared by the features of {name}. It was fitted to the labels of "
        f"{joined(cloud.name for cloud in spent)}, which were then left out."
    )
    return FeatureMap.of(fitted, clouds, note), kept


def _training_clouds(
    targets: np.ndarray, owners: np.ndarray, name: str, rng: np.random.Generator
) -> np.ndarray:
    """A random third of the subjects of each kind, or of all where the outcome is continuous."""
    codes = np.zeros(len(targets), int) if targets.dtype.kind == "f" else targets
    has_label = np.zeros((owners.max() + 1, codes.max() + 1), bool)
    has_label[owners, codes] = True
    kinds = np.unique(has_label, axis=0, return_inverse=True)[1].ravel()
    chosen = [
        rng.permutation(np.flatnonzero(kinds == kind))[: int(_TRAINING_SHARE * count)]
        for kind, count in enumerate(np.bincount(kinds))
    ]
    training = np.isin(owners, np.concatenate(chosen))
    if len(set(targets[training])) < 2:
        raise InputError(
            f"{name} may learn from labels, so a third of the subjects must be spent on fitting it. "
            "That takes at least 3 subjects in each group."
        )
    return training


def _equal_parts(clouds: Sequence[Cloud], rng: np.random.Generator) -> tuple[np.ndarray, list[int]]:
    quotas = equal_quotas(np.array([cloud.n_rows for cloud in clouds]), _fit_size(clouds))
    parts = [cloud.draw(quota, rng) for cloud, quota in zip(clouds, quotas, strict=True)]
    return np.concatenate(parts), [len(part) for part in parts]


def _fit_size(clouds: Sequence[Cloud]) -> int:
    return min(_FIT_ROWS, max(1000, _FIT_VALUES // clouds[0].n_columns))


def _fit(
    estimator: Any,
    rows: np.ndarray,
    targets: np.ndarray | None,
    layout: Layout,
    rng: np.random.Generator,
) -> Any:
    """A fresh copy, fitted. Whatever the estimator had learned may have come from the rows to be tested."""
    from sklearn.base import clone

    fitted, order = clone(estimator, safe=False), rng.permutation(len(rows))
    for part in (parts := _parts(fitted)):
        if getattr(part, "random_state", 0) is None:
            part.random_state = int(rng.integers(1 << 31))
    if parts:
        fitted.fit(layout.restore(rows[order]), *([] if targets is None else [targets[order]]))
    return fitted


def _is_estimator(thing: Any) -> bool:
    return hasattr(thing, "fit") and not isinstance(thing, type)


def _parts(estimator: Any) -> list[Any]:
    """An estimator and those inside it, except what is frozen."""
    from sklearn.frozen import FrozenEstimator

    if isinstance(estimator, FrozenEstimator):
        return []
    if isinstance(estimator, list | tuple):
        return [part for item in estimator for part in _parts(item)]
    if not _is_estimator(estimator):
        return []
    inner = estimator.get_params(deep=False) if hasattr(estimator, "get_params") else {}
    return [estimator, *_parts(list(inner.values()))]


def _needs_labels(estimator: Any) -> bool:
    from sklearn.base import BaseEstimator
    from sklearn.utils import get_tags

    return any(
        (isinstance(part, BaseEstimator) and get_tags(part).target_tags.required)
        or hasattr(part, "score_func")  # feature selection, whose tags allow for scores without labels
        or any(each.default is Parameter.empty for each in _second_arguments(part.fit))
        for part in _parts(estimator)
    )


def _second_arguments(function: Callable[..., Any]) -> list[Parameter]:
    return [each for each in signature(function).parameters.values() if each.kind <= 1][1:2]


def _learns_from_labels(estimator: Any) -> bool:
    """Only scikit-learn's own estimators can be trusted to say so. Any other that takes labels gets them."""
    return _needs_labels(estimator) or any(
        not type(part).__module__.startswith("sklearn.") and _second_arguments(part.fit)
        for part in _parts(estimator)
    )
