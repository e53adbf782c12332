"""Runs every system on every judged query."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from amzn_match.config import SearchSettings
from amzn_match.evaluation import metrics
from amzn_match.evaluation.slices import SLICES
from amzn_match.evaluation.systems import BM25, BUILT_IN, HYBRID, LIVE, RULES, Systems
from amzn_match.retrieval.index import Index
from amzn_match.schema import trec_id

SHOWN_RESULTS = 5
_RANDOM_PER_QUERY, _MIN_RANDOM = 7, 20_000


@dataclasses.dataclass(frozen=True)
class Comparison:
    queries: list[str]
    grades: list[Mapping[str, float]]
    matching: dict[str, np.ndarray]
    """For each system, queries by metrics.MATCHING."""
    ranking: dict[str, np.ndarray]
    """The same for metrics.RANKING, over the queries with both chosen and passed-over products."""
    slices: dict[str, np.ndarray]
    shown: dict[str, list[list[str]]]
    """The first results of BM25 and hybrid search, for each query."""
    cosines: dict[str, np.ndarray]
    """The model's scores of purchased, impressed and random pairs."""
    titles: Mapping[str, str]
    unknown_products: int
    """How many relevant judgments name a product that the index lacks."""
    ruled_queries: int
    """For how many a rule fired."""

    @property
    def trained_queries(self) -> int:
        return int(np.count_nonzero(~self.slices["unseen"]))

    def summary(self) -> dict[str, Any]:
        everything = {"queries": len(self.queries)}
        return everything | {
            "matching": _means(self.matching, metrics.MATCHING),
            "ranking_queries": len(self.ranking[BM25]),
            "ranking": _means(self.ranking, metrics.RANKING),
            "slices": {
                name: {
                    "queries": int(members.sum()),
                    "matching": _means(
                        {system: rows[members] for system, rows in self.matching.items()},
                        metrics.MATCHING,
                    ),
                }
                for name, members in self.slices.items()
            },
        }


def _means(by_system: Mapping[str, np.ndarray], names: Sequence[str]) -> dict[str, Any]:
    """Each system's means, with the paired 95% interval of its difference from BM25."""
    return {
        system: {
            name: {
                "mean": float(values[:, column].mean()),
                "over_bm25": metrics.mean_interval((values - by_system[BM25])[:, column])._asdict(),
            }
            for column, name in enumerate(names)
        }
        for system, values in by_system.items()
        if len(values)
    }


def _results_under_rules(index: Index, queries: Mapping[str, str]) -> dict[str, np.ndarray]:
    """Of the queries for which a rule fires."""
    if not index.rulebook.rules:
        return {}
    searches = index.searches(list(queries.values()), SearchSettings(k=metrics.DEPTH, cutoff=False))
    named = zip(queries, searches, strict=True)
    return {name: search.page()[0] for name, search in named if search.rule_names}


def compare(
    index: Index,
    queries: Mapping[str, str],
    qrels: Mapping[str, Mapping[str, float]],
    live_run: Mapping[str, Sequence[str]] | None = None,
) -> Comparison:
    """Every one of `queries` must be judged. One without results counts as zero."""
    ids = np.array(list(map(trec_id, index.products.ids.to_list())), object)
    row_of = {product: row for row, product in enumerate(ids)}
    systems, rng = Systems(index), np.random.default_rng(0)
    random_count = max(_RANDOM_PER_QUERY, _MIN_RANDOM // len(queries))
    matching, ranking, shown, slices, cosines = (collections.defaultdict(list) for _ in range(5))

    ruled = _results_under_rules(index, queries)

    for name, match in zip(queries, index.match(list(queries.values())), strict=True):
        grades = qrels[name]
        judged = np.array([row_of[product] for product in grades if product in row_of], np.int64)
        chosen = np.array([grades[product] >= 1 for product in ids[judged]], bool)
        found = {system: ids[systems.retrieve(system, match)].tolist() for system in BUILT_IN}
        if index.rulebook.rules:
            found[RULES] = ids[ruled[name]].tolist() if name in ruled else found[HYBRID]
        if live_run is not None:
            found[LIVE] = list(live_run.get(name, ()))
        for system, products in found.items():
            matching[system].append(metrics.matching_metrics(products, grades))
            if chosen.any() and not chosen.all():
                order = products
                if system != LIVE:
                    order = ids[systems.rank(HYBRID if system == RULES else system, match, judged)]
                if system == RULES and name in ruled:  # Beyond its results, as hybrid search does.
                    order = list(dict.fromkeys([*products, *order]))
                ranking[system].append(
                    metrics.ranking_metrics([p for p in order if p in grades], grades)
                )
        for system in (BM25, HYBRID):
            shown[system].append(found[system][:SHOWN_RESULTS])
        for slice_name, (_, includes) in SLICES.items():
            slices[slice_name].append(includes(match))
        random = np.setdiff1d(rng.integers(len(ids), size=random_count), judged)
        classes = {"purchased": judged[chosen], "impressed": judged[~chosen], "random": random}
        for label, rows in classes.items():
            cosines[label].append(match.scores("semantic", rows))

    return Comparison(
        queries=list(queries.values()),
        grades=[qrels[name] for name in queries],
        matching={system: np.array(rows) for system, rows in matching.items()},
        ranking={system: np.array(ranking[system]) for system in matching},
        slices={name: np.array(members) for name, members in slices.items()},
        shown=shown,
        cosines={label: np.concatenate(parts) for label, parts in cosines.items()},
        titles=dict(zip(ids, index.products.titles.to_list(), strict=True)),
        ruled_queries=len(ruled),
        unknown_products=sum(
            grade >= 1 and product not in row_of
            for name in queries
            for product, grade in qrels[name].items()
        ),
    )
