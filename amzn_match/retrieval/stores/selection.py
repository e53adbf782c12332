"""The highest of many scores."""

import numpy as np

from amzn_match.kernels import kernel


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
