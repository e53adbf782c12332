"""Fuses the evidence on a query's candidates into each one's chance of being chosen.

A softmax over a weighted sum of features gives the chance for a query never seen. The query's own
history then outweighs it as events accumulate:

    chance = (positives + click_worth * clicks + text_worth * softmax) / (the sum of the same)
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.special

# Where there is little to fit on, the weights stay near these.
DEFAULT_WEIGHTS = {
    "semantic": 6.0,
    "lexical": 1.0,
    "coverage": 6.0,
    "numbers": 1.0,
    "consensus": 2.0,
    "popularity": 0.2,
}
# How far, in each weight's own units, the data of a few queries may move it.
_WEIGHT_SPREAD = np.array([2.0, 1.0, 2.0, 0.5, 1.0, 0.2])
_LOG_WORTH_SPREAD = 0.5
# Whatever a log says, the words of a query count, and count for more than being a best seller.
_MIN_WEIGHTS, _MAX_WEIGHTS = {"semantic": 1.5, "lexical": 1.0}, {"popularity": 1.0}
_MIN_TEXT_WORTH = 0.1
_TINY = 1e-30


class Evidence(NamedTuple):
    """What is known of each of a query's candidates."""

    features: np.ndarray
    """One column for each of DEFAULT_WEIGHTS."""
    positives: np.ndarray
    clicks: np.ndarray


@dataclasses.dataclass(frozen=True)
class Ranker:
    weights: dict[str, float] = dataclasses.field(default_factory=DEFAULT_WEIGHTS.copy)
    text_worth: float = 1.0
    click_worth: float = 0.1

    def chances(self, evidence: Evidence) -> np.ndarray:
        weights = np.array([self.weights[name] for name in DEFAULT_WEIGHTS])
        from_text = scipy.special.softmax(evidence.features @ weights)
        mass = evidence.positives + self.click_worth * evidence.clicks + self.text_worth * from_text
        return mass / mass.sum()

    @classmethod
    def fit(cls, queries: Sequence[Evidence], chosen: Sequence[np.ndarray]) -> "Ranker":
        """Maximises the likelihood of the `chosen` counts, which nothing else has been fitted on.

        No weight may be negative: more evidence never counts against a product.
        """
        default = cls()
        usable = [(q, counts) for q, counts in zip(queries, chosen, strict=True) if counts.any()]
        if not usable:
            return default
        features, positives, clicks = map(np.concatenate, zip(*(q for q, _ in usable), strict=True))
        # A popular query counts for more than a rare one, but not in full proportion.
        targets = np.concatenate([counts / np.sqrt(counts.sum()) for _, counts in usable])
        sizes = np.array([len(counts) for _, counts in usable])
        prior = np.append(
            list(default.weights.values()), np.log([default.text_worth, default.click_worth])
        )
        spread = np.append(_WEIGHT_SPREAD, [_LOG_WORTH_SPREAD] * 2)

        def per_query(values: np.ndarray, reduce: np.ufunc = np.add) -> np.ndarray:
            return np.repeat(reduce.reduceat(values, np.cumsum(sizes) - sizes), sizes)

        def objective(shift: np.ndarray) -> tuple[float, np.ndarray]:
            point = prior + shift * spread
            text_worth, click_worth = np.exp(point[-2:])
            logits = features @ point[:-2]
            softmax = np.exp(logits - per_query(logits, np.maximum))
            softmax /= per_query(softmax)
            mass = positives + click_worth * clicks + text_worth * softmax + _TINY
            total = per_query(mass)
            by_mass = per_query(targets) / total - targets / mass
            by_text = by_mass * text_worth * softmax
            by_logit = by_text - softmax * per_query(by_text)
            gradient = np.append(
                by_logit @ features, [by_text.sum(), by_mass @ clicks * click_worth]
            )
            loss = shift @ shift / 2 - targets @ np.log(mass / total)
            return loss, gradient * spread + shift

        lowest = [
            *(_MIN_WEIGHTS.get(name, 0) for name in DEFAULT_WEIGHTS),
            np.log(_MIN_TEXT_WORTH),
            -np.inf,
        ]
        highest = [*(_MAX_WEIGHTS.get(name, np.inf) for name in DEFAULT_WEIGHTS), np.inf, np.inf]
        shifts = (((limits - prior) / spread).clip(-20, 20) for limits in (lowest, highest))
        bounds = scipy.optimize.Bounds(*shifts)
        result = scipy.optimize.minimize(objective, 0 * prior, jac=True, bounds=bounds, tol=1e-6)
        point = prior + result.x * spread
        weights = dict(zip(DEFAULT_WEIGHTS, point[:-2].clip(0).tolist(), strict=True))
        return cls(weights, *np.exp(point[-2:]).tolist())
