"""Other packages' two-sample tests. Each takes (X, Y, rng) and says whether it rejects at 0.05."""

from contextlib import redirect_stdout
from io import StringIO

import numpy as np
from scipy.spatial.distance import pdist

ALPHA = 0.05


def _shuffled(rng, *samples):
    return [rng.permutation(np.asarray(rows, float).reshape(len(rows), -1)) for rows in samples]


def _distances(x, y):
    distances = pdist(np.r_[x[:250], y[:250]])
    return distances[distances > 0]


def hyppo_mmd(x, y, rng):
    from hyppo.ksample import MMD

    return MMD().test(*_shuffled(rng, x, y)).pvalue <= ALPHA


def _binned(x, y, rng):
    # goodpoints thins bins whose size is a power of 4, so the bins are counted to use as many rows as fit.
    x, y = _shuffled(rng, x, y)
    size = 4 ** max(0, int(np.log(len(x) / 16) / np.log(4) + 1e-9))
    bins = len(x) // size
    return x[: bins * size], y[: bins * size], bins


def actt(x, y, rng):
    """Aggregated Compress Then Test, with g = 4 and ten bandwidths."""
    from goodpoints.ctt import actt

    x, y, bins = _binned(x, y, rng)
    distances, seed = _distances(x, y), int(rng.integers(1 << 30))
    widths = np.geomspace(np.quantile(distances, 0.05) / 2, 2 * np.quantile(distances, 0.95), 10)
    options = {
        "s": bins,
        "lam": widths,
        "weights": np.full(10, 0.1),
        "null_seed": seed,
        "statistic_seed": seed,
    }
    with redirect_stdout(StringIO()):
        return bool(actt(x, y, 4, **options).rejects)


def ctt(x, y, rng):
    """Compress Then Test, with g = 4 and the median bandwidth."""
    from goodpoints.ctt import ctt

    x, y, bins = _binned(x, y, rng)
    return bool(ctt(x, y, 4, s=bins, lam=np.median(_distances(x, y)), null_seed=0, statistic_seed=0).rejects)


def nystrom(x, y, rng):
    """scikit-learn's Nystroem features: sqrt(2n) landmarks, the median bandwidth and 199 permutations."""
    from sklearn.kernel_approximation import Nystroem

    x, y = _shuffled(rng, x, y)
    pooled, gamma = np.r_[x, y], np.median(_distances(x, y)) ** -2
    features = Nystroem(gamma=gamma, n_components=int(len(pooled) ** 0.5), random_state=0).fit_transform(
        pooled
    )
    signs = np.tile(np.repeat([1 / len(x), -1 / len(y)], [len(x), len(y)]), (200, 1))
    rng.permuted(signs[1:], axis=1, out=signs[1:])
    squares = np.square(signs @ features).sum(axis=1)
    return np.mean(squares >= squares[0]) <= ALPHA
