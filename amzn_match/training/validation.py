"""Scores and calibrates a model on the validation period, which it has not yet trained on."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.hashing import hash_texts
from amzn_match.retrieval.behavior import summarize_history
from amzn_match.retrieval.building import assemble, encode_catalog
from amzn_match.retrieval.calibration import Calibration, Cutoff
from amzn_match.retrieval.encoder import Encoder
from amzn_match.retrieval.neighbors import nearest
from amzn_match.retrieval.ranker import Ranker
from amzn_match.schema import Tower
from amzn_match.training.data import TrainingData
from amzn_match.training.pseudo_queries import PseudoQueries

_MIN_QUERIES, _MAX_QUERIES = 20, 1500
_SAMPLED_PRODUCTS = 4096
_MAX_SCORED_PAIRS = 4096
_NONSENSE_QUERIES = 1000
_STAND_IN_QUERIES = 500


@dataclasses.dataclass(frozen=True)
class Judged:
    """Queries, and as parallel arrays, the products that they led to."""

    queries: list[str]
    query: np.ndarray
    product: np.ndarray
    count: np.ndarray


def validation_queries(data: TrainingData) -> Judged | None:
    """None if the log is too small to spare any."""
    history = data.history
    late = pc.subtract(history["positive"], history["early_positive"])
    pairs = history.append_column("late", late).filter(pc.greater(late, 0))
    queries = pairs["query"].unique()
    if len(queries) < _MIN_QUERIES or not pc.sum(history["early_positive"]).as_py():
        return None
    queries = queries.take(np.argsort(hash_texts(queries.to_pylist()))[:_MAX_QUERIES])
    pairs = pairs.append_column("number", pc.index_in(pairs["query"], queries)).drop_null()
    columns = (pairs[name].to_numpy() for name in ("number", "product", "late"))
    return Judged(queries.to_pylist(), *columns)


def mean_log_rank(data: TrainingData, encoder: Encoder, judged: Judged) -> float:
    """How far down a chosen product ranks in a fixed sample of the catalogue. Lower is better."""
    rng = np.random.default_rng(0)
    texts = data.catalog["words"]
    pairs = rng.permutation(len(judged.query))[:_MAX_SCORED_PAIRS]
    sample = rng.permutation(len(texts))[:_SAMPLED_PRODUCTS]
    queries = encoder.encode(pa.array(judged.queries), Tower.QUERY)
    products = encoder.embed(texts.take(np.append(judged.product[pairs], sample)), Tower.PRODUCT)
    own = np.einsum("ij,ij->i", queries[judged.query[pairs]], products[: len(pairs)])
    others = (queries @ products[len(pairs) :].T)[judged.query[pairs]]
    return float(np.log1p((others > own[:, None] + 1e-6).sum(axis=1)).mean())


def calibrate(
    data: TrainingData, encoder: Encoder, judged: Judged | None, language: str
) -> Calibration:
    """With no validation queries the ranker keeps its defaults, and made-up ones set the cut."""
    rng = np.random.default_rng(0)
    if judged is None:
        vectors = encoder.embed(data.catalog["words"], Tower.PRODUCT)
        return Calibration(cutoff=_fit_cutoff(data, encoder, vectors, _stand_ins(data, rng), rng))
    early = summarize_history(data.history, data.catalog["product_id"], encoder, early=True)
    encoded = encode_catalog(data.catalog, encoder, language)
    index = assemble(data.catalog, encoded, encoder, early, Calibration())
    evidence, chosen = [], []
    for number, match in enumerate(index.match(judged.queries)):
        products, own = match.candidates("hybrid"), judged.query == number
        counts = dict(zip(judged.product[own].tolist(), judged.count[own], strict=True))
        evidence.append(match.evidence(products))
        chosen.append(np.array([counts.get(product, 0) for product in products.tolist()]))
    cutoff = _fit_cutoff(data, encoder, encoded.vectors.array, judged, rng)
    return Calibration(Ranker.fit(evidence, chosen), cutoff, len(judged.queries))


def _stand_ins(data: TrainingData, rng: np.random.Generator) -> Judged:
    products = rng.integers(len(data.catalog), size=_STAND_IN_QUERIES)
    maker = PseudoQueries(data.catalog, data.vocabulary.max_words[Tower.PRODUCT], typo_rate=0.2)
    queries = maker.make(products, rng).to_pylist()
    return Judged(queries, np.arange(len(products)), products, np.ones(len(products)))


def _fit_cutoff(
    data: TrainingData,
    encoder: Encoder,
    products: np.ndarray,
    judged: Judged,
    rng: np.random.Generator,
) -> Cutoff:
    def embed(texts: Sequence[str]) -> np.ndarray:
        return encoder.encode(pa.array(texts), Tower.QUERY)

    queries = embed(judged.queries)
    purchased = np.einsum("ij,ij->i", queries[judged.query], products[judged.product])
    sample = rng.permutation(len(products))[:_SAMPLED_PRODUCTS]
    random = queries @ products[sample].T
    is_random = np.ones(random.shape, bool)
    place = np.full(len(products), -1)
    place[sample] = np.arange(len(sample))
    in_sample = place[judged.product] >= 0
    is_random[judged.query[in_sample], place[judged.product[in_sample]]] = False

    nonsense = embed(_nonsense(rng))
    best = np.concatenate(nearest(nonsense, products, 1))
    return Cutoff.fit(purchased, random[is_random], np.einsum("ij,ij->i", nonsense, products[best]))


def _nonsense(rng: np.random.Generator) -> list[str]:
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    return [
        " ".join("".join(rng.choice(letters, rng.integers(5, 10))) for _ in range(1 + number % 2))
        for number in range(_NONSENSE_QUERIES)
    ]
