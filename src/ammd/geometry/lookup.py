"""Finding each cell of a table among the values that are known for its column."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ammd.jit import jit

UNKNOWN = -1
_EMPTY = np.uint64(0xFFFF_FFFF_FFFF_FFFF)  # a NaN that no key is
_GAP = np.uint64(0x7FF8_0000_0000_0000)
_INFINITY = np.uint64(0x7FF0_0000_0000_0000)
_SIZE = np.uint64(0x7FFF_FFFF_FFFF_FFFF)  # all bits but the sign
_MIXER = np.uint64(0x9E37_79B9_7F4A_7C15)
FLOAT32_DROPS = 29  # of a float64's bits


def keys_of(values: np.ndarray, columns: np.ndarray, dropped_bits: int = 0) -> np.ndarray:
    """(columns, n): integers that are equal where the values are, once rounded. All gaps are equal."""
    return _keys(np.asarray(values, np.float64).view(np.uint64), columns, np.uint64(dropped_bits))


@dataclass(frozen=True, eq=False)
class Lookup:
    """A hash table for each column. Searching sorted values would take most of a large test's time."""

    keys: np.ndarray  # (columns, slots)
    places: np.ndarray  # (columns, slots)

    @classmethod
    def of(cls, known: Sequence[np.ndarray]) -> Self:
        """From each column's distinct keys."""
        slots = 1 << (4 * max(map(len, known), default=0)).bit_length()
        keys, places = np.full((len(known), slots), _EMPTY), np.full((len(known), slots), UNKNOWN, np.int32)
        for column, own in enumerate(known):
            _insert(np.ascontiguousarray(own), keys[column], places[column])
        return cls(keys, places)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """(columns, n): the place of each key among its column's known ones, or `UNKNOWN`."""
        return _find(keys, self.keys, self.places)


def most_common_first(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys and their counts. Ties keep the order of the rows, so renaming changes nothing."""
    distinct, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    order = np.lexsort((firsts, -counts))
    return distinct[order], counts[order]


def scatter(keys: np.ndarray, n_buckets: int) -> np.ndarray:
    """A bucket for each key, as if at random."""
    return ((keys * _MIXER) >> np.uint64(40)).astype(np.int32) % n_buckets


@jit
def _keys(bits: np.ndarray, columns: np.ndarray, dropped: np.uint64) -> np.ndarray:
    # On the bits, because compiled code here assumes that no float is NaN.
    keys, half = np.empty((len(columns), len(bits)), np.uint64), (np.uint64(1) << dropped) >> np.uint64(1)
    for index, column in enumerate(columns):
        for row in range(len(bits)):
            key, size = bits[row, column], bits[row, column] & _SIZE
            if size > _INFINITY:
                key = _GAP
            elif size == 0:
                key = size
            keys[index, row] = (key + half) >> dropped << dropped
    return keys


@jit
def _slot(key: np.uint64, table: np.ndarray) -> np.uint64:
    mask = np.uint64(len(table) - 1)
    slot = ((key ^ (key >> np.uint64(29))) * _MIXER >> np.uint64(40)) & mask
    while table[slot] != key and table[slot] != _EMPTY:
        slot = (slot + np.uint64(1)) & mask
    return slot


@jit
def _insert(known: np.ndarray, table: np.ndarray, places: np.ndarray) -> None:
    for place, key in enumerate(known):
        slot = _slot(key, table)
        table[slot], places[slot] = key, place


@jit
def _find(keys: np.ndarray, tables: np.ndarray, places: np.ndarray) -> np.ndarray:
    found = np.empty(keys.shape, np.int32)
    for column in range(len(keys)):
        table, own = tables[column], places[column]
        for row in range(keys.shape[1]):
            found[column, row] = own[_slot(keys[column, row], table)]
    return found
