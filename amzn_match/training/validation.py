"""Scores a model on the validation period, which it has not yet trained on."""

import dataclasses
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.hashing import hash_texts
from amzn_match.schema import Tower
from amzn_match.text.columns import normalize_column
from amzn_match.training.input.data import TrainingData

_MIN_QUERIES, _MAX_QUERIES = 20, 1500
_SAMPLED_PRODUCTS = 4096
_MAX_SCORED_PAIRS = 4096


@dataclasses.dataclass(frozen=True)
class Judged:
    """Queries, and as parallel arrays, the products that they led to."""

    queries: list[str]
    query: np.ndarray
    product: np.ndarray
    count: np.ndarray


def validation_queries(data: TrainingData) -> Judged | None:
    """None if the log is too small to spare any."""
    pairs, has_early = None, False
    for part in data.history():
        has_early |= bool(pc.sum(part["early_positive"]).as_py())
        late = pc.subtract(part["positive"], part["early_positive"])
        part = part.append_column("late", late).filter(pc.greater(late, 0))
        pairs = pa.concat_tables([pairs, part]) if pairs else part
        queries = pairs["query"].unique()
        queries = queries.take(np.argsort(hash_texts(queries.to_pylist()))[:_MAX_QUERIES])
        pairs = pairs.filter(pc.is_in(pairs["query"], queries))
    if not pairs or len(queries) < _MIN_QUERIES or not has_early:
        return None
    pairs = pairs.append_column("number", pc.index_in(pairs["query"], queries))
    columns = (pairs[name].to_numpy() for name in ("number", "product", "late"))
    return Judged(queries.to_pylist(), *columns)


@dataclasses.dataclass(frozen=True)
class Sample:
    """The vectors of judged pairs, and of a fixed sample of the catalogue."""

    queries: np.ndarray
    query_of_pair: np.ndarray
    chosen: np.ndarray
    others: np.ndarray

    @classmethod
    def of(
        cls, data: TrainingData, judged: Judged, embed: Callable[[pa.Array, Tower], np.ndarray]
    ) -> Sample:
        """`embed` takes normalised texts."""
        rng, texts = np.random.default_rng(0), data.catalog["words"]
        pairs = rng.permutation(len(judged.query))[:_MAX_SCORED_PAIRS]
        sample = rng.permutation(len(texts))[:_SAMPLED_PRODUCTS]
        queries = normalize_column(pa.array(judged.queries), data.vocabulary.rules)
        products = embed(texts.take(np.append(judged.product[pairs], sample)), Tower.PRODUCT)
        chosen, others = np.split(products, [len(pairs)])
        return cls(embed(queries, Tower.QUERY), judged.query[pairs], chosen, others)

    def scaled(self, scales: np.ndarray) -> Sample:
        """As it would be if the table's columns were multiplied by these."""
        queries, chosen, others = (
            part / np.linalg.norm(part, axis=1, keepdims=True).clip(1e-9)
            for part in (self.queries * scales, self.chosen * scales, self.others * scales)
        )
        return Sample(queries, self.query_of_pair, chosen, others)

    def mean_log_rank(self) -> float:
        """How far down a chosen product ranks among the others. Lower is better."""
        own = np.einsum("ij,ij->i", self.queries[self.query_of_pair], self.chosen)
        others = (self.queries @ self.others.T)[self.query_of_pair]
        return float(np.log1p((others > own[:, None] + 1e-6).sum(axis=1)).mean())
