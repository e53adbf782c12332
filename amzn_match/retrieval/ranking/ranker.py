"""Fuses the evidence on a query's candidates into each one's probability of being chosen.

A softmax over a weighted sum of features gives the probability for a query never seen. The query's
own history then outweighs it as events accumulate:

    probability = (positives + click_weight * clicks + pseudo_count * softmax) / (the sum of that)
"""

import dataclasses
from typing import NamedTuple

import numpy as np

# Where there is little to fit on, the weights stay near these.
DEFAULT_WEIGHTS = {
    "semantic": 6.0,
    "lexical": 1.0,
    "coverage": 6.0,
    "numbers": 1.0,
    "consensus": 2.0,
    "popularity": 0.2,
}


class Evidence(NamedTuple):
    """What is known of each of a query's candidates."""

    features: np.ndarray
    """[features, candidates], in the order of DEFAULT_WEIGHTS."""
    positives: np.ndarray
    clicks: np.ndarray


@dataclasses.dataclass(frozen=True)
class Ranker:
    weights: dict[str, float] = dataclasses.field(default_factory=DEFAULT_WEIGHTS.copy)
    pseudo_count: float = 1.0
    """How many positive events the features count for."""
    click_weight: float = 0.1

    def probabilities(self, evidence: Evidence) -> np.ndarray:
        logits = np.array([self.weights[name] for name in DEFAULT_WEIGHTS]) @ evidence.features
        if not len(logits):
            return logits
        odds = np.exp(logits - logits.max())
        mass = odds * (self.pseudo_count / odds.sum())
        mass += evidence.positives + self.click_weight * evidence.clicks
        return mass / mass.sum()
