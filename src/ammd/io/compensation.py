"""Spillover matrices: from a keyword or a CSV file to the weights that undo them."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ammd.io import delimited, names
from ammd.io.faults import quoted


class Unmixing(NamedTuple):
    channels: list[int]  # positions in the file, in the matrix's order
    inverse: np.ndarray


@lru_cache(maxsize=64)
def unmixing(spillover: str, channels: tuple[names.Channel, ...]) -> Unmixing | str:
    """What compensates these channels, or the reason that nothing needs to. `spillover` is as FCS writes it."""
    if not spillover.strip("0, "):
        return "there is no spillover matrix"
    count, *fields = (field.strip() for field in spillover.rstrip(", ").split(","))
    size = int(count) if count.isdecimal() and len(count) < 6 else 0
    detectors, numbers = fields[:size], fields[size:]
    if size and len(fields) == size:
        return "the spillover matrix holds names and no numbers"
    if size and len(fields) == size * size and all(map(delimited.is_number, fields)):
        return "the spillover matrix names no channels"

    positions = [_find(detector, channels) for detector in detectors]
    if any(map(names.is_compensated, detectors)) or any(c.compensated for c in channels):
        if any(position is None or channels[position].compensated for position in positions):
            return "the channels are compensated already"
    if missing := [
        detector for detector, position in zip(detectors, positions, strict=True) if position is None
    ]:
        raise ValueError(f"the spillover matrix names {quoted(missing)}, which the file lacks")
    try:
        matrix = np.array(numbers, np.float64).reshape(size, size)
    except ValueError:
        raise ValueError("the spillover matrix is not a count, names and a square of numbers") from None
    if not matrix.any() or np.array_equal(matrix, np.eye(size)):
        return "the spillover matrix shows no spillover"
    if np.allclose(np.diag(matrix), 100):
        matrix /= 100
    if len(set(positions)) < size or not np.isfinite(matrix).all() or np.linalg.cond(matrix) > 1e8:
        raise ValueError("the spillover matrix cannot be inverted")
    return Unmixing([position for position in positions if position is not None], np.linalg.inv(matrix))


def _find(name: str, channels: tuple[names.Channel, ...]) -> int | None:
    for found in (
        [i for i, channel in enumerate(channels) if channel.detector == name],
        [i for i, channel in enumerate(channels) if names.fold(channel.detector) == names.fold(name)],
        [i for i, channel in enumerate(channels) if channel.marker == name],
        [i for i in range(len(channels)) if str(i + 1) == name],  # Beckman Coulter numbers them
    ):
        if len(found) == 1:
            return found[0]
    return None


def read_spillover(path: Path) -> str:
    """A matrix saved by FlowJo, R or pandas, in the form of the FCS keyword. Rows may be labelled."""
    rows = delimited.read_cells(path)
    start = next((i for i, row in enumerate(rows) if sum(map(delimited.is_number, row)) > 1), 0)
    header = [cell.lstrip("# ").split(" :: ")[0] for cell in rows[start - 1] if cell] if start else []
    body = [[cell for cell in row if cell] for row in rows[start:]]
    size = len(body)
    header = header[-size:]
    values = delimited.to_numbers([cell for row in body for cell in row[-size:]], path.name)
    if size < 2 or len(header) != size or len(values) != size * size or None in values:
        raise ValueError(f"{path.name} must hold a square spillover matrix under a header of detector names.")
    matrix, labels = np.reshape(np.array(values), (size, size)), [row[0].split(" :: ")[0] for row in body]
    if sorted(labels) == sorted(header):
        matrix = matrix[[labels.index(name) for name in header]]
    return ",".join([str(size), *header, *map(repr, matrix.ravel().tolist())])
