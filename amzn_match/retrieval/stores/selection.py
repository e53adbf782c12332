"""Sets of products, and the highest of many scores."""

import numpy as np

from amzn_match.kernels import kernel


def union(*parts: np.ndarray) -> np.ndarray:
    """As np.unique of them all, which takes several times as long on so few."""
    products = np.concatenate(parts, dtype=np.int64)
    products.sort()
    return _without_repeats(products)


def is_in(products: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    if not len(ascending):
        return np.zeros(len(products), bool)
    return ascending[ascending[:-1].searchsorted(products)] == products


@kernel
def _without_repeats(ascending: np.ndarray) -> np.ndarray:
    count = 0
    for at in range(len(ascending)):
        ascending[count] = ascending[at]
        count += count == 0 or ascending[count] != ascending[count - 1]
    return ascending[:count]


def top_rows(scores: np.ndarray, k: int) -> np.ndarray:
    """The rows of the k highest scores, in no order. Of equal scores, the last rows win."""
    return top_places(np.arange(len(scores)), scores.astype(np.float32, copy=False), k)


def top_places(rows: np.ndarray, scores: np.ndarray, k: int) -> np.ndarray:
    """The places of the k highest scores, in no order. Of equal scores, the highest rows win."""
    if len(scores) <= k:
        return np.arange(len(scores))
    return _sort_keys(rows, scores.view(np.int32)).argpartition(-k)[-k:]


@kernel
def _sort_keys(rows: np.ndarray, score_bits: np.ndarray) -> np.ndarray:
    """One integer for each (score, row). A float's bits sort as it does, backwards if negative."""
    keys = np.empty(len(rows), np.int64)
    for at in range(len(rows)):
        bits = np.int64(score_bits[at])
        keys[at] = (bits ^ 0x7FFFFFFF if bits < 0 else bits) << 32 | rows[at]
    return keys
