"""Fits the ranker and the cut-off after training, with the engine that search runs."""

import numpy as np

from amzn_match.retrieval.build.builder import build_stores, encode_products
from amzn_match.retrieval.build.vector_search import kth_best_scores
from amzn_match.retrieval.build.words.importance import count_terms
from amzn_match.retrieval.index import Index
from amzn_match.retrieval.ranking.calibration import Calibration, Cutoff
from amzn_match.retrieval.ranking.fitting import fit_ranker
from amzn_match.retrieval.stores.encoder import Encoder
from amzn_match.retrieval.stores.quantized import QuantizedVectors
from amzn_match.schema import Tower
from amzn_match.training.history import early_behavior, sample_chosen_pairs
from amzn_match.training.input.data import TrainingData
from amzn_match.training.input.pseudo_queries import PseudoQueries
from amzn_match.training.validation import Judged

_SAMPLED_PRODUCTS = 4096
_NONSENSE_QUERIES = 1000
_STAND_IN_QUERIES = 500


def calibrate(
    data: TrainingData, encoder: Encoder, judged: Judged | None, language: str
) -> Calibration:
    """`encoder` must not have trained on the `judged` queries' events.

    Without such queries the ranker keeps its defaults, and made-up ones set the cut-off.
    """
    rng = np.random.default_rng(0)
    if judged is None:
        vectors = encode_products(data.catalog["text"].to_pylist(), encoder)
        return Calibration(cutoff=_fit_cutoff(encoder, vectors, _stand_ins(data, rng), rng))
    early, chosen_pairs = early_behavior(data, judged.queries), sample_chosen_pairs(data)
    counts = count_terms(chosen_pairs, data.catalog["title"], encoder.normalizer, language, True)
    index = Index(build_stores(data.catalog, encoder, early, counts, language), Calibration())
    evidence, chosen = [], []
    for number, match in enumerate(index.match(judged.queries)):
        products, own = match.candidates("hybrid"), judged.query == number
        count_of = dict(zip(judged.product[own].tolist(), judged.count[own], strict=True))
        evidence.append(match.evidence(products))
        chosen.append(np.array([count_of.get(product, 0) for product in products.tolist()]))
    cutoff = _fit_cutoff(encoder, index.stores.vectors.vectors, judged, rng)
    return Calibration(fit_ranker(evidence, chosen), cutoff, len(judged.queries))


def _stand_ins(data: TrainingData, rng: np.random.Generator) -> Judged:
    products = rng.integers(len(data.catalog), size=_STAND_IN_QUERIES)
    maker = PseudoQueries(data.catalog, data.vocabulary, typo_rate=0.2)
    queries = maker.make(products, rng).to_pylist()
    return Judged(queries, np.arange(len(products)), products, np.ones(len(products)))


def _fit_cutoff(
    encoder: Encoder,
    products: QuantizedVectors,
    judged: Judged,
    rng: np.random.Generator,
) -> Cutoff:
    queries = encoder.encode(judged.queries, Tower.QUERY)
    purchased = np.einsum("ij,ij->i", queries[judged.query], products.take(judged.product))
    sample = rng.permutation(len(products))[:_SAMPLED_PRODUCTS]
    random = queries @ products.take(sample).T
    is_random = np.ones(random.shape, bool)
    place = np.full(len(products), -1)
    place[sample] = np.arange(len(sample))
    in_sample = place[judged.product] >= 0
    is_random[judged.query[in_sample], place[judged.product[in_sample]]] = False

    nonsense = encoder.encode(_nonsense(rng), Tower.QUERY)
    return Cutoff.fit(purchased, random[is_random], kth_best_scores(products, nonsense, 1))


def _nonsense(rng: np.random.Generator) -> list[str]:
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    return [
        " ".join("".join(rng.choice(letters, rng.integers(5, 10))) for _ in range(1 + number % 2))
        for number in range(_NONSENSE_QUERIES)
    ]
