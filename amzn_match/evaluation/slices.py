"""Kinds of query on which systems tend to differ."""

from collections.abc import Callable

from amzn_match.retrieval.match import Match

_HEAD_EVENTS = 10


def _past_events(match: Match) -> int:
    return int(match.history["positive"].sum() + match.history["clicked"].sum())


# Each slice's description, and its test.
SLICES: dict[str, tuple[str, Callable[[Match], bool]]] = {
    "head": (
        f"{_HEAD_EVENTS} or more clicks, carts or purchases in training",
        lambda match: _past_events(match) >= _HEAD_EVENTS,
    ),
    "tail": ("fewer, but some", lambda match: 0 < _past_events(match) < _HEAD_EVENTS),
    "unseen": ("none in training", lambda match: not _past_events(match)),
    "unknown words": ("a word that no product has", lambda match: None in match.terms),
    "digits": ("a size, model or part number", lambda match: any(map(str.isdigit, match.text))),
    "no BM25 result": (
        "no word that any product has",
        lambda match: all(term is None for term in match.terms),
    ),
}
