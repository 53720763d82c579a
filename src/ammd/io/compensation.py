"""Spillover matrices: from a keyword or a CSV file to the weights that undo them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ammd.data.numbers import is_number
from ammd.errors import InputError
from ammd.io import names
from ammd.io.faults import quoted
from ammd.io.formats import cells
from ammd.io.transform import BLOCK_VALUES

MAX_SPILLOVER_CHANNELS = 1000


class Unmixing(NamedTuple):
    channels: list[int]  # positions in the file, in the matrix's order
    inverse: np.ndarray

    def weights(self, wanted: Sequence[int]) -> tuple[list[int], np.ndarray | None]:
        """The channels to read, `wanted` first, and the matrix from them to the compensated `wanted`."""
        columns = [column for column, channel in enumerate(wanted) if channel in self.channels]
        if not columns:
            return list(wanted), None
        inverse = self.inverse[:, [self.channels.index(wanted[column]) for column in columns]]
        spilling = np.array(self.channels)[inverse.any(axis=1)].tolist()
        inputs = [*wanted, *(channel for channel in spilling if channel not in wanted)]
        weights = np.eye(len(inputs), len(wanted))
        weights[:, columns] = 0
        weights[np.ix_([inputs.index(channel) for channel in spilling], columns)] = inverse[
            inverse.any(axis=1)
        ]
        return inputs, weights


def mixed(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """values @ weights, summed in float64 because bright channels cancel, and stored like `values`."""
    if weights is None:
        return values
    result, step = np.empty((len(values), weights.shape[1]), values.dtype), BLOCK_VALUES // len(weights) + 1
    with np.errstate(all="ignore"):
        for start in range(0, len(values), step):
            result[start : start + step] = values[start : start + step].astype(np.float64) @ weights
    return result


@lru_cache(maxsize=64)
def unmixing(spillover: str, channels: tuple[names.Channel, ...]) -> Unmixing | str:
    """What compensates these channels, or the reason that nothing needs to. `spillover` is as in FCS."""
    if not spillover.strip("0, "):
        return "there is no spillover matrix"
    count, *fields = (field.strip() for field in spillover.rstrip(", ").split(","))
    size = int(count) if count.isdecimal() and len(count) < 6 else 0
    detectors, numbers = fields[:size], fields[size:]
    if size and len(fields) == size:
        return "the spillover matrix holds names and no numbers"
    if size and len(fields) == size * size and all(map(is_number, fields)):
        return "the spillover matrix names no channels"

    if size > MAX_SPILLOVER_CHANNELS:
        raise InputError(
            f"the spillover matrix has {size} channels, and the limit is {MAX_SPILLOVER_CHANNELS}"
        )
    positions = _positions(detectors, channels)
    exported = any(map(names.is_compensated, detectors)) or any(c.compensated for c in channels)
    if exported and any(position is None or channels[position].compensated for position in positions):
        return "the channels are compensated already"
    if missing := [
        detector for detector, position in zip(detectors, positions, strict=True) if position is None
    ]:
        raise InputError(f"the spillover matrix names {quoted(missing)}, which the file lacks")
    if len(numbers) == 2 * size * size:  # written with decimal commas
        numbers = [f"{whole}.{fraction}" for whole, fraction in zip(numbers[::2], numbers[1::2], strict=True)]
    try:
        matrix = np.array(numbers, np.float64).reshape(size, size)
    except ValueError:
        raise InputError("the spillover matrix is not a count, names and a square of numbers") from None
    if not matrix.any() or np.array_equal(matrix, np.eye(size)):
        return "the spillover matrix shows no spillover"
    if np.allclose(np.diag(matrix), 100):
        matrix /= 100
    if len(set(positions)) < size or not np.abs(matrix).max() < 1e8 or np.linalg.svdvals(matrix)[-1] < 1e-8:
        raise InputError("the spillover matrix cannot be inverted")
    return Unmixing([position for position in positions if position is not None], np.linalg.inv(matrix))


def _positions(wanted: Sequence[str], channels: tuple[names.Channel, ...]) -> list[int | None]:
    """By detector, else by marker, else by number, which is how Beckman Coulter lists them."""
    detectors = [channel.detector for channel in channels]
    ways: list[tuple[Callable[[str], str], list[str]]] = [
        (str, detectors),
        (names.fold, list(map(names.fold, detectors))),
        (str, [channel.marker for channel in channels]),
        (str, [str(number) for number in range(1, len(channels) + 1)]),
    ]
    found = (
        (known.index(spell(name)) for spell, known in ways if known.count(spell(name)) == 1)
        for name in wanted
    )
    return [next(matches, None) for matches in found]


def read_spillover(path: Path) -> str:
    """A matrix saved by FlowJo, R or pandas, in the form of the FCS keyword. Rows may be labelled."""
    from ammd.io.formats.tables import TextSource  # Arrow is slow to import

    table = TextSource(path, path.name)
    columns = [
        index for index, channel in enumerate(table.channels) if not channel.detector.startswith("Unnamed: ")
    ]
    if not table.named or not 1 < len(columns) == table.n_events:
        raise InputError(
            f"{path.name} must hold a square matrix of numbers under a header of detector names."
        )
    detectors = [table.channels[index].detector for index in columns]
    matrix = table.stored(slice(0, len(columns)), columns)
    for row, column in np.argwhere(~np.isfinite(matrix)):
        raise InputError(f"{path.name} has no number in {table.place(row)}, column {detectors[column]!r}.")
    keys = list(map(names.fold, detectors))
    for texts in zip(*cells.read_cells(path)[-len(keys) :], strict=False):
        if sorted(labels := [names.fold(text.split(" :: ")[0]) for text in texts]) == sorted(keys):
            matrix = matrix[[labels.index(key) for key in keys]]
            break
    return ",".join([str(len(keys)), *detectors, *map(repr, matrix.ravel().tolist())])
