"""What a family of features is, and the pool that it is fitted to."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from ammd.data.kinds import Kind
from ammd.geometry.coordinates import Coordinates, Rows, value_steps
from ammd.geometry.mixture import GaussianMixture, fit_mixture
from ammd.geometry.rare_clusters import RareCluster, find_rare_clusters
from ammd.geometry.references import spread_out
from ammd.rows.scores import Score

N_REFERENCES = 128
_SHAPING_ROWS = 2048  # enough for covariances; only the search for rare points uses the whole pool


class Pool(NamedTuple):
    """Rows without labels, in random order, and the structure in them that several families need."""

    rows: Rows
    few: Rows  # the first of them
    kinds: tuple[Kind, ...]
    coordinates: Coordinates
    steps: np.ndarray  # between the values of each local coordinate
    references: np.ndarray  # positions among the rows
    rare_clusters: list[RareCluster]
    mixture: GaussianMixture
    gain: float  # in penalised log-likelihood for each row, of the mixture over one Gaussian

    @classmethod
    def of(cls, points: np.ndarray, kinds: Sequence[Kind], rng: np.random.Generator) -> Self:
        coordinates = Coordinates.fit(points, np.array(kinds) == Kind.NUMBER)
        rows = coordinates.place(points)
        few, steps = rows.first(_SHAPING_ROWS), value_steps(rows.local)
        seeds, rare = spread_out(rows.local, N_REFERENCES, rng), find_rare_clusters(rows.local, steps)
        references = np.array([*seeds[: N_REFERENCES - len(rare)], *(cluster.row for cluster in rare)])
        mixture, gain = fit_mixture(few.local, rows.local[seeds], steps)
        return cls(
            rows, few, tuple(kinds), coordinates, steps, references, rare, mixture, gain / len(few.local)
        )


class Family(Protocol):
    """A frozen dataclass of arrays, so that it can be saved."""

    @classmethod
    def fit(cls, pool: Pool, rng: np.random.Generator) -> Self | None:
        """None where the pool has nothing for this family to look at."""

    def sums(self, rows: Rows, units: np.ndarray, n_units: int) -> np.ndarray:
        """The features summed over each unit's rows, with shape (n_units, sums)."""

    def scores(self, centred: np.ndarray) -> list[Score]:
        """How to score the sums, given those of the blocks, centred and without their labels."""
