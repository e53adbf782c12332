"""What a comparison shows, in words."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from amzn_match.evaluation.systems import BM25, HYBRID, LIVE

MIN_QUERIES = 30
"""So many distinct queries it takes to call a difference."""
_RIVALS = {LIVE: "your live engine", BM25: "a tuned BM25"}


class Verdict(NamedTuple):
    outcome: str
    """better, worse or unclear."""
    headline: str
    detail: str
    rival: str
    metric: str


def outcome_of(lead: Mapping[str, float]) -> str:
    if lead["distinct_queries"] < MIN_QUERIES:
        return "unclear"
    return "better" if lead["low"] > 0 else "worse" if lead["high"] < 0 else "unclear"


def judge(summary: Mapping[str, Any]) -> Verdict:
    """Hybrid search's first page against the live engine's, or else against BM25's."""
    matching = summary["matching"]
    rival = LIVE if LIVE in matching else BM25
    metric = "nDCG@10" if "nDCG@10" in matching[rival] else "MRR@5"
    lead, theirs = (
        matching[HYBRID][metric][f"over_{rival.lower()}"],
        matching[rival][metric]["mean"],
    )
    outcome, count = outcome_of(lead), lead["distinct_queries"]
    scores = f"{metric} is {theirs + lead['mean']:.3f} against {theirs:.3f}"
    scores += f", on {count:,} distinct queries" if count > 1 else ", on one query"
    if count < MIN_QUERIES:
        detail = f"{scores}. It takes {MIN_QUERIES} to say more."
        return Verdict(outcome, "Too few queries for a verdict.", detail, rival, metric)
    headline = f"Hybrid search is {outcome} than {_RIVALS[rival]}."
    if outcome == "unclear":
        headline = f"These queries do not tell hybrid search from {_RIVALS[rival]}."
    interval = "The difference is {mean:+.3f}, with a 95% interval from {low:+.3f} to {high:+.3f}."
    return Verdict(outcome, headline, f"{scores}. {interval.format(**lead)}", rival, metric)
