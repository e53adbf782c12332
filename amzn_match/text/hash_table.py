"""A table from 64-bit keys to rows, which needs no loading and is quick in kernels."""

import dataclasses

import numpy as np

from amzn_match.artifacts.arrays import Arrays
from amzn_match.kernels import kernel

MISSING = -1


@dataclasses.dataclass(frozen=True)
class HashTable(Arrays):
    """Open addressing, at most half full."""

    keys: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray) -> HashTable:
        """Maps each key to its place in `keys`."""
        return cls(*_fill(keys.astype(np.uint64), 2 << len(keys).bit_length()))

    def find(self, key: int) -> int:
        return find_row(self.keys, self.rows, np.uint64(key))


@kernel
def find_row(keys: np.ndarray, rows: np.ndarray, key: np.uint64) -> int:
    return rows[_slot(keys, rows, key)]


@kernel
def _slot(keys: np.ndarray, rows: np.ndarray, key: np.uint64) -> int:
    """The slot that holds the key, or the free one that it would take."""
    slot = np.int64(key * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(33)) & (len(keys) - 1)
    while rows[slot] != MISSING and keys[slot] != key:
        slot = (slot + 1) & (len(keys) - 1)
    return slot  # type: ignore[return-value]


@kernel
def _fill(given: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    keys, rows = np.zeros(size, np.uint64), np.full(size, MISSING, np.int32)
    for row in range(len(given)):
        slot = _slot(keys, rows, given[row])
        keys[slot], rows[slot] = given[row], row
    return keys, rows
