"""Scores any model with the product's metrics, given its score for every query and product."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from amzn_match.evaluation import metrics
from amzn_match.readers.judgments.trec import read_qrels, read_queries
from amzn_match.retrieval.build.catalog import completed
from amzn_match.retrieval.build.words.phrases import find_roles, split_catalog
from amzn_match.retrieval.build.words.word_stores import build_lexical
from amzn_match.retrieval.stores.selection import top_rows
from amzn_match.schema import Tower, trec_id
from amzn_match.text.columns import normalize_column
from amzn_match.text.normalizer import Normalizer
from amzn_match.text.rules import RULES
from amzn_match.training.distribute.trainer import Trainer

RANKING = tuple(f"Ranking {name}" for name in metrics.RANKING)


@dataclasses.dataclass(frozen=True)
class Task:
    """Judged queries against products. Both texts are normalised."""

    names: list[str]
    queries: pa.Array
    grades: list[Mapping[str, float]]
    ids: np.ndarray
    products: pa.Array

    @classmethod
    def load(cls, catalog: pa.Table, queries_file: Path, qrels_file: Path) -> Task:
        queries, qrels = read_queries(str(queries_file)), read_qrels(str(qrels_file))
        return cls(
            list(queries),
            normalize_column(pa.array(queries.values())),
            [qrels[name] for name in queries],
            np.array(list(map(trec_id, catalog["product_id"].to_pylist()))),
            catalog["words"].combine_chunks(),
        )

    def reduced(self, queries: int, products: int) -> Task:
        """Random queries, against their judged products and random ones up to `products`."""
        rng = np.random.default_rng(0)
        chosen = rng.permutation(len(self.names))[:queries]
        grades = [self.grades[query] for query in chosen]
        judged = np.isin(self.ids, list(set().union(*grades)))
        rows = np.sort(np.argsort(rng.random(len(judged)) - judged)[: max(products, judged.sum())])
        names = [self.names[query] for query in chosen]
        return Task(
            names, self.queries.take(chosen), grades, self.ids[rows], self.products.take(rows)
        )

    def bm25(self) -> Iterable[np.ndarray]:
        """The paper's lexical baseline, on whole texts. A product without any word is left out."""
        normalizer, size = Normalizer(RULES), len(self.products)
        catalog = completed(pa.table({"title": self.products, "text": self.products}))
        split = split_catalog(catalog, normalizer)
        index, _ = build_lexical(split, find_roles(split, "english"), size, "english")
        for words in normalizer.with_pairs(normalizer.split(self.queries.to_pylist())).by_text():
            scores = index.scores(index.terms(words, "english"), np.arange(size))
            yield np.where(scores > 0, scores, -np.inf)

    def cosines(self, encoder: Trainer) -> Iterable[np.ndarray]:
        products = encoder.embed(self.products, Tower.PRODUCT)
        queries = encoder.embed(self.queries, Tower.QUERY)
        for start in range(0, len(queries), 256):
            yield from queries[start : start + 256] @ products.T

    def score(self, scores: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
        """Each query's metrics, NaN where one does not apply, and the three classes' scores."""
        row_of = {product: row for row, product in enumerate(self.ids)}
        rng = np.random.default_rng(0)
        values, classes = [], []
        for grades, row in zip(self.grades, scores, strict=True):
            best = top_rows(row, metrics.DEPTH)
            judged = np.array([row_of[product] for product in grades if product in row_of], int)
            chosen = np.array([grades[product] >= 1 for product in self.ids[judged]], bool)
            ranking = metrics.ranking_metrics(self._ordered(judged, row), grades)
            values.append(
                metrics.matching_metrics(self._ordered(best[row[best] > -np.inf], row), grades)
                + (ranking if not chosen.all() else [np.nan] * len(ranking))
            )
            classes.append((row[judged[chosen]], row[judged[~chosen]], rng.choice(row, 7)))
        by_class = map(np.concatenate, zip(*classes, strict=True))
        return dict(zip((*metrics.MATCHING, *RANKING), np.array(values).T, strict=True)) | dict(
            zip(("purchased", "impressed", "random"), by_class, strict=True)
        )

    def _ordered(self, rows: np.ndarray, scores: np.ndarray) -> list[str]:
        return list(self.ids[rows[np.lexsort((self.ids[rows], scores[rows]))[::-1]]])
