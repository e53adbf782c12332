"""Kinds of query on which systems tend to differ."""

from collections.abc import Callable

from amzn_match.retrieval.ranking.match import Match
from amzn_match.text.hash_table import MISSING

_HEAD_EVENTS = 10


def _past_events(match: Match) -> int:
    return int(match.history.positives.sum() + match.history.clicks.sum())


# Each slice's description, and its test.
SLICES: dict[str, tuple[str, Callable[[Match], bool]]] = {
    "head": (
        f"{_HEAD_EVENTS} or more clicks, carts or purchases in training",
        lambda match: _past_events(match) >= _HEAD_EVENTS,
    ),
    "tail": ("fewer, but some", lambda match: 0 < _past_events(match) < _HEAD_EVENTS),
    "unseen": ("none in training", lambda match: not _past_events(match)),
    "unknown words": (
        "a word that no product has",
        lambda match: any(word.term == MISSING for word in match.query.literal.words),
    ),
    "digits": (
        "a size, model or part number",
        lambda match: any(map(str.isdigit, match.query.text)),
    ),
    "no BM25 result": (
        "no word that any product has, even respelt",
        lambda match: all(match.lexical_terms == MISSING),
    ),
}
