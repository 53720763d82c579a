"""Rows that are copies of others. They are not independent draws, so a test counts each once."""

from collections.abc import Iterator, Sequence

import numpy as np

from ammd.data.clouds import Cloud

# A value that comes more often than this is a feature of the data, such as a default, and must be tested.
_MOST_COPIES = 10
_FEWEST_PAIRS = 8  # chance puts so many tied pairs all within samples less than once in 250 times


class Without(Cloud):
    """A cloud without some of its rows."""

    def __init__(self, source: Cloud, left_out: np.ndarray) -> None:
        self.source, self.left_out, self.n_rows = source, np.sort(left_out), source.n_rows - len(left_out)
        self.name, self.columns, self.n_columns = source.name, source.columns, source.n_columns
        self.levels, self.may_have_gaps = source.levels, source.may_have_gaps

    def chunks(self) -> Iterator[np.ndarray]:
        start = 0
        for chunk in self.source.chunks():
            first, last = np.searchsorted(self.left_out, [start, start + len(chunk)])
            if last - first < len(chunk):
                yield np.delete(chunk, self.left_out[first:last] - start, axis=0)
            start += len(chunk)

    def take(self, rows: np.ndarray) -> np.ndarray:
        kept_before = self.left_out - np.arange(len(self.left_out))
        return self.source.take(rows + np.searchsorted(kept_before, rows, side="right"))


def row_hashes(rows: np.ndarray) -> np.ndarray:
    """A 64-bit number for each row, equal where the rows are."""
    bits = np.add(rows, 0.0, dtype=np.float64, order="C").view(np.uint64)  # adding 0 turns -0 into 0
    multipliers = np.random.default_rng(0).integers(1 << 64, size=rows.shape[1], dtype=np.uint64)
    bits ^= bits >> np.uint64(31)
    return bits @ (multipliers | np.uint64(1))


def have_copies(samples: Sequence[np.ndarray], sizes: Sequence[int]) -> bool:
    """Whether rows tie far more often within samples than between them, which independent rows never do.

    `samples` are random parts of samples that have `sizes` rows.
    """
    lengths = np.array([len(rows) for rows in samples])
    values = np.unique(np.concatenate([row_hashes(rows) for rows in samples]), return_inverse=True)[1]
    if len(values) - values.max() <= _FEWEST_PAIRS:
        return False
    counts = np.array(
        [np.bincount(own, minlength=values.max() + 1) for own in np.split(values, lengths.cumsum()[:-1])]
    )
    is_rare = (np.maximum(_MOST_COPIES * lengths / sizes, 2) >= counts.T).all(axis=1)
    counts = counts[:, is_rare]
    within = (counts * (counts - 1)).sum() / 2
    between = (np.square(counts.sum(axis=0)).sum() - np.square(counts).sum()) / 2
    share_between = 1 - np.square(lengths / lengths.sum()).sum()  # of all pairs of rows
    expected_between = (within + between) * share_between
    return bool(expected_between >= _FEWEST_PAIRS / 2 and between < expected_between / 5)


def without_copies(cloud: Cloud) -> Cloud:
    """The cloud with only the first of each row that comes a few times."""
    hashes = np.concatenate([row_hashes(chunk) for chunk in cloud.chunks()])
    _, firsts, values, counts = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    is_copy = counts[values] <= _MOST_COPIES
    is_copy[firsts] = False
    return Without(cloud, np.flatnonzero(is_copy)) if is_copy.any() else cloud
