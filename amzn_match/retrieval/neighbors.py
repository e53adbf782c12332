"""Exact nearest neighbours by cosine."""

import numpy as np

_SCORES_AT_ONCE = 1 << 26
_GROUP = 64


def nearest(queries: np.ndarray, products: np.ndarray, k: int) -> list[np.ndarray]:
    """For each query, the rows of its k nearest products, in no order."""
    step = max(_SCORES_AT_ONCE // len(products), 1)
    return [
        top_rows(scores, k)
        for at in range(0, len(queries), step)
        for scores in queries[at : at + step] @ products.T
    ]


def top_rows(scores: np.ndarray, k: int) -> np.ndarray:
    """The rows of the k highest scores, in no order. Of equal scores, the last rows win."""
    if len(scores) <= k:
        return np.arange(len(scores))
    # The k-th best of many groups' maxima is a cheap floor that few scores pass.
    maxima = scores[: len(scores) // _GROUP * _GROUP].reshape(_GROUP, -1).max(axis=0)
    floor = np.partition(maxima, -k)[-k] if len(maxima) >= k else -np.inf
    rows = np.flatnonzero(scores >= floor)
    return rows[np.argsort(scores[rows], kind="stable")[-k:]]
