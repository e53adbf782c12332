"""SQL's DISTINCT ON, IN and ASOF JOIN, for columns of 64-bit numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NOT_FOUND = -1
_HASH_BITS, _GOLDEN_RATIO = 20, np.uint64(0x9E3779B97F4A7C15)


def numbered(keys: np.ndarray) -> tuple[np.ndarray, int]:
    """Each row's group as a number from 0, and how many groups there are."""
    encoded = pa.array(keys).dictionary_encode()
    return encoded.indices.to_numpy().astype(np.int64), len(encoded.dictionary)


def is_in(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """np.isin for few `wanted` among many. A table of hashes rules most keys out at once."""
    has_hash = np.zeros(1 << _HASH_BITS, bool)
    has_hash[_hashed(wanted)] = True
    found = has_hash[_hashed(keys)]
    found[found] = pc.is_in(keys[found], pa.array(wanted)).to_numpy(zero_copy_only=False)
    return found


def _hashed(keys: np.ndarray) -> np.ndarray:
    return (keys.view(np.uint64) * _GOLDEN_RATIO >> np.uint64(64 - _HASH_BITS)).view(np.int64)


def starts_a_run(*columns: np.ndarray) -> np.ndarray:
    """Whether each row differs from the one before."""
    differs = np.zeros(len(columns[0]), bool)
    differs[:1] = True
    for column in columns:
        differs[1:] |= column[1:] != column[:-1]
    return differs


def is_repeated(keys: np.ndarray) -> np.ndarray:
    in_order = np.sort(keys)
    return is_in(keys, in_order[~starts_a_run(in_order)])


def is_first(keys: np.ndarray, *order_by: np.ndarray) -> np.ndarray:
    """Whether each row comes first of those with its key."""
    rivals = np.flatnonzero(is_repeated(keys))
    rivals = rivals[np.lexsort([column[rivals] for column in (*reversed(order_by), keys)])]
    firsts = np.ones(len(keys), bool)
    firsts[rivals] = starts_a_run(keys[rivals])
    return firsts


class Timeline:
    """Rows by group and time. Of those that share both, the last by `ties` counts."""

    def __init__(self, groups: np.ndarray, times: np.ndarray, *ties: np.ndarray) -> None:
        """`groups` are numbers from 0, as `numbered` gives them."""
        rows = np.lexsort((*reversed(ties), times, groups))
        self._times = np.sort(times[rows])
        self._moments = self._moment(groups[rows], times[rows])
        self._rows, self._groups = np.append(NOT_FOUND, rows), np.append(NOT_FOUND, groups[rows])

    def latest(self, groups: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Each group's last row up to each time, or NOT_FOUND."""
        places = np.searchsorted(self._moments, self._moment(groups, times), side="right")
        return np.where(self._groups[places] == groups, self._rows[places], NOT_FOUND)

    def _moment(self, groups: np.ndarray, times: np.ndarray) -> np.ndarray:
        return groups * (len(self._times) + 1) + np.searchsorted(self._times, times, side="right")
