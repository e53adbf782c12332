"""The checks that a new index must pass before it is published. Each returns what it objects to."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from amzn_match.errors import UserError
from amzn_match.evaluation import metrics
from amzn_match.evaluation.systems import BM25, HYBRID, Systems
from amzn_match.retrieval.index import Index
from amzn_match.schema import trec_id

Facts = Mapping[str, Any]
"""A manifest's facts. Those of the live index are empty if there is none."""

_MIN_KEPT_PRODUCTS, _MIN_KEPT_PAIRS = 0.7, 0.5
# In a tiny catalogue or log, so few are a large share and yet no sign of a fault.
_FEW_PRODUCTS, _FEW_PAIRS = 2, 10
_MIN_AGREEMENT, _MIN_KEPT_AGREEMENT = 0.15, 0.7
# A fall must be this large, and this many standard errors, so that noise refuses no sound night.
_MIN_KEPT_SCORE, _MIN_KEPT_MADE_UP_SCORE, _STANDARD_ERRORS = 0.9, 0.7, 3
_MIN_QUERIES, _MAX_QUERIES, _MADE_UP_QUERIES = 20, 1000, 200
_MADE_UP_WORDS = 4
_NDCG = metrics.MATCHING.index("nDCG@10")
_log = logging.getLogger(__name__)


class Judged(NamedTuple):
    queries: Sequence[str]
    grades: Sequence[Mapping[str, float]]
    """For each query, by TREC id."""


def enforce(objections: Sequence[str], index_dir: Path, force: bool) -> None:
    listed = "".join(f"\n  {objection}" for objection in objections)
    if objections and not force:
        raise UserError(
            f"Nothing was published, and {index_dir} is as it was:{listed}\n"
            "Correct the input, or pass --force if this is meant."
        )
    if objections:
        _log.warning("Publishing, as --force asks, although:%s", listed)


def check_data(facts: Facts, live: Facts) -> list[str]:
    """Goes by what `preprocess` measured, so it can run before any training."""
    return check_catalog(facts, live) + check_log(facts, live)


def check_log(facts: Facts, live: Facts) -> list[str]:
    objections = []
    pairs, earlier = facts["pairs"]["purchased"], live["pairs"]["purchased"] if live else 0
    if pairs < min(_MIN_KEPT_PAIRS * earlier, earlier - _FEW_PAIRS):
        objections.append(f"The log gives {pairs:,} chosen pairs, where the last gave {earlier:,}.")
    if agreement := facts.get("agreement"):
        usual = (live.get("agreement") or {"mean": 0})["mean"]
        highest = agreement["mean"] + _STANDARD_ERRORS * agreement["error"]
        if agreement["mean"] < _MIN_AGREEMENT or highest < _MIN_KEPT_AGREEMENT * usual:
            before = f"It was {usual:.0%}" if usual else "It is usually over 50%"
            objections.append(
                f"The chosen products have {max(agreement['mean'], 0):.0%} of their queries' "
                f"words, beyond chance. {before}. Are the log's product ids mixed up?"
            )
    return objections


def check_catalog(facts: Facts, live: Facts) -> list[str]:
    count, titled = facts["products"], facts["titled_products"]
    earlier = live.get("titled_products", live["products"]) if live else 0
    least = min(_MIN_KEPT_PRODUCTS * earlier, earlier - _FEW_PRODUCTS)
    if count < least:
        return [f"The catalogue has {count:,} products, where the index has {earlier:,}."]
    if titled < max(count / 2, least):
        return [f"{count - titled:,} of the catalogue's {count:,} products have no title."]
    return []


def is_held_out_later(facts: Facts, live: Facts) -> bool:
    """Whether all held-out events are later than those that the live model trained on."""
    start, live_end = facts.get("trained_until"), live.get("trained_until")
    return start is not None and live_end is not None and live_end <= start


def check_results(
    new: Index, live: Index | None, held_out: Judged | None, is_later: bool
) -> list[str]:
    """Compares hybrid search with BM25 and with the live index, on queries that favour neither.

    Queries made from titles show a broken model or catalogue, with or without a log. Held-out ones
    are fair to the live index if they are all `is_later` than its log, or else new to both.
    """
    trials = [("queries made from titles", _made_up(new, live), _MIN_KEPT_MADE_UP_SCORE, True)]
    if held_out:
        step = len(held_out.queries) // _MAX_QUERIES + 1
        some = Judged(held_out.queries[::step], held_out.grades[::step])
        trials.append(("held-out queries", some, _MIN_KEPT_SCORE, is_later))
    objections: list[str] = []
    for name, judged, least, are_all_fair in trials:
        (ours, bm25), is_new = _scores(new, judged, (HYBRID, BM25))
        objections += _compare(ours, bm25, "BM25", name, least)
        if live:
            (theirs,), is_new_to_live = _scores(live, judged, (HYBRID,))
            fair = (is_new & is_new_to_live) | are_all_fair
            objections += _compare(ours[fair], theirs[fair], "the index in place", name, least)
    return objections


def _made_up(new: Index, live: Index | None) -> Judged:
    """A few words of a title, which should find its product. The titles are the live ones."""
    products, kept = (live or new).products, set(new.products.ids.to_list())
    rng, queries, grades = np.random.default_rng(0), [], []
    rows = rng.permutation(len(products))[:_MADE_UP_QUERIES]
    for product, title in zip(products.ids.take(rows), products.titles.take(rows), strict=True):
        if product in kept and (words := title.split()):
            start = rng.integers(max(len(words) - _MADE_UP_WORDS, 0) + 1)
            queries.append(" ".join(words[start : start + _MADE_UP_WORDS]))
            grades.append({trec_id(product): 1.0})
    return Judged(queries, grades)


def _scores(index: Index, judged: Judged, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """nDCG@10 as systems by queries, and whether each query is new to the index."""
    systems, ids = Systems(index), index.products.ids
    scores = np.zeros((len(names), len(judged.queries)))
    is_new = np.zeros(len(judged.queries), bool)
    for number, match in enumerate(index.match(judged.queries)):
        is_new[number] = not len(match.history.products)
        for row, name in enumerate(names):
            found = list(map(trec_id, ids.take(systems.retrieve(name, match)[:10])))
            scores[row, number] = metrics.matching_metrics(found, judged.grades[number])[_NDCG]
    return scores, is_new


def _compare(
    ours: np.ndarray, theirs: np.ndarray, rival: str, queries: str, least: float
) -> Iterator[str]:
    if len(ours) < _MIN_QUERIES:
        return
    result = (
        f"nDCG@10 is {ours.mean():.3f} on {len(ours):,} {queries}, and {theirs.mean():.3f} for "
        f"{rival}."
    )
    _log.debug("%s", result)
    error = (ours - theirs).std(ddof=1) / len(ours) ** 0.5
    if ours.mean() < min(least * theirs.mean(), theirs.mean() - _STANDARD_ERRORS * error):
        yield result
