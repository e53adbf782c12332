"""Runs every system on every judged query."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from amzn_match.config import SearchSettings
from amzn_match.evaluation import metrics
from amzn_match.evaluation.live_run import LiveRun
from amzn_match.evaluation.slices import SLICES
from amzn_match.evaluation.systems import BM25, BUILT_IN, HYBRID, LIVE, RULES, Systems
from amzn_match.retrieval.index import Index
from amzn_match.retrieval.ranking.match import Match
from amzn_match.retrieval.results.result_set import ResultSet
from amzn_match.schema import trec_id
from amzn_match.text.hash_table import MISSING

SHOWN_RESULTS = 5
_RANDOM_PER_QUERY, _MIN_RANDOM = 7, 20_000
_NO_SCORES = [np.nan] * len(metrics.MATCHING)


class Case(NamedTuple):
    """One distinct query, which may stand on many judged lines."""

    text: str
    shown: dict[str, list[str]]
    """Each system's first results."""
    ranks: dict[str, dict[str, int]]
    """Where each system's top 100 has the relevant products."""
    relevant: collections.Counter[str]
    """The sum of each relevant product's grades."""
    has_results: bool
    """In hybrid search, after the cut-off."""
    unknown_words: dict[str, str]
    """Those that no product has, and what each was taken for, if anything."""


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Arrays have a row for each judged line. NaN stands for what the live run cannot tell."""

    cases: list[Case]
    groups: np.ndarray
    """Each line's place in `cases`."""
    matching: dict[str, np.ndarray]
    """For each system, lines by metrics.MATCHING."""
    ranking: dict[str, np.ndarray]
    """The same for metrics.RANKING, with NaN unless there are chosen and passed-over products."""
    slices: dict[str, np.ndarray]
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
        def part(members: np.ndarray) -> dict[str, Any]:
            rows = {system: values[members] for system, values in self.matching.items()}
            return {
                "queries": int(members.sum()),
                "distinct_queries": len(np.unique(self.groups[members])),
                "matching": _means(rows, metrics.MATCHING, self.groups[members]),
            }

        return part(np.ones(len(self.groups), bool)) | {
            "ranking_queries": int(np.count_nonzero(~np.isnan(self.ranking[BM25][:, 0]))),
            "ranking": _means(self.ranking, metrics.RANKING, self.groups),
            "slices": {name: part(members) for name, members in self.slices.items()},
        }


def _means(
    by_system: Mapping[str, np.ndarray], names: Sequence[str], groups: np.ndarray
) -> dict[str, Any]:
    """Each system's means, and paired 95% intervals of its lead over BM25 and the live engine."""
    means: dict[str, Any] = collections.defaultdict(dict)
    for system, values in by_system.items():
        for column, name in enumerate(names):
            if not (is_known := ~np.isnan(own := values[:, column])).any():
                continue
            means[system][name] = {"mean": float(own[is_known].mean())}
            for rival in (rival for rival in (BM25, LIVE) if rival in by_system):
                lead = own - by_system[rival][:, column]
                if (paired := ~np.isnan(lead)).any():
                    interval = metrics.mean_interval(lead[paired], groups[paired])._asdict()
                    count = {"distinct_queries": len(np.unique(groups[paired]))}
                    means[system][name][f"over_{rival.lower()}"] = interval | count
    return dict(means)


