"""The steps before a test of rows: copies, delays, a feature map and a model."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ammd.data.clouds import Cloud, Columns, as_cloud, match_columns, shared_columns
from ammd.data.copies import have_copies, without_copies
from ammd.data.delays import Delayed
from ammd.data.features import fit_to_samples, frozen_if_fitted
from ammd.data.mapping import FeatureMap, held_if_small
from ammd.rows.blocks import check_sizes
from ammd.rows.memory import looks_like_series
from ammd.rows.settings import Settings
from ammd.wording import rows as wording

_EXAMPLE_ROWS = 6000
_EXAMPLE_VALUES = 1 << 21
_GLANCE = 25  # times the root of the rows: a random part that shows 30 pairs if one row in ten has a copy


@dataclass(frozen=True, eq=False)
class Steps:
    """From the user's columns to those that are tested."""

    columns: Columns | None
    n_columns: int
    lags: Sequence[int]
    mapping: FeatureMap | None

    def __call__(self, points: ArrayLike) -> Cloud:
        cloud = match_columns(as_cloud(points, "points"), self.columns, self.n_columns, "the samples")
        cloud = Delayed(cloud, self.lags) if self.lags else cloud
        return self.mapping.apply(cloud) if self.mapping else cloud


@dataclass(frozen=True, eq=False)
class Prepared:
    clouds: Sequence[Cloud]  # the rows and columns that are tested
    examples: tuple[np.ndarray, ...]  # a bounded random part of each
    settings: Settings  # whose model has been fitted
    steps: Steps
    notes: tuple[str, ...]


def prepare(given: Sequence[Cloud], settings: Settings, rng: np.random.Generator) -> Prepared:
    check_sizes(given)
    clouds, notes, mapping = given, [], None
    drawn = _draw(clouds, rng)
    if not settings.in_order:
        if series := [cloud.name for cloud in clouds if looks_like_series(cloud)]:
            notes.append(wording.like_series(series))
            warnings.warn(notes[-1], stacklevel=3)
        if have_copies(drawn, [cloud.n_rows for cloud in clouds]):
            clouds = [without_copies(cloud) for cloud in clouds]
            notes.append(wording.copies_counted_once(given, clouds))
    if settings.lags:
        clouds = [Delayed(cloud, settings.lags) for cloud in clouds]
    if settings.features is not None:
        mapping, clouds = fit_to_samples(settings.features, clouds, rng, in_order=settings.in_order)
        clouds = held_if_small([mapping.apply(cloud) for cloud in clouds])
        notes.append(mapping.note)
    if settings.model is not None:
        model, clouds = fit_to_samples(
            frozen_if_fitted(settings.model), clouds, rng, in_order=settings.in_order
        )
        settings = replace(settings, model=model)
        notes.append(model.note)
    if clouds is not given:
        check_sizes(clouds)
        drawn = _draw(clouds, rng)
    examples = tuple(rows[: max(20, _EXAMPLE_ROWS // len(clouds))].copy() for rows in drawn)
    steps = Steps(shared_columns(given), given[0].n_columns, settings.lags, mapping)
    return Prepared(clouds, examples, settings, steps, tuple(filter(None, notes)))


def _draw(clouds: Sequence[Cloud], rng: np.random.Generator) -> list[np.ndarray]:
    most = max(20, _EXAMPLE_VALUES // clouds[0].n_columns // len(clouds))
    wanted = [max(_EXAMPLE_ROWS // len(clouds), _GLANCE * math.isqrt(cloud.n_rows)) for cloud in clouds]
    streams = rng.spawn(len(clouds))
    return [
        cloud.draw(min(size, most), own) for cloud, size, own in zip(clouds, wanted, streams, strict=True)
    ]
