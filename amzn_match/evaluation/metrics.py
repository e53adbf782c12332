"""One query's metrics, as trec_eval defines them, and intervals for their means."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy.special

DEPTH = 100
MATCHING = ("Recall@100", "MAP", "nDCG@10", "MRR", "MRR@5")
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


def mean_interval(values: np.ndarray) -> Interval:
    """Student's 95% interval. Given each query's difference between two systems, it is paired."""
    mean = float(values.mean())
    if len(values) < 2:
        return Interval(mean, -1.0, 1.0)
    margin = scipy.special.stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / len(values) ** 0.5
    return Interval(mean, mean - float(margin), mean + float(margin))
