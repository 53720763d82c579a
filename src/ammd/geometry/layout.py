"""A map of cells in two dimensions, on which like lies next to like.

UMAP or t-SNE of every cell would take longer than the whole study. So t-SNE places a few hundred centres,
and each cell lies among the centres that are nearest to it.
"""

import numpy as np

from ammd.geometry.centres import k_means
from ammd.parallel import single_threaded_blas

_CENTRES = 240
_POINTS_PER_CENTRE = 8  # at least
_LINKED = 10  # centres that attract each one
_ANCHORS = 6  # centres among which a cell lies
_STEPS, _EARLY_STEPS, _EXAGGERATION = 160, 50, 4  # early on, links pull harder, so that clusters gather


@single_threaded_blas()
def map_points(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each point's place, with shape (n, 2). The points must be in random order."""
    centred = (points - points.mean(axis=0)).astype(np.float32)
    count = min(_CENTRES, len(points) // _POINTS_PER_CENTRE)
    if points.shape[1] <= 2 or count <= _LINKED:
        return _leading_components(centred)
    centres = k_means(centred[: 16 * count], count, rng, steps=4)
    if len(centres) <= _LINKED:  # the points have only a few distinct values
        return _leading_components(centred)
    return _among_centres(centred, centres, _t_sne(centres), rng)


def _leading_components(centred: np.ndarray) -> np.ndarray:
    directions = np.linalg.svd(centred, full_matrices=False)[2][:2]
    return np.pad(centred @ directions.T, [(0, 0), (0, 2 - len(directions))])


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    squares = first @ (-2 * second.T)
    squares += np.square(first).sum(axis=1, keepdims=True)
    squares += np.square(second).sum(axis=1)
    return np.maximum(squares, 0, out=squares)


def _nearest(squares: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest columns in order, and weights for them that fall with distance and sum to 1."""
    rows, columns = np.arange(len(squares)), np.empty((len(squares), count), np.intp)
    gaps, left = np.empty(columns.shape, squares.dtype), squares.copy()
    for rank in range(count):  # for so few, several times as fast as np.argpartition
        columns[:, rank] = nearest = left.argmin(axis=1)
        gaps[:, rank], left[rows, nearest] = left[rows, nearest], np.inf
    gaps -= gaps[:, [0]]
    weights = np.exp(-gaps / (gaps.mean(axis=1, keepdims=True) + 1e-20))
    return columns, weights / weights.sum(axis=1, keepdims=True)


def _t_sne(centres: np.ndarray) -> np.ndarray:
    """Gradient descent with momentum, from the leading components. scikit-learn's is slow to import."""
    count = len(centres)
    squares = _squared_distances(centres, centres)
    np.fill_diagonal(squares, np.inf)
    links = np.zeros_like(squares)
    np.put_along_axis(links, *_nearest(squares, _LINKED), axis=1)
    links = (links + links.T) / (2 * count)
    places = _leading_components(centres - centres.mean(axis=0))
    places /= places.std()
    velocity = np.zeros_like(places)
    for step in range(_STEPS):
        closeness = 1 / (1 + _squared_distances(places, places))
        np.fill_diagonal(closeness, 0)
        pull = _EXAGGERATION if step < _EARLY_STEPS else 1
        forces = (pull * links - closeness / closeness.sum()) * closeness
        gradient = forces.sum(axis=1, keepdims=True) * places - forces @ places
        velocity = 0.8 * velocity - count / pull * gradient
        places += velocity
    return places


def _among_centres(
    points: np.ndarray, centres: np.ndarray, places: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    anchors, weights = _nearest(_squared_distances(points, centres), _ANCHORS)
    home = anchors[:, 0]
    on_map = _squared_distances(places, places)
    spacing = np.median(np.partition(on_map, 2, axis=1)[:, 2]) + 1e-12
    # A centre that lies far off on the map must not draw the cell into the empty space between.
    weights *= np.exp(-on_map[home[:, None], anchors] / (16 * spacing))
    weights /= weights.sum(axis=1, keepdims=True)
    # Without a little noise, cells would line up between the centres.
    noise = rng.normal(0, 0.4 * np.sqrt(spacing), (len(points), 2))
    return np.einsum("na,nad->nd", weights, places[anchors]) + noise
