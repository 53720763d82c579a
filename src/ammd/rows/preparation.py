"""The steps before a test of rows: reading the samples, copies, delays, a feature map and a model."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ammd.data.clouds import ArrayCloud, Cloud
from ammd.data.copies import Ties, have_copies, shared_rows, without_copies
from ammd.data.delays import Delayed
from ammd.data.features import fit_to_samples, frozen_if_fitted, is_ready
from ammd.data.frames import Layout, as_tables, numbers_only
from ammd.data.mapping import FeatureMap, held_if_small
from ammd.data.ordinal import Ordinal
from ammd.rows.blocks import check_sizes
from ammd.rows.memory import looks_like_series
from ammd.rows.settings import Settings
from ammd.wording import notes as wording

_KEPT_ROWS, _FEWEST_KEPT_EACH = 24_000, 2000  # which give a size with a standard error below 0.007
_KEPT_VALUES = 1 << 21
_GLANCE_ROWS = 3000
_GLANCE = 25  # times the root of the rows: a random part that shows 30 pairs if one row in ten has a copy


class Part(NamedTuple):
    """A bounded random part of a sample, in random order. A result keeps this instead of the sample."""

    cloud: ArrayCloud
    positions: np.ndarray  # in the sample
    size: int  # of the sample

    @property
    def rows(self) -> np.ndarray:
        return self.cloud.values


@dataclass(frozen=True, eq=False)
class Steps:
    """From the user's columns to those that are tested."""

    layout: Layout
    lags: Sequence[int]
    mapping: FeatureMap | None
    numbers_for: str  # the method, if it takes only numbers

    def __call__(self, points: ArrayLike) -> Cloud:
        cloud = self.layout.match(points, "points")
        cloud = Delayed(cloud, self.lags) if self.lags else cloud
        cloud = self.mapping.apply(cloud) if self.mapping else cloud
        return numbers_only([cloud], self.numbers_for)[0] if self.numbers_for else cloud


@dataclass(frozen=True, eq=False)
class Prepared:
    tables: Sequence[Cloud]  # the rows and columns that are tested
    parts: tuple[Part, ...]  # of each
    settings: Settings  # whose model has been fitted
    steps: Steps
    ordinal: Ordinal | None  # for a model
    notes: tuple[str, ...]

    @property
    def clouds(self) -> Sequence[Cloud]:
        """The tables as the method takes them."""
        return [self.ordinal.apply(table) for table in self.tables] if self.ordinal else self.tables


def read_samples(samples: Mapping[Any, Any], settings: Settings) -> list[Cloud]:
    """The samples as clouds. A function that is used as it stands gets every column, times included."""
    function = frozen_if_fitted(settings.model) if settings.features is None else settings.features
    return as_tables(samples, keep_all=is_ready(function))


def prepare(given: Sequence[Cloud], settings: Settings, rng: np.random.Generator) -> Prepared:
    check_sizes(given)
    clouds, notes, mapping, ordinal = given, [wording.left_out(given[0].left_out)], None, None
    parts = _draw(clouds, rng)
    if not settings.in_order:
        glanced = [part.rows[: _glance(part.size)] for part in parts]
        ties = Ties.of(glanced, [part.size for part in parts])
        notes.append(wording.shared_rows(shared_rows(ties), [cloud.name for cloud in clouds]))
        if have_copies(ties, glanced, clouds[0].kinds):
            clouds = [without_copies(cloud) for cloud in clouds]
            notes.append(wording.copies_counted_once(given, clouds))
        if series := [cloud.name for cloud in clouds if looks_like_series(cloud)]:
            notes.append(wording.like_series(series))
            warnings.warn(notes[-1], stacklevel=3)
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
        ordinal = Ordinal.fit(model, clouds, rng)
        settings = replace(settings, model=ordinal.around(model))
        notes.append(model.note)
    if numbers_for := _numbers_for(settings):
        clouds = numbers_only(clouds, numbers_for)
    if clouds is not given:
        check_sizes(clouds)
        parts = _draw(clouds, rng)
    steps = Steps(Layout.of(given), settings.lags, mapping, numbers_for)
    return Prepared(clouds, parts, settings, steps, ordinal, tuple(filter(None, notes)))


def _numbers_for(settings: Settings) -> str:
    if settings.uses_all_families or settings.model is not None:
        return ""
    return "A kernel with chosen references" if settings.has_kernel else f"method={settings.method!r}"


def _glance(n_rows: int) -> int:
    return max(_GLANCE_ROWS, _GLANCE * math.isqrt(n_rows))


def _draw(clouds: Sequence[Cloud], rng: np.random.Generator) -> tuple[Part, ...]:
    most = max(20, _KEPT_VALUES // clouds[0].n_columns // len(clouds))
    parts = []
    for cloud, stream in zip(clouds, rng.spawn(len(clouds)), strict=True):
        wanted = max(_KEPT_ROWS // len(clouds), _FEWEST_KEPT_EACH, _GLANCE * math.isqrt(cloud.n_rows))
        positions = stream.choice(cloud.n_rows, min(wanted, most, cloud.n_rows), replace=False)
        parts.append(Part(ArrayCloud.like(cloud, cloud.take(positions)), positions, cloud.n_rows))
    return tuple(parts)