def compare(
    index: Index,
    queries: Mapping[str, str],
    qrels: Mapping[str, Mapping[str, float]],
    live_run: LiveRun | None = None,
) -> Comparison:
    """Every one of `queries` must be judged. One without results counts as zero."""
    names_of: dict[str, list[str]] = collections.defaultdict(list)
    for name, text in queries.items():
        names_of[text].append(name)
    scorer = _Scorer(index, live_run, max(_RANDOM_PER_QUERY, _MIN_RANDOM // len(queries)))
    ruled = _results_under_rules(index, list(names_of))
    for (text, names), match in zip(names_of.items(), index.match(list(names_of)), strict=True):
        scorer.add(match, {name: qrels[name] for name in names}, ruled.get(text))

    line_of = {name: line for line, name in enumerate(n for own in names_of.values() for n in own)}
    order = [line_of[name] for name in queries]

    def in_order(columns: Mapping[str, list[Any]]) -> dict[str, np.ndarray]:
        return {key: np.array(rows)[order] for key, rows in columns.items()}

    return Comparison(
        cases=scorer.cases,
        groups=np.array(scorer.groups)[order],
        matching=in_order(scorer.matching),
        ranking=in_order(scorer.ranking),
        slices=in_order(scorer.slices),
        cosines={label: np.concatenate(parts) for label, parts in scorer.cosines.items()},
        titles=dict(zip(scorer.ids, index.products.titles.to_list(), strict=True)),
        unknown_products=sum(
            grade >= 1 and product not in scorer.row_of
            for name in queries
            for product, grade in qrels[name].items()
        ),
        ruled_queries=sum(len(names_of[text]) for text in ruled),
    )


def _results_under_rules(index: Index, texts: list[str]) -> dict[str, np.ndarray]:
    """Of the queries for which a rule fires."""
    if not index.rulebook.rules:
        return {}
    searches = index.searches(texts, SearchSettings(k=metrics.DEPTH, cutoff=False))
    named = zip(texts, searches, strict=True)
    return {text: search.page()[0] for text, search in named if search.rule_names}


class _Scorer:
    """Gathers a `Comparison`'s rows, searching once for all lines that have one text."""

    def __init__(self, index: Index, live_run: LiveRun | None, random_count: int) -> None:
        self.ids = np.array(list(map(trec_id, index.products.ids.to_list())), object)
        self.row_of = {product: row for row, product in enumerate(self.ids)}
        self._systems, self._has_rules = Systems(index), bool(index.rulebook.rules)
        self._live, self._random_count = live_run, random_count
        self._rng, self._group_of = np.random.default_rng(0), {}  # type: ignore[var-annotated]
        self.cases: list[Case] = []
        self.groups: list[int] = []
        self.matching: dict[str, list[Any]] = collections.defaultdict(list)
        self.ranking: dict[str, list[Any]] = collections.defaultdict(list)
        self.slices: dict[str, list[Any]] = collections.defaultdict(list)
        self.cosines: dict[str, list[Any]] = collections.defaultdict(list)

    def add(
        self, match: Match, lines: Mapping[str, Mapping[str, float]], ruled: np.ndarray | None
    ) -> None:
        found = {
            system: self.ids[self._systems.retrieve(system, match)].tolist() for system in BUILT_IN
        }
        if self._has_rules:
            found[RULES] = found[HYBRID] if ruled is None else self.ids[ruled].tolist()
        if (group := self._group_of.setdefault(match.query.text, len(self.cases))) == len(
            self.cases
        ):
            self.cases.append(_new_case(match))
        case = self.cases[group]
        for name, grades in lines.items():
            self.groups.append(group)
            for slice_name, (_, includes) in SLICES.items():
                self.slices[slice_name].append(includes(match))
            self._rank_judged(match, grades, found, ruled is not None)
            relevant = {product: grade for product, grade in grades.items() if grade >= 1}
            case.relevant.update(relevant)  # type: ignore[arg-type]
            for system, products in (found | self._live_results(name, found[BM25])).items():
                self.matching[system].append(self._scores(system, products, grades))
                if products is not None:
                    case.shown.setdefault(system, products[:SHOWN_RESULTS])
                    ranks = {
                        p: r for r, p in enumerate(products[: metrics.DEPTH], 1) if p in relevant
                    }
                    case.ranks.setdefault(system, {}).update(ranks)

    def _live_results(self, name: str, of_bm25: list[str]) -> dict[str, Any]:
        """A run cannot list a query without results. It is one if BM25 has none either."""
        if not self._live:
            return {}
        return {LIVE: self._live.rankings.get(name, None if of_bm25 else [])}

    def _scores(
        self, system: str, products: list[str] | None, grades: Mapping[str, float]
    ) -> list[float]:
        if products is None:
            return _NO_SCORES
        depth = self._live.depth if self._live and system == LIVE else metrics.DEPTH
        scores = zip(
            metrics.matching_metrics(products, grades), metrics.MATCHING_DEPTHS, strict=True
        )
        return [score if needed <= depth else np.nan for score, needed in scores]

    def _rank_judged(
        self,
        match: Match,
        grades: Mapping[str, float],
        found: Mapping[str, list[str]],
        is_ruled: bool,
    ) -> None:
        """The live engine is left out, as its run does not order all judged products."""
        judged = np.array([self.row_of[p] for p in grades if p in self.row_of], np.int64)
        chosen = np.array([grades[product] >= 1 for product in self.ids[judged]], bool)
        for system, products in found.items():
            scores = [np.nan] * len(metrics.RANKING)
            if chosen.any() and not chosen.all():
                order = self.ids[
                    self._systems.rank(HYBRID if system == RULES else system, match, judged)
                ]
                first = products if system == RULES and is_ruled else ()
                scores = metrics.ranking_metrics(
                    [p for p in dict.fromkeys([*first, *order]) if p in grades], grades
                )
            self.ranking[system].append(scores)
        random = np.setdiff1d(self._rng.integers(len(self.ids), size=self._random_count), judged)
        classes = {"purchased": judged[chosen], "impressed": judged[~chosen], "random": random}
        for label, rows in classes.items():
            self.cosines[label].append(match.scores("semantic", rows))


def _new_case(match: Match) -> Case:
    query, has_results = match.query, len(ResultSet(match, SearchSettings()).best) > 0
    unknown = {
        w.text: query.corrections.get(w.text, "") for w in query.literal.words if w.term == MISSING
    }
    return Case(query.raw, {}, {}, collections.Counter(), has_results, unknown)
