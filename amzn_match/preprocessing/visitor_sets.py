"""Sets of visitors as 64 bits: enough to tell whether several typed a word, but not who."""

import numpy as np

from amzn_match.readers.logs.events import NO_ID

ANONYMOUS = np.uint64(1 << 63)


def visitor_bits(visitors: np.ndarray) -> np.ndarray:
    """Each hashed visitor's set of one. A union of sets is their bitwise or."""
    return np.where(visitors == NO_ID, ANONYMOUS, np.uint64(1) << visitors % np.uint64(63))


def union_by(groups: np.ndarray, sets: np.ndarray, group_count: int) -> np.ndarray:
    unions = np.zeros(group_count, np.uint64)
    np.bitwise_or.at(unions, groups, sets)
    return unions


def known_visitors(sets: np.ndarray) -> np.ndarray:
    """How many visitors each set has at the least, since two may share a bit."""
    return np.bitwise_count(sets & ~ANONYMOUS)
