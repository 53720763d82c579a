import re

import numpy as np
import pytest

from ammd.errors import InputError
from ammd.geometry.gates.cuts import quantile_cuts, valley_cuts
from ammd.geometry.gates.grid import GateGrid
from ammd.geometry.gates.rules import Box, Ellipsoid, GateSet


class Arcsinh:
    def to_reading(self, column, value):
        return 150 * np.sinh(value)

    def from_reading(self, column, value):
        return np.arcsinh(value / 150)


def test_the_grid_counts_what_each_gate_holds(rng):
    points, units = rng.normal(size=(333, 3)), rng.integers(4, size=333)
    points[:, 2] = np.maximum(points[:, 2].round(), 0)
    grid = GateGrid.from_arrays(GateGrid.fit(points).to_arrays())
    counts = grid.counts(grid.sums(points, units, 5))
    assert counts.shape == (5, len(grid))
    for index in range(len(grid)):
        box = grid.gate(index)
        values = points[:, list(box.columns)]
        inside = ((values >= box.lows) & (values < box.highs)).all(axis=1)
        np.testing.assert_array_equal(counts[:, index], np.bincount(units[inside], minlength=5))
        assert set(box.columns) == set(grid.gate_columns()[index])


def test_the_printed_rule_selects_the_same_whole_numbers_in_single_precision(rng):
    raw = np.sort(rng.lognormal(3, 1.5, 5000).round())
    values = np.arcsinh(raw.astype(np.float32) / np.float32(150))
    cuts = quantile_cuts(values.astype(float), 0, np.linspace(0.02, 0.98, 25), Arcsinh())
    assert len(cuts) > 18
    for cut in cuts:
        box = Box.beyond(0, cut, above=True)
        printed = re.fullmatch(r"CD3 ≥ ([\d,.]{1,5})", box.describe(["CD3"], Arcsinh()))[1]
        np.testing.assert_array_equal(box.contains(values[:, None]), raw >= float(printed.replace(",", "")))


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (0, 1e-9), (1e9, 1)])
def test_cuts_lie_near_their_quantiles(rng, offset, scale):
    ordered = np.sort(offset + scale * rng.normal(size=4000))
    shares = np.searchsorted(ordered, quantile_cuts(ordered, 0, [0.03, 0.5, 0.9])) / 4000
    np.testing.assert_allclose(shares, [0.03, 0.5, 0.9], rtol=0.04)


def test_ties_are_parted_from_the_rest_and_a_constant_has_no_cut():
    assert quantile_cuts(np.repeat([0.0, 1.0], [990, 10]), 0, [0.1, 0.5]) == [0.5]
    assert quantile_cuts(np.repeat([0.0, 1.0], [10, 990]), 0, [0.5]) == [0.5]
    assert quantile_cuts(np.ones(50), 0, [0.5]) == valley_cuts(np.ones(50), 0) == []


def test_valleys_lie_between_populations_only(rng):
    two = np.sort(np.r_[rng.normal(0, 0.5, 9000), rng.normal(4, 0.5, 400)])
    assert valley_cuts(two, 0) == [pytest.approx(2.2, abs=0.5)]
    assert valley_cuts(np.sort(rng.lognormal(size=9000)), 0) == []


def test_a_set_of_gates_survives_storage(rng):
    points, covariance = rng.normal(size=(500, 2)), np.array([[2, 0.8], [0.8, 0.5]])
    band = Box.beyond(1, 0, above=True) & Box.beyond(1, 1.5, above=False)
    shapes = band, Ellipsoid(np.ones(2), covariance, 1.2), Ellipsoid(np.zeros(2), np.diag([4.0, 1]), 1)
    gates = GateSet.from_arrays(GateSet(shapes).to_arrays())
    expected = np.column_stack(
        [
            (points[:, 1] >= 0) & (points[:, 1] < 1.5),
            np.einsum("ni,ij,nj->n", points - 1, np.linalg.inv(covariance), points - 1) <= 1.44,
            points**2 @ [0.25, 1] <= 1,
        ]
    )
    np.testing.assert_array_equal(gates.contains(points), expected)
    np.testing.assert_array_equal(
        gates.first_of(points), (expected.argmax(axis=1) + 1) * expected.any(axis=1)
    )
    np.testing.assert_array_equal(gates.sums(points, np.zeros(500, int), 1), [expected.sum(axis=0)])
    assert band.describe(["x", "y"]) == "0 ≤ y < 1.5"


@pytest.mark.parametrize("n_points", [0, 1, 1000])
def test_gates_on_a_few_of_many_columns_hold_what_their_rules_say(rng, n_points):
    points, units = rng.normal(size=(n_points, 12)).astype(np.float32), rng.integers(3, size=n_points)
    gates = GateSet((Box((9, 2), (0, -np.inf), (1, 0.5)), Box((), (), ()), Box.beyond(11, 0, above=False)))
    first = (points[:, 9] >= 0) & (points[:, 9] < 1) & (points[:, 2] < 0.5)
    expected = np.column_stack([first, np.ones(n_points, bool), points[:, 11] < 0])
    np.testing.assert_array_equal(gates.contains(np.asfortranarray(points)), expected)
    np.testing.assert_array_equal(gates.sums(points, units, 3), np.eye(3)[units].T @ expected)


@pytest.mark.parametrize("gate", [Box.beyond(2, 0, above=True), Ellipsoid(np.zeros(3), np.eye(3), 1)])
def test_a_gate_refuses_points_that_lack_its_columns(gate):
    with pytest.raises(InputError, match=r"3 columns or more, not the shape \(5, 2\)"):
        gate.contains(np.zeros((5, 2)))
