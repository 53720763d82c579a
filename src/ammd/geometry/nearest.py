"""Each point's nearest reference in scaled columns, exactly or from a shortlist.

A few hubs lie among the references, and each has a shortlist of those in and around its territory. A point
that is compared with the hubs, and then with its hub's shortlist, costs a quarter of one that is compared
with 256 references. benchmarks/speed/accuracy.py measures how often that finds the nearest.
"""

from typing import NamedTuple

import numpy as np

from ammd.geometry.centres import k_means
from ammd.geometry.references import euclidean_squares
from ammd.jit import jit, readable
from ammd.kernel.definition import Kernel
from ammd.kernel.simd import BLOCK, BLOCK_GROUP, POSITIONS, nearest_in_blocks
from ammd.kernel.tiles import FAR, aligned_zeros

_FEWEST_FOR_HUBS = 4 * BLOCK  # references; with fewer, two searches cost as much as one
_SHORTLIST_SHARE = 1 / 8
_TILE_VALUES = 1 << 16  # stay in the cache, and give each hub enough points to fill its groups


class _Lists(NamedTuple):
    """Lists of centres in whole blocks: all the references, then any hubs, and then their shortlists."""

    centre: np.ndarray  # (d,)
    scales: np.ndarray  # (d,)
    weights: np.ndarray  # (blocks, d + 1, BLOCK), as `nearest_in_blocks` takes them
    positions: np.ndarray  # (blocks, BLOCK)
    starts: np.ndarray  # the first block of each list, and the end of the last


def nearest_references(
    kernel: Kernel, points: np.ndarray, trusted: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The position of each point's nearest reference, and its squared distance to three digits.

    The nearest on the point's shortlist is taken instead, if its squared distance is within `trusted`.
    """
    if "nearest" not in kernel.packed:
        kernel.packed["nearest"] = _arrange(kernel)
    found = _search(kernel.packed["nearest"], readable(points), float(trusted))
    return found & (POSITIONS - 1), found.view(np.float32)


def _arrange(kernel: Kernel) -> _Lists:
    centre = np.median(kernel.references, axis=0)
    references = (kernel.references - centre) * kernel.scales
    lists = [(references, np.arange(len(references)))]
    if len(references) >= _FEWEST_FOR_HUBS:
        hubs = k_means(references.clip(-FAR, FAR), BLOCK, np.random.default_rng(0))
        lists += [(hubs, np.arange(len(hubs))), *((references, own) for own in _shortlists(hubs, references))]
    filled = [np.resize(own, -(-len(own) // BLOCK) * BLOCK) for _, own in lists]
    centres = np.vstack([points[own] for (points, _), own in zip(lists, filled, strict=True)])
    terms = np.column_stack([-2 * centres, np.vecdot(centres, centres)])
    weights = aligned_zeros(terms.size, np.empty(0, np.float32)).reshape(-1, terms.shape[1], BLOCK)
    weights[:] = terms.reshape(len(weights), BLOCK, -1).mT
    positions = np.concatenate(filled, dtype=np.int32).reshape(-1, BLOCK)
    starts = np.cumsum([0, *map(len, filled)]) // BLOCK
    return _Lists(centre, np.array(kernel.scales, float), weights, positions, starts)


def _shortlists(hubs: np.ndarray, references: np.ndarray) -> list[np.ndarray]:
    """For each hub, all the references that are nearest to it, and then those that nearly are."""
    detours = np.sqrt(euclidean_squares(hubs, references))
    detours -= detours.min(axis=0)
    lengths = np.maximum((detours == 0).sum(axis=1), int(_SHORTLIST_SHARE * len(references)))
    return [
        np.argsort(own, kind="stable")[: -(-length // BLOCK) * BLOCK]
        for own, length in zip(detours, lengths, strict=True)
    ]


@jit
def _search(lists: _Lists, points: np.ndarray, trusted: float) -> np.ndarray:
    n_hubs, width = len(lists.starts) - 3, points.shape[1]
    size = max(1, min(len(points), max(_TILE_VALUES // (width + 8), 8 * BLOCK)))
    found, tile = np.empty(len(points), np.int32), np.empty((size, width + 1), np.float32)
    queues = np.empty((len(lists.starts), size + BLOCK_GROUP), np.intp)  # the rows that each list is to see
    for start in range(0, len(points), size):
        out = found[start : start + size]
        _scale(points[start : start + size], lists.centre, lists.scales, tile)
        for row in range(len(out)):
            queues[0, row] = row
        n_left = len(out)
        if n_hubs > 0 and trusted > 0:
            _search_list(lists, 1, tile, queues[0], len(out), out)
            counts = np.zeros(n_hubs, np.intp)
            for row in range(len(out)):
                hub = out[row] & (POSITIONS - 1)
                queues[2 + hub, counts[hub]] = row
                counts[hub] += 1
            for hub in range(n_hubs):
                _search_list(lists, 2 + hub, tile, queues[2 + hub], counts[hub], out)
            n_left = 0
            for row, square in enumerate(out.view(np.float32)):
                queues[0, n_left] = row
                n_left += square > trusted
        _search_list(lists, 0, tile, queues[0], n_left, out)
    return found


@jit
def _scale(points: np.ndarray, centre: np.ndarray, scales: np.ndarray, tile: np.ndarray) -> None:
    for row in range(len(points)):
        length = 0.0
        for column in range(len(centre)):
            value = min(max((points[row, column] - centre[column]) * scales[column], -FAR), FAR)
            tile[row, column] = value
            length += value * value
        tile[row, len(centre)] = length


@jit
def _search_list(
    lists: _Lists, number: int, tile: np.ndarray, rows: np.ndarray, n_rows: int, out: np.ndarray
) -> None:
    rows[n_rows : n_rows + BLOCK_GROUP] = rows[0]  # fills up the last group
    blocks = lists.starts[number], lists.starts[number + 1]
    for start in range(0, n_rows, BLOCK_GROUP):
        nearest_in_blocks(lists.weights, lists.positions, blocks, tile, rows, start, out)
