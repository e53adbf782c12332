"""Fits the ranker's weights."""

from collections.abc import Sequence

import numpy as np
import scipy.optimize

from amzn_match.retrieval.ranking.ranker import DEFAULT_WEIGHTS, Evidence, Ranker

# How far, in each weight's own units, the data of a few queries may move it.
_WEIGHT_SPREAD = np.array([2.0, 1.0, 2.0, 0.5, 1.0, 0.2])
_LOG_COUNT_SPREAD = 0.5
# Whatever a log says, the words of a query count, and count for more than being a best seller.
_MIN_WEIGHTS, _MAX_WEIGHTS = {"semantic": 1.5, "lexical": 1.0}, {"popularity": 1.0}
_MIN_PSEUDO_COUNT = 0.1
_TINY = 1e-30


def fit_ranker(queries: Sequence[Evidence], chosen: Sequence[np.ndarray]) -> Ranker:
    """Maximises the likelihood of the `chosen` counts, which nothing else has been fitted on.

    No weight may be negative: more evidence never counts against a product.
    """
    default = Ranker()
    usable = [(q, counts) for q, counts in zip(queries, chosen, strict=True) if counts.any()]
    if not usable:
        return default
    features, positives, clicks = map(np.hstack, zip(*(q for q, _ in usable), strict=True))
    # A popular query counts for more than a rare one, but not in full proportion.
    targets = np.concatenate([counts / np.sqrt(counts.sum()) for _, counts in usable])
    sizes = np.array([len(counts) for _, counts in usable])
    prior = np.append(
        list(default.weights.values()), np.log([default.pseudo_count, default.click_weight])
    )
    spread = np.append(_WEIGHT_SPREAD, [_LOG_COUNT_SPREAD] * 2)

    def per_query(values: np.ndarray, reduce: np.ufunc = np.add) -> np.ndarray:
        return np.repeat(reduce.reduceat(values, np.cumsum(sizes) - sizes), sizes)

    def objective(shift: np.ndarray) -> tuple[float, np.ndarray]:
        point = prior + shift * spread
        pseudo_count, click_weight = np.exp(point[-2:])
        logits = point[:-2] @ features
        softmax = np.exp(logits - per_query(logits, np.maximum))
        softmax /= per_query(softmax)
        mass = positives + click_weight * clicks + pseudo_count * softmax + _TINY
        total = per_query(mass)
        by_mass = per_query(targets) / total - targets / mass
        by_text = by_mass * pseudo_count * softmax
        by_logit = by_text - softmax * per_query(by_text)
        gradient = np.append(features @ by_logit, [by_text.sum(), by_mass @ clicks * click_weight])
        loss = shift @ shift / 2 - targets @ np.log(mass / total)
        return loss, gradient * spread + shift

    lowest = [
        *(_MIN_WEIGHTS.get(name, 0) for name in DEFAULT_WEIGHTS),
        np.log(_MIN_PSEUDO_COUNT),
        -np.inf,
    ]
    highest = [*(_MAX_WEIGHTS.get(name, np.inf) for name in DEFAULT_WEIGHTS), np.inf, np.inf]
    shifts = (((limits - prior) / spread).clip(-20, 20) for limits in (lowest, highest))
    bounds = scipy.optimize.Bounds(*shifts)
    result = scipy.optimize.minimize(objective, 0 * prior, jac=True, bounds=bounds, tol=1e-6)
    point = prior + result.x * spread
    weights = dict(zip(DEFAULT_WEIGHTS, point[:-2].clip(0).tolist(), strict=True))
    return Ranker(weights, *np.exp(point[-2:]).tolist())
