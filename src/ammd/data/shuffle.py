"""A random order of a cloud's rows that needs no memory: a row's rank is computed from its number.

Every draw from a cloud is a prefix of this order. So a smaller draw lies inside a larger one, and a cloud
cut down to m rows behaves in every way like a cloud that only ever had m.
"""

from typing import NamedTuple, Protocol

import numpy as np

from ammd.errors import InputError
from ammd.jit import jit

Seed = np.random.Generator | np.random.RandomState | int | None

_RUN = 1024  # values that are enciphered together


def generator(rng: Seed) -> np.random.Generator:
    """The generator for a user's `rng=`. A RandomState cannot spawn, so it only gives the seed."""
    if isinstance(rng, np.random.RandomState):
        return np.random.default_rng(rng.randint(1 << 31, size=4))
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise InputError(f"rng must be a Generator or a whole number from 0 up, not {rng!r}.") from None


class Order(Protocol):
    """An order of a cloud's rows."""

    def ranks(self, start: int, stop: int, n_rows: int) -> np.ndarray: ...

    def rows(self, ranks: np.ndarray, n_rows: int) -> np.ndarray: ...


class Shuffle(NamedTuple):
    keys: np.ndarray

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> "Shuffle":
        return cls(rng.integers(1 << 63, size=4, dtype=np.uint64))

    def ranks(self, start: int, stop: int, n_rows: int) -> np.ndarray:
        """The ranks of the rows from `start` to `stop`."""
        return _feistel(np.arange(start, stop), n_rows, self.keys)

    def rows(self, ranks: np.ndarray, n_rows: int) -> np.ndarray:
        """The rows that have the given ranks."""
        return _feistel(ranks, n_rows, self.keys[::-1].copy())

    def first(self, size: int, n_rows: int) -> np.ndarray:
        """The rows whose ranks are 0, 1, ..., size - 1."""
        return self.rows(np.arange(min(size, n_rows)), n_rows)


@jit
def _feistel(values: np.ndarray, size: int, keys: np.ndarray) -> np.ndarray:
    """A Feistel cipher, repeated until the value falls below `size`. Reversed keys undo it."""
    one, bits = np.uint64(1), np.uint64(1)
    while one << (bits + bits) < np.uint64(size):
        bits += one
    out, rows, pending = np.empty(len(values), np.int64), np.empty(_RUN, np.intp), np.empty(_RUN, np.uint64)
    for start in range(0, len(values), _RUN):
        count = min(_RUN, len(values) - start)
        for index in range(count):
            rows[index], pending[index] = start + index, values[start + index]
        while count:
            _encipher(pending[:count], bits, keys)
            n_left = 0
            for index in range(count):
                row, value = rows[index], pending[index]
                out[row], rows[n_left], pending[n_left] = value, row, value
                n_left += value >= np.uint64(size)
            count = n_left
    return out


@jit
def _encipher(values: np.ndarray, bits: np.uint64, keys: np.ndarray) -> None:
    """In place, a round at a time, so that the loops vectorise. Each half of a value has so many bits."""
    low = (np.uint64(1) << bits) - np.uint64(1)
    for key in keys:
        for index in range(len(values)):
            left, right = values[index] >> bits, values[index] & low
            mixed = (right + key) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
            values[index] = (right << bits) | (left ^ (mixed >> (np.uint64(64) - bits)))
    for index in range(len(values)):
        values[index] = ((values[index] & low) << bits) | (values[index] >> bits)
