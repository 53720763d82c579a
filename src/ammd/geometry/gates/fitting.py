"""Moving a ball to where a signal on the points is highest, so that different starts end in one place."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

_STEPS = 14
_WIDTHS = 8  # how many widths of the border lie between it and the ball that holds `_SHELL` times as much
_SHELL = 2.5
_RIDGE = 10.0
_MOST_GROWTH = 1.5  # in one step
_NEAR, _MOST_POINTS = 8, 40_000  # only so many times the ball's points can matter to it


class SoftBall(NamedTuple):
    centre: np.ndarray
    square: float  # of the radius
    width: float  # of the border, in squared distance


def fit_ball(places: np.ndarray, signal: np.ndarray, centre: np.ndarray, count: int) -> SoftBall:
    """The ball, near one that holds `count` points, inside which the signal is highest.

    The signal has mean 0 and variance 1. It is fitted, by Gauss and Newton's steps, with one level inside a
    soft border and another outside.
    """
    lengths = np.einsum("nd,nd->n", places, places)
    # A centre far beyond the points would make a half-space, which is no ball to a reader.
    lows, highs = np.quantile(places[:: 1 + len(places) // 4000], [0.001, 0.999], axis=0)
    farthest = np.sqrt(np.quantile(lengths, 0.99))
    lows, highs, farthest = (
        np.minimum(lows, centre),
        np.maximum(highs, centre),
        max(farthest, np.linalg.norm(centre)),
    )
    n_near = min(len(places), _NEAR * count + 500)
    near = np.sort(np.argpartition(lengths - places @ (2 * centre), n_near - 1)[:n_near])
    stride = -(-n_near // _MOST_POINTS)
    total, size, near = len(places) / stride, count / stride, near[::stride]
    places, signal, lengths = places[near], signal[near], lengths[near]
    penalty = np.diag([_RIDGE] * places.shape[1] + [1e-6])

    def border(centre: np.ndarray, size: float) -> tuple[np.ndarray, float, float]:
        squares = lengths - places @ (2 * centre) + centre @ centre
        ranks = np.minimum([size, _SHELL * size], 0.9 * (len(squares) - 1)).astype(int)
        square, shell = np.partition(squares, ranks)[ranks]
        return squares, square, max(shell - square, 0.05 * square, 1e-3) / _WIDTHS

    for step in range(_STEPS):
        squares, square, width = border(centre, size)
        width *= 2 if step < _STEPS // 2 else 1  # a wide border first, which sees further
        rows = np.flatnonzero(squares < square + 12 * width)
        inside = expit((square - squares[rows]) / width)
        level = 1.1 * (inside @ signal[rows]) / inside.sum()  # the border's points dilute the mean
        if level <= 0:
            break
        outside = -level * size / total
        fitted = outside + (level - outside) * inside
        slopes = np.column_stack([2 * (places[rows] - centre), np.ones(len(rows), places.dtype)])
        slopes *= ((level - outside) * inside * (1 - inside) / width)[:, None]
        weighted = slopes.T / np.maximum(1 - np.square(fitted), 0.2)  # as for a signal of -1 and 1
        move = np.linalg.solve(weighted @ slopes + penalty, weighted @ (signal[rows] - fitted))
        shift = (2 * move[:-1]).astype(places.dtype)
        held = np.count_nonzero(squares - places @ shift + centre @ shift < square + move[-1])
        centre = np.clip(centre + move[:-1], lows, highs)
        centre = (centre * min(1, farthest / (np.linalg.norm(centre) + 1e-9))).astype(places.dtype)
        size = float(np.clip(held, size / _MOST_GROWTH, size * _MOST_GROWTH))
    _, square, width = border(centre, size)
    return SoftBall(centre, max(0.999 * float(square), 1e-3), float(width))
