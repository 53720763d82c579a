"""From pooled cells to a cohort's kernel: the one place where its references are chosen."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from ammd.data.clouds import ArrayCloud, Columns, as_cloud, match_columns
from ammd.errors import InputError
from ammd.geometry.centres import covering_centres
from ammd.geometry.choice import ReferenceSet, choose_references
from ammd.geometry.fitting import fit_kernel, reach
from ammd.geometry.scaling import Scaler
from ammd.kernel.compiled import squared_distances
from ammd.kernel.definition import Band, Kernel

SHARES = 1  # the normalised band, which follows the plain one
MAX_REFERENCES = 2048
_REFERENCES = 256
_CELLS_PER_REFERENCE = 25
_SHAPE_CELLS = 3000  # are enough for the covariances
_NEIGHBOURS = 0.08  # as a share of the pool
_PLAIN_REACH = 0.01
_SPREAD = 0.005  # over what share of the references a cell is spread, in the normalised band
_MOST_EMPHASIS = 2


@dataclass(frozen=True, eq=False)
class Recipe:
    """What a user may say about the kernel. The rest is fitted."""

    n_references: int | None = None
    references: Any = None
    covariances: Any = None

    def __post_init__(self) -> None:
        count = self.n_references
        if count is not None and not (isinstance(count, Integral) and 2 <= count <= MAX_REFERENCES):
            raise InputError(f"n_references must be an integer from 2 to {MAX_REFERENCES}, not {count!r}.")
        if not self.is_given and self.covariances is not None:
            raise InputError("covariances need the references that they belong to.")
        if self.is_given and count is not None:
            raise InputError("Give references or n_references, not both.")

    @property
    def is_given(self) -> bool:
        """Whether `references` are points, and not the name of a way to choose them."""
        return not isinstance(self.references, str | None)


def fit_two_bands(
    points: np.ndarray, columns: Columns | None, recipe: Recipe, rng: np.random.Generator
) -> Kernel:
    """A kernel with a plain and a normalised band. The points must be in random order."""
    given = _given(recipe.references, columns, points.shape[1]) if recipe.is_given else None
    if given is not None and recipe.covariances is not None:
        kernel, plain = _with_covariances(given, recipe, columns), Band()
    else:
        scaler = _scaler(points)
        if given is None:
            most = int(np.clip(len(points) // _CELLS_PER_REFERENCE // 16 * 16, 32, _REFERENCES))
            references = _choose(scaler, points, recipe.references, recipe.n_references or most, rng)
        else:
            references = given
        kernel = fit_kernel(points[:_SHAPE_CELLS], references, scaler, neighbours=_NEIGHBOURS, shrinkage=0.2)
        plain = Band(1 / reach(kernel, points[:1500], [_PLAIN_REACH])[0])
    volumes = kernel.log_volumes()
    volumes -= volumes.min()
    temperature = _temperature(squared_distances(kernel, points[:300]) + volumes)
    return kernel.with_bands(plain, Band(1 / temperature, volumes / temperature, normalised=True))


def _choose(
    scaler: Scaler, points: np.ndarray, name: str | None, count: int, rng: np.random.Generator
) -> np.ndarray:
    if name is None:
        return scaler.restore(covering_centres(scaler.transform(points), count, rng))
    return choose_references([ArrayCloud(points, "")], name, rng, count).points


def _given(references: Any, columns: Columns | None, n_columns: int) -> np.ndarray:
    if isinstance(references, ReferenceSet):
        references = ArrayCloud(references.points, "references", references.columns)
    cloud = match_columns(as_cloud(references, "references"), columns, n_columns, "the clouds")
    if cloud.n_rows > MAX_REFERENCES:
        raise InputError(f"There are {cloud.n_rows:,} references, but at most {MAX_REFERENCES} can be used.")
    return cloud.to_array()


def _with_covariances(references: np.ndarray, recipe: Recipe, columns: Columns | None) -> Kernel:
    if columns is not None and tuple(getattr(recipe.references, "columns", columns)) != columns:
        raise InputError("With covariances, the references must have their columns in the clouds' order.")
    return Kernel.from_covariances(references, recipe.covariances)


def _scaler(points: np.ndarray) -> Scaler:
    scaler = Scaler.fit(points[: 4 * _SHAPE_CELLS], _MOST_EMPHASIS)
    # A column may be constant there, and not in the rest.
    return scaler if scaler.scales.all() else Scaler.fit(points, _MOST_EMPHASIS)


def _temperature(energies: np.ndarray) -> float:
    """The divisor at which the softmax of -energies spreads a cell over enough references, by bisection."""
    energies = (energies - energies.min(axis=1, keepdims=True)).astype(np.float32)
    low, high, wanted = -6.0, 6.0, 1 + _SPREAD * energies.shape[1]
    for _ in range(10):
        middle = (low + high) / 2
        weights = np.exp(-np.minimum(energies / 2**middle, 40))
        spread = 1 / np.mean(np.square(weights).sum(axis=1) / weights.sum(axis=1) ** 2)
        low, high = (low, middle) if spread > wanted else (middle, high)
    return 2**high
