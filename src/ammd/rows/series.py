"""Time series: stretches of consecutive rows as the units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ammd.data.clouds import Cloud, shared_columns
from ammd.errors import InputError
from ammd.rows.blocks import AddUp, Blocks
from ammd.rows.memory import Memory, measure_memory, neighbour_correlation
from ammd.words import counted

_USUAL_SPAN, _LEAST_SPAN = 10, 5  # block lengths, in memories
_ENOUGH_BLOCKS, _FEWEST_BLOCKS, _FEWEST_EACH = 40, 10, 3
_USUAL_BLOCKS, _MOST_BLOCKS = 512, 2048  # in all, and in one series
_MOST_CORRELATION = 0.25  # beyond this, blocks further apart are correlated too


class _InOrder:
    """The shuffle that moves nothing."""

    def ranks(self, start: int, stop: int, n_rows: int) -> np.ndarray:
        return np.arange(start, stop)

    def rows(self, ranks: np.ndarray, n_rows: int) -> np.ndarray:
        return ranks


@dataclass(frozen=True, eq=False)
class Stretches(Blocks):
    """Blocks of consecutive rows. They are nearly exchangeable if they are long beside the memory.

    Rows after a series' last block are left out: they may be a part of a cycle, which would drown the rest.
    """

    memory: float  # in rows
    left_over: int

    @classmethod
    def chosen(
        cls, clouds: Sequence[Cloud], length: int | None, period: int, overlap: int, rng: np.random.Generator
    ) -> "Stretches":
        """Blocks of whole periods. `overlap` is how far back a row's delayed copies reach."""
        rows, least = np.array([cloud.n_rows for cloud in clouds]), length or period
        if rows.min() < 2 * least:
            raise InputError(_too_short(clouds, Memory(0, None), least, period))
        if length and rows.min() // length > _MOST_BLOCKS:
            raise InputError(
                f"Each series would have over {_MOST_BLOCKS:,} blocks of {counted(length, 'row')}. "
                "Make them longer."
            )
        memory = measure_memory(clouds, period, rng)
        memory = memory._replace(steps=memory.steps + overlap / 2)
        length = length or _block_length(clouds, rows, memory, period)
        counts = np.minimum(rows // length, _MOST_BLOCKS)
        left_over = int((rows - counts * length).sum())
        return cls(counts * length, length, counts, [_InOrder()] * len(rows), memory.steps, left_over)

    def sums(self, clouds: Sequence[Cloud], add_up: AddUp) -> dict[str, np.ndarray]:
        """Each block is moved away from its neighbours, just so far that they are no longer correlated.

        Relabelling parts neighbours, so any correlation between them would make the null distribution too
        narrow. Each series' total, and so the observed difference, stays as it is.
        """
        correlation = neighbour_correlation(self.length / self.memory) if self.memory else 0.0
        push = min(float(correlation), _MOST_CORRELATION) / 2
        tables = super().sums(clouds, add_up)
        for table in tables.values():
            table[self.n_blocks :] = 0
            for blocks in np.split(table[: self.n_blocks], np.cumsum(self.counts)[:-1]):
                moves = push * np.diff(blocks, axis=0)
                blocks[1:] += moves
                blocks[:-1] -= moves
        return tables

    def notes(self) -> tuple[str, ...]:
        memory = f"about {counted(round(self.memory), 'row')}" if self.memory >= 1 else "under 1 row"
        rest = f", with {self.left_over:,} left over" if self.left_over else ""
        note = (
            f"The rows were taken as time series, in {self.n_blocks:,} blocks of "
            f"{counted(self.length, 'row')}{rest}; their memory is {memory}. "
            "The p-value is approximate, and assumes that each series is stationary."
        )
        if self.length >= _LEAST_SPAN * self.memory:
            return (note,)
        return note, f"Blocks shorter than {_LEAST_SPAN} times the memory can make the p-value too small."


def _block_length(clouds: Sequence[Cloud], rows: np.ndarray, memory: Memory, period: int) -> int:
    least = max(1, int(np.ceil(_LEAST_SPAN * memory.steps / period))) * period
    if rows.min() < _FEWEST_EACH * least or (rows // least).sum() < _FEWEST_BLOCKS:
        raise InputError(_too_short(clouds, memory, least, period))
    # Longer blocks need less correction, and more blocks give more power.
    wanted = min(_USUAL_SPAN * memory.steps, rows.sum() / _ENOUGH_BLOCKS)
    wanted = min(max(wanted, rows.sum() / _USUAL_BLOCKS), rows.min() / _FEWEST_EACH)
    wanted = max(wanted, least)
    cycles = rows.min() // period
    # Lengthened so that few rows of the shortest series are left over.
    return int(cycles // max(1, cycles // max(1, wanted // period)) * period)


def _too_short(clouds: Sequence[Cloud], memory: Memory, least: int, period: int) -> str:
    shortest = min(clouds, key=lambda cloud: cloud.n_rows)
    needed = least * max(_FEWEST_EACH, -(-_FEWEST_BLOCKS // len(clouds)))
    want = f"It has {counted(shortest.n_rows, 'row')}, and each series would need {needed:,} or more."
    if least == period or not memory.steps:
        return f"{shortest.name} is too short to be cut into blocks of {counted(least, 'row')}. {want}"
    columns = shared_columns(clouds) or range(shortest.n_columns)
    where = "" if memory.column is None else f" in column {columns[memory.column]!r}"
    return (
        f"{shortest.name} is too short for the series' memory, which is about "
        f"{counted(max(1, round(memory.steps)), 'row')}{where}. {want} "
        "A trend counts as memory: leave out clocks and counters, or test the changes from row to row."
        + (" If there is a cycle, such as a day, give its period." if period == 1 else "")
    )
