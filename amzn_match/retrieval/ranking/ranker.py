"""Fuses the evidence on a query's candidates into each one's probability of being chosen.

A softmax over a weighted sum of features gives the probability for a query never seen. The query's
own history then outweighs it as events accumulate:

    probability = (positives + click_weight * clicks + pseudo_count * softmax) / (the sum of that)
"""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np


class Prior(NamedTuple):
    """What a weight is without a log, how far a few queries may move it, and its limits."""

    weight: float
    spread: float
    lowest: float = 0.0
    highest: float = math.inf


# docs/search.md says what each one is. Whatever a log says, the words of a query and their order
# count, and count for more than being a best seller. Kernels fill neighbouring rows, so the order
# matters.
FEATURES = {
    "semantic": Prior(3.0, 2.0, lowest=1.5),
    "teacher": Prior(1.2, 1.0),
    "consensus": Prior(0.7, 1.0),
    "teacher_consensus": Prior(4.0, 2.0),
    "lexical": Prior(2.2, 1.0, lowest=0.5),
    "brand": Prior(0.1, 0.3),
    "category": Prior(1.0, 0.5),
    "tags": Prior(0.6, 0.3),
    "description": Prior(0.0, 0.3),
    "coverage": Prior(0.5, 2.0, lowest=-2.0),
    "weighted_coverage": Prior(5.0, 2.0, lowest=2.5),
    "title_coverage": Prior(1.5, 2.0),
    "noun_coverage": Prior(1.0, 1.0),
    "needed": Prior(0.3, 0.3),
    "unasked": Prior(0.3, 0.2),
    "title_share": Prior(-0.7, 1.5, lowest=-4.0),
    "exact_title": Prior(0.7, 0.5),
    "brevity": Prior(1.0, 0.7),
    "phrase": Prior(0.4, 0.3, lowest=0.1),
    "order": Prior(1.0, 0.5, lowest=0.2),
    "first_word": Prior(0.1, 0.3),
    "head": Prior(1.2, 1.0),
    "modifier": Prior(1.5, 1.0),
    "accessory": Prior(4.0, 2.0),
    "numbers": Prior(1.0, 0.5),
    "without": Prior(3.0, 0.5, lowest=2.0),
    "wording": Prior(1.7, 0.5, lowest=0.5),
    "popularity": Prior(0.2, 0.2, highest=1.0),
    "catalog_popularity": Prior(1.0, 1.0, highest=4.0),
}
ROW = {name: row for row, name in enumerate(FEATURES)}
DEFAULT_WEIGHTS = {name: prior.weight for name, prior in FEATURES.items()}
# A popular query also leads to whatever the shop is promoting. So much of its history is added to
# the products that are titled exactly as it is, which keeps them above those.
_EXACT_TITLE_SHARE = 0.05


class Evidence(NamedTuple):
    """What is known of each of a query's candidates."""

    features: np.ndarray
    """[FEATURES, candidates]."""
    positives: np.ndarray
    clicks: np.ndarray


@dataclasses.dataclass(frozen=True)
class Ranker:
    weights: dict[str, float] = dataclasses.field(default_factory=DEFAULT_WEIGHTS.copy)
    """A ranker of format 2 has only some of the features."""
    pseudo_count: float = 1.0
    """How many positive events the features count for."""
    click_weight: float = 0.1

    @functools.cached_property
    def _vector(self) -> np.ndarray:
        # Rewrites and `without` change the query itself, so every ranker needs their features.
        needed = {name: DEFAULT_WEIGHTS[name] for name in ("wording", "without")}
        return np.array([(needed | self.weights).get(name, 0.0) for name in FEATURES], np.float32)

    def logits(self, features: np.ndarray) -> np.ndarray:
        return self._vector @ features

    def probabilities(self, evidence: Evidence) -> np.ndarray:
        if not len(logits := self.logits(evidence.features)):
            return logits
        odds = np.exp(logits - logits.max(), dtype=np.float64)
        history = evidence.positives + self.click_weight * evidence.clicks
        if not (events := history.sum()):
            return odds / odds.sum()
        mass = history + odds * (self.pseudo_count / odds.sum())
        if (
            self.weights.get("exact_title")
            and (is_exact := evidence.features[ROW["exact_title"]]).any()
        ):
            mass += is_exact * (_EXACT_TITLE_SHARE * events / is_exact.sum())
        return mass / mass.sum()
