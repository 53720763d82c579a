"""Choosing a small, weighted set of references, and bounding what that costs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ammd.data.clouds import as_clouds, match_columns
from ammd.data.shuffle import Seed, generator
from ammd.errors import InputError
from ammd.geometry.choice import CHOICES, ReferenceSet, choose_references
from ammd.kernel.compiled import embed
from ammd.parallel import single_threaded_blas
from ammd.words import counted, percent


@single_threaded_blas()
def fit_references(
    *samples: ArrayLike,
    method: str = CHOICES[0],
    n_references: int | None = None,
    factor: float | None = None,
    subsample: int | None = None,
    rng: Seed = None,
) -> ReferenceSet:
    """Choose weighted references from a uniform draw of the samples' pooled rows.

    Which sample a row came from is never used, so a test of these same samples stays exact.

    Parameters
    ----------
    *samples : arrays, lists or DataFrames of rows
    method : {"quadrature", "spread", "qr", "random"}
        Diffusion quadrature optimises the points and their weights. The others weight evenly: k-means++
        sampling, pivoted QR of the affinities, and a uniform draw.
    n_references : int, optional
        By default 128, and at most 1,024. Fewer are returned if more would add nothing.
    factor : float, optional
        In place of `n_references`: take as few as bring the label-free factor down to this value.
    subsample : int, optional
        How many pooled rows to choose from: by default 1,024 or four for each reference, at most 4,096.
    rng : numpy.random.Generator or int, optional

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 300, 2))
    >>> fit_references(x, y, n_references=32, rng=0)
    ReferenceSet(32 of 600 rows, method='quadrature')
    """
    clouds = as_clouds({f"sample {index}": sample for index, sample in enumerate(samples)})
    return choose_references(clouds, method, generator(rng), n_references, factor, subsample)


@dataclass(frozen=True)
class Certificate:
    """How far the references' squared distance is from that with a reference at every subsample row."""

    n_references: int
    subsample: int  # its number of rows
    factor: float  # label-free
    bound: float  # on the error; it holds at any size
    error: float
    squared_distance: float  # by the references; this is the plain statistic, with its sampling noise
    full_squared_distance: float  # by every row of the subsample

    def __str__(self) -> str:
        whole = self.full_squared_distance or np.inf
        return (
            f"{counted(self.n_references, 'reference')} for a subsample of {counted(self.subsample, 'row')}\n"
            f"  squared distance   {self.squared_distance:.3g} (all rows: {self.full_squared_distance:.3g})\n"
            f"  label-free factor  {self.factor:.3g}\n"
            f"  bound              {self.bound:.3g} ({percent(self.bound / whole)})\n"
            f"  actual error       {self.error:.3g} ({percent(self.error / whole)})"
        )


@single_threaded_blas()
def certify(references: ReferenceSet, X: ArrayLike, Y: ArrayLike) -> Certificate:
    """The label-free factor, the bound and the actual error of a reference set, for the AMMD^2 of X and Y.

    It reads every row against every point of the set's subsample, so it costs more than the test does.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 300, 2))
    >>> certificate = certify(fit_references(x, y + 1, n_references=32, rng=0), x, y + 1)
    >>> certificate.error <= certificate.bound
    True
    """
    if not isinstance(references, ReferenceSet):
        raise InputError("The first argument must be a reference set from fit_references.")
    candidates, rows, weights = references.candidates, references.rows, references.weights
    clouds = [
        match_columns(cloud, references.columns, references.subsample.shape[1], "the references")
        for cloud in as_clouds({"X": X, "Y": Y})
    ]
    first, second = (embed(candidates.everywhere, cloud)[0] for cloud in clouds)
    squares = np.square(first - second)
    few, full = float(weights @ squares[rows]), float(squares.mean())
    # What rounding can add to the sums above.
    bound = candidates.diffusion.bound(rows, weights, squares) + 1e-12 * squares.max()
    return Certificate(len(rows), len(squares), references.factor, float(bound), abs(few - full), few, full)
