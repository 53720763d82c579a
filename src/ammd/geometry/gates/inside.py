"""The compiled loops that try gates on points. They turn a tile of points into columns, which vectorise."""

from typing import NamedTuple

import numpy as np

from ammd.jit import jit

_TILE = 264  # points; not a power of 2, so that the columns spread over the cache


class Rules(NamedTuple):
    """Some boxes and upright ellipsoids, as arrays."""

    columns: np.ndarray  # those that any of them uses, ascending
    side_gates: np.ndarray  # for each side of a box: the position of its gate,
    side_places: np.ndarray  # that of its column among `columns`,
    lows: np.ndarray  # and its limits
    highs: np.ndarray
    ellipsoid_gates: np.ndarray  # for each ellipsoid: the position of its gate,
    centres: np.ndarray  # its centre,
    weights: np.ndarray  # the weights of the squared offsets,
    squares: np.ndarray  # and the square of its radius


@jit
def fill_inside(rules: Rules, points: np.ndarray, inside: np.ndarray) -> None:
    """`inside` has shape (gates, points). A gate with no rule holds every point."""
    tile, squares = np.empty((len(rules.columns), _TILE)), np.empty(_TILE)
    inside[:] = True
    for start in range(0, len(points), _TILE):
        stop = min(start + _TILE, len(points))
        _load(points[start:stop], rules.columns, tile)
        for side, gate in enumerate(rules.side_gates):
            own, values = inside[gate, start:stop], tile[rules.side_places[side]]
            low, high = rules.lows[side], rules.highs[side]
            for row in range(len(own)):
                own[row] &= (values[row] >= low) & (values[row] < high)
        for index, gate in enumerate(rules.ellipsoid_gates):
            own, limit = inside[gate, start:stop], rules.squares[index]
            _fill_squares(tile, rules.centres[index], rules.weights[index], squares[: len(own)])
            for row in range(len(own)):
                own[row] = squares[row] <= limit


@jit
def scaled_squares(points: np.ndarray, centre: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each point's weighted sum of squared offsets from the centre."""
    tile, squares, columns = np.empty((len(centre), _TILE)), np.empty(len(points)), np.arange(len(centre))
    for start in range(0, len(points), _TILE):
        _load(points[start : start + _TILE], columns, tile)
        _fill_squares(tile, centre, weights, squares[start : start + _TILE])
    return squares


@jit
def tally(inside: np.ndarray, units: np.ndarray, n_units: int) -> np.ndarray:
    """How many of each unit's points each gate holds, with shape (gates, units)."""
    counts = np.zeros((len(inside), n_units), np.int64)
    for gate, own in enumerate(inside):
        for unit in range(n_units):
            total = 0
            for row in range(len(own)):
                total += own[row] & (units[row] == unit)
            counts[gate, unit] = total
    return counts


@jit
def _load(points: np.ndarray, columns: np.ndarray, tile: np.ndarray) -> None:
    for place, column in enumerate(columns):
        for row in range(len(points)):
            tile[place, row] = points[row, np.uint64(column)]


@jit
def _fill_squares(tile: np.ndarray, centre: np.ndarray, weights: np.ndarray, squares: np.ndarray) -> None:
    squares[:] = 0
    for column in range(len(centre)):
        middle, weight = centre[column], weights[column]
        for row in range(len(squares)):
            squares[row] += weight * (tile[column, row] - middle) ** 2
