"""Exact nearest neighbours by cosine."""

import numpy as np

_SCORES_AT_ONCE = 1 << 26
_GROUP = 64


def nearest(
    queries: np.ndarray, products: np.ndarray, k: int, allowed: np.ndarray | None = None
) -> list[np.ndarray]:
    """For each query, the rows of its k nearest allowed products, in no order."""
    step = max(_SCORES_AT_ONCE // len(products), 1)
    rows = None if allowed is None else np.flatnonzero(allowed)
    return [
        top_rows(scores, k) if rows is None else rows[top_rows(scores[rows], k)]
        for at in range(0, len(queries), step)
        for scores in queries[at : at + step] @ products.T
    ]


def top_rows(scores: np.ndarray, k: int) -> np.ndarray:
    """The rows of the k highest scores, in no order. Of equal scores, the last rows win."""
    if len(scores) <= k:
        return np.arange(len(scores))
    # The k-th best of many groups' maxima is a cheap floor that few scores pass.
    maxima = scores
    if len(scores) >= 4 * k * _GROUP:
        maxima = scores[: len(scores) // _GROUP * _GROUP].reshape(_GROUP, -1).max(axis=0)
    rows = np.flatnonzero(scores >= np.partition(maxima, -k)[-k])
    return rows[np.argsort(scores[rows], kind="stable")[-k:]]
