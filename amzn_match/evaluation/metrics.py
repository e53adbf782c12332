"""One query's metrics, as trec_eval defines them, and intervals for their means."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from amzn_match.online.statistics import rate

DEPTH = 100
MATCHING = ("Recall@100", "MAP", "nDCG@10", "MRR", "MRR@5")
MATCHING_DEPTHS = (DEPTH, DEPTH, 10, DEPTH, 5)
"""How many results each of those reads."""
RANKING = ("NDCG", "MRR")


def matching_metrics(ranking: Sequence[str], grades: Mapping[str, float]) -> list[float]:
    """MATCHING, for the top 100 of the whole catalogue. A grade of 1 or more is relevant."""
    ranks = _relevant_ranks(ranking[:DEPTH], grades)
    relevant = sum(grade >= 1 for grade in grades.values()) or 1
    first = ranks[0] if ranks else math.inf
    return [
        len(ranks) / relevant,
        sum(found / rank for found, rank in enumerate(ranks, 1)) / relevant,
        _ndcg(ranking, grades, 10),
        1 / first,
        1 / first if first <= 5 else 0.0,
    ]


def ranking_metrics(ranking: Sequence[str], grades: Mapping[str, float]) -> list[float]:
    """RANKING, for an order of the query's judged products alone."""
    ranks = _relevant_ranks(ranking, grades)
    return [_ndcg(ranking, grades, None), 1 / ranks[0] if ranks else 0.0]


def _relevant_ranks(ranking: Sequence[str], grades: Mapping[str, float]) -> list[int]:
    return [rank for rank, product in enumerate(ranking, 1) if grades.get(product, 0) >= 1]


def _ndcg(ranking: Sequence[str], grades: Mapping[str, float], depth: int | None) -> float:
    ideal = _discounted_gain(sorted(grades.values(), reverse=True)[:depth])
    return _discounted_gain(grades.get(p, 0) for p in ranking[:depth]) / ideal if ideal else 0.0


def _discounted_gain(gains: Iterable[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1) if gain > 0)


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


def mean_interval(values: np.ndarray, groups: np.ndarray | None = None) -> Interval:
    """The 95% interval. Given each query's difference between two systems, it is paired.

    A group, such as a query's repeats, is one observation. Without groups it is Student's.
    """
    groups = np.arange(len(values)) if groups is None else np.unique(groups, return_inverse=True)[1]
    estimate = rate(np.bincount(groups, values), np.bincount(groups))
    low, high = estimate.interval if math.isfinite(estimate.error) else (-1.0, 1.0)
    return Interval(estimate.value, low, high)
