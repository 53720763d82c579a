"""Sets of points as bits, against the same sets as booleans."""

import numpy as np

from ammd.geometry.gates.bits import count_sets, overlaps, pack, total_sets


def test_overlaps_are_jaccard_indices(rng):
    inside = rng.random((6, 64 * 300)) < np.linspace(0, 1, 6)[:, None]
    both, either = (join(inside[:, None], inside).sum(axis=2) for join in (np.logical_and, np.logical_or))
    np.testing.assert_array_equal(overlaps(pack(inside)), both / np.maximum(either, 1))


def test_gates_are_counted_by_unit_and_in_all(rng):
    inside, among = rng.random((5, 64 * 37)) < 0.7, rng.random((2, 64 * 37)) < 0.5
    inside[4], sides, edges = True, rng.integers(5, size=(200, 4)), np.array([0, 1, 20, 37])
    held = inside[sides].all(axis=1) & among[:, None]
    np.testing.assert_array_equal(total_sets(pack(inside), sides, pack(among)), held.sum(axis=2))
    by_unit = np.add.reduceat(held[0], 64 * edges[:-1], axis=1, dtype=int).T
    np.testing.assert_array_equal(count_sets(pack(inside), sides, pack(among[0]), edges, 4), by_unit)
