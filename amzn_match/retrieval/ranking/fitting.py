"""Fits the ranker's weights."""

from collections.abc import Sequence

import numpy as np
import scipy.optimize

from amzn_match.retrieval.ranking.ranker import FEATURES, Evidence, Ranker

_LOG_COUNT_SPREAD = 0.5
_MIN_PSEUDO_COUNT = 0.1
_TINY = 1e-30


def fit_ranker(queries: Sequence[Evidence], chosen: Sequence[np.ndarray]) -> Ranker:
    """Maximises the likelihood of the `chosen` counts, which nothing else has been fitted on."""
    default = Ranker()
    usable = [(q, counts) for q, counts in zip(queries, chosen, strict=True) if counts.any()]
    if not usable:
        return default
    features, positives, clicks = map(np.hstack, zip(*(q for q, _ in usable), strict=True))
    # A popular query counts for more than a rare one, but not in full proportion.
    targets = np.concatenate([counts / np.sqrt(counts.sum()) for _, counts in usable])
    sizes = np.array([len(counts) for _, counts in usable])
    counts = [
        (np.log(default.pseudo_count), _LOG_COUNT_SPREAD, np.log(_MIN_PSEUDO_COUNT), np.inf),
        (np.log(default.click_weight), _LOG_COUNT_SPREAD, -np.inf, np.inf),
    ]
    prior, spread, lowest, highest = np.array([*FEATURES.values(), *counts]).T
    features = features.astype(np.float64)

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

    shifts = (((limits - prior) / spread).clip(-20, 20) for limits in (lowest, highest))
    bounds = scipy.optimize.Bounds(*shifts)
    result = scipy.optimize.minimize(objective, 0 * prior, jac=True, bounds=bounds, tol=1e-6)
    point = (prior + result.x * spread).clip(lowest, highest)
    weights = dict(zip(FEATURES, point[:-2].tolist(), strict=True))
    return Ranker(weights, *np.exp(point[-2:]).tolist())
