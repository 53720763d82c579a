"""Spillover matrices: from a keyword or a CSV file to the weights that undo them."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ammd.data.numbers import is_number
from ammd.errors import InputError
from ammd.io import names
from ammd.io.faults import quoted
from ammd.io.formats import cells
from ammd.io.source import Source

MAX_SPILLOVER_CHANNELS = 1000
MODES = ("file", "mixed", "none")  # or else a matrix
ALREADY = "the channels are compensated already"
_NO_SPILLOVER = 1e-5  # SpectroFlo writes 1e-6 into one cell of an identity matrix


class Spillover(NamedTuple):
    channels: list[int]  # positions in the file, in the matrix's order
    matrix: np.ndarray  # stored = true @ matrix
    inverse: np.ndarray
    corrected: frozenset[int]  # the channels into which others spill

    def sources(self, wanted: Sequence[int]) -> list[int]:
        """The channels that are needed to compensate the wanted ones."""
        needed = self.inverse[:, np.isin(self.channels, wanted)].any(axis=1)
        return np.array(self.channels)[needed].tolist()

    def undoing(self, inputs: Sequence[int]) -> np.ndarray:
        """The matrix that compensates rows of these channels. It is right for those whose sources it has."""
        own = [place for place, channel in enumerate(self.channels) if channel in inputs]
        places = [inputs.index(self.channels[place]) for place in own]
        weights = np.eye(len(inputs))
        weights[np.ix_(places, places)] = self.inverse[np.ix_(own, own)]
        return weights

    @property
    def summary(self) -> str:
        """A short name that equal matrices share."""
        return f"matrix {zlib.crc32(self.matrix.tobytes()):08x}"


def choose(source: Source, choice: str) -> tuple[Spillover | None, str]:
    """What compensates a source, or else the reason that nothing does."""
    if choice == "none":
        return None, "it was turned off"
    try:
        found = _spillover(source.spillover if choice in MODES else choice, source.channels)
    except InputError as error:
        raise InputError(
            f"{source.name} cannot be compensated: {error}. Give --compensation a matrix file, or 'none'."
        ) from None
    return (None, found) if isinstance(found, str) else (found, "")


def parse(text: str) -> tuple[list[str], np.ndarray | None]:
    """The detectors and numbers of a `$SPILLOVER` keyword. Some instruments write only one or the other."""
    count, *fields = (field.strip() for field in text.rstrip(", ").split(","))
    size = int(count) if count.isdecimal() and len(count) < 6 else 0
    detectors, numbers = fields[:size], fields[size:]
    if size > MAX_SPILLOVER_CHANNELS:
        raise InputError(
            f"the spillover matrix has {size} channels, and the limit is {MAX_SPILLOVER_CHANNELS}"
        )
    if len(fields) == size or (len(fields) == size * size and all(map(is_number, fields))):
        return detectors, None
    if len(numbers) == 2 * size * size:  # written with decimal commas
        numbers = [f"{whole}.{fraction}" for whole, fraction in zip(numbers[::2], numbers[1::2], strict=True)]
    try:
        matrix = np.array(numbers, np.float64).reshape(size, size)
    except ValueError:
        raise InputError("the spillover matrix is not a count, names and a square of numbers") from None
    return detectors, matrix / 100 if np.allclose(np.diag(matrix), 100) else matrix


def keyword(detectors: Sequence[str], matrix: np.ndarray) -> str:
    return ",".join([str(len(detectors)), *detectors, *map(repr, matrix.ravel().tolist())])


@lru_cache(maxsize=64)
def _spillover(text: str, channels: tuple[names.Channel, ...]) -> Spillover | str:
    exported = any(channel.compensated for channel in channels)
    if not text.strip("0, "):
        return ALREADY if exported else "there is no spillover matrix"
    detectors, matrix = parse(text)
    positions = _positions(detectors, channels)
    exported = exported or any(map(names.is_compensated, detectors))
    if exported and any(position is None or channels[position].compensated for position in positions):
        return ALREADY
    if matrix is None:
        return "the spillover matrix lacks its names or its numbers"
    if not matrix.any() or np.allclose(matrix, np.eye(len(matrix)), rtol=0, atol=_NO_SPILLOVER):
        return "the spillover matrix shows no spillover"
    if missing := [name for name, position in zip(detectors, positions, strict=True) if position is None]:
        raise InputError(f"the spillover matrix names {quoted(missing)}, which the file lacks")
    repeats = len(set(positions)) < len(positions)
    if repeats or not np.abs(matrix).max() < 1e8 or np.linalg.svdvals(matrix)[-1] < 1e-8:
        raise InputError("the spillover matrix cannot be inverted")
    found = [at for at in positions if at is not None]
    return Spillover(
        found, matrix, np.linalg.inv(matrix), frozenset(compress(found, (matrix != 0).sum(axis=0) > 1))
    )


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
    return keyword(detectors, matrix)
