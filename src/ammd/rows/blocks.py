"""Rows gathered into the units that a test permutes, so that its memory does not follow the rows.

Blocks of equally many rows, drawn at random, are exchangeable whenever the rows are. Permuting them is
therefore exact. The rows of a sample that are left over form one more unit, which keeps its label.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from ammd.data.clouds import Cloud
from ammd.data.pool import uniform_rows
from ammd.data.shuffle import Order, Shuffle
from ammd.errors import InputError
from ammd.parallel import thread_count, thread_map
from ammd.stats.permutation import Relabellings, relabel

_USUAL_UNITS = 512
_FEWEST_UNITS = 128  # shared among the samples; a small one gets its part by making all blocks small
_MOST_UNITS = 2048
_ROWS_PER_PIECE = 16384

# From points, the unit of each, and the number of units, to each family's sums by its name.
AddUp = Callable[[np.ndarray, np.ndarray, int], dict[str, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Blocks:
    """Sample i has counts[i] blocks of `length` rows. Blocks are numbered first, then each sample's rest."""

    rows: np.ndarray  # in each sample
    length: int
    counts: np.ndarray
    shuffles: Sequence[Order]

    @classmethod
    def random(cls, clouds: Sequence[Cloud], rng: np.random.Generator) -> "Blocks":
        rows = np.array([cloud.n_rows for cloud in clouds])
        fewest, most = max(8, _FEWEST_UNITS // len(rows)), max(16, _MOST_UNITS // len(rows))
        length = int(max(1, min(-(-rows.sum() // _USUAL_UNITS), rows.min() // fewest)))
        return cls(rows, length, np.minimum(rows // length, most), [Shuffle.drawn(rng) for _ in clouds])

    @property
    def n_blocks(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def labels(self) -> np.ndarray:
        samples = np.arange(len(self.rows))
        return np.concatenate([np.repeat(samples, self.counts), samples])

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.concatenate([np.full(self.n_blocks, self.length), self.rows - self.counts * self.length])

    @property
    def strata(self) -> np.ndarray:
        """The blocks share one, and each sample's rest is alone in another."""
        return np.maximum(np.arange(len(self.labels)) - self.n_blocks + 1, 0)

    def relabellings(self, n_permutations: int, rng: np.random.Generator) -> Relabellings:
        return relabel(self.labels, self.strata, n_permutations=n_permutations, rng=rng)

    def of_rows(self, sample: int, start: int, stop: int) -> np.ndarray:
        """The unit of each of these rows of a sample."""
        blocks = self.shuffles[sample].ranks(start, stop, self.rows[sample]) // self.length
        return np.where(
            blocks < self.counts[sample], blocks + self.counts[:sample].sum(), self.n_blocks + sample
        )

    def of_all_rows(self) -> np.ndarray:
        return np.concatenate([self.of_rows(sample, 0, size) for sample, size in enumerate(self.rows)])

    def pool(self, clouds: Sequence[Cloud], size: int, rng: np.random.Generator) -> np.ndarray:
        """A uniform draw from the rows of all blocks: what may be fitted to without seeing the labels."""
        return uniform_rows(
            clouds, size, rng, list(zip(self.shuffles, self.counts * self.length, strict=True))
        )

    def sums(self, clouds: Sequence[Cloud], add_up: AddUp) -> dict[str, np.ndarray]:
        """One pass over the rows, which adds up the tables that `add_up` gives for each piece of them."""

        def work(piece: list[tuple[int, int, np.ndarray]]) -> dict[str, np.ndarray]:
            units = [self.of_rows(sample, start, start + len(rows)) for sample, start, rows in piece]
            points = np.concatenate([rows for *_, rows in piece])
            return add_up(points, np.concatenate(units), len(self.labels))

        pieces, totals = pieces_of(clouds), dict[str, np.ndarray]()
        while batch := list(islice(pieces, 2 * thread_count())):
            for tables in thread_map(work, batch):
                for name, total in totals.items():
                    total += tables[name]
                totals = totals or tables
        return totals

    def centred(self, sums: np.ndarray) -> np.ndarray:
        """Sums less what the blocks' mean row would give, over the root of the block length.

        For a block these vary as much as a single row does.
        """
        mean = sums[: self.n_blocks].mean(axis=0) / self.length
        return (sums - self.sizes[:, None] * mean) / np.sqrt(self.length)

    def means(self, sums: np.ndarray) -> np.ndarray:
        """Each sample's mean row."""
        return (self.labels == np.arange(len(self.rows))[:, None]) @ sums / self.rows[:, None]

    def departures(self, means: np.ndarray) -> np.ndarray:
        """Each sample's mean less that of all other rows; of two samples, only the first's."""
        others = (self.rows @ means - self.rows[:, None] * means) / (self.rows.sum() - self.rows)[:, None]
        return (means - others)[: 1 if len(means) == 2 else None]

    @cached_property
    def contrasts(self) -> np.ndarray:
        """(samples - 1, units): orthonormal contrasts between the samples, as weights of `centred` sums."""
        before = np.cumsum(self.rows)
        weights = np.zeros((len(self.rows) - 1, len(self.rows)))
        for last, size in enumerate(self.rows[1:]):
            weights[last, : last + 1], weights[last, last + 1] = 1 / before[last], -1 / size
            weights[last] *= np.sqrt(self.length / (1 / before[last] + 1 / size))
        return weights[:, self.labels]


def check_sizes(clouds: Sequence[Cloud]) -> None:
    for cloud in clouds:
        if cloud.n_rows < 2:
            raise InputError(
                f"{cloud.name} has only {cloud.n_rows} row, and a test needs at least 2 in each sample. "
                "Rows are observations and columns are variables."
            )


def pieces_of(clouds: Sequence[Cloud]) -> Iterator[list[tuple[int, int, np.ndarray]]]:
    # Each piece costs a table of all units, so small samples share one.
    most = max(256, min(_ROWS_PER_PIECE, (1 << 20) // clouds[0].n_columns))
    piece: list[tuple[int, int, np.ndarray]] = []
    room = most
    for sample, cloud in enumerate(clouds):
        start = 0
        for chunk in cloud.chunks():
            while len(chunk):
                rows, chunk = chunk[:room], chunk[room:]
                piece.append((sample, start, rows))
                start, room = start + len(rows), room - len(rows)
                if room == 0:
                    yield piece
                    piece, room = [], most
    if piece:
        yield piece
