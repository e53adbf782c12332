"""Builds an index's stores from a catalogue, a model and the log's history."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.hashing import hash_texts
from amzn_match.retrieval.build import vector_search
from amzn_match.retrieval.build.behavior import BEHAVIOR_FILE, join_catalog
from amzn_match.retrieval.build.catalog import as_strings, completed
from amzn_match.retrieval.build.codes import build_codes
from amzn_match.retrieval.build.offers import build_offers
from amzn_match.retrieval.build.words import word_stores
from amzn_match.retrieval.build.words.dictionary import build_dictionary
from amzn_match.retrieval.build.words.importance import IMPORTANCE_FILE, build_importance
from amzn_match.retrieval.build.words.phrases import find_roles, split_catalog
from amzn_match.retrieval.build.words.suggestions import build_phrases
from amzn_match.retrieval.lookup import Behavior, Lookup
from amzn_match.retrieval.offers.offers import Offers
from amzn_match.retrieval.ranking.calibration import CALIBRATION_FILE
from amzn_match.retrieval.stores.contents import Stores
from amzn_match.retrieval.stores.encoder import Encoder
from amzn_match.retrieval.stores.near_words import Spellings
from amzn_match.retrieval.stores.products import Products
from amzn_match.retrieval.stores.quantized import QuantizedVectors
from amzn_match.retrieval.stores.selection import top_rows
from amzn_match.retrieval.stores.vector_index import VectorIndex
from amzn_match.schema import COMMON_QUERIES_FILE, Tower, trec_id

_SAMPLE_QUERIES = 256
_BEST_SELLERS = 100


class Reusable(NamedTuple):
    """The same model's vector search, of an earlier catalogue."""

    search: VectorIndex
    rows: np.ndarray
    """Each product's row there, or -1 if its text is new."""
    changed: int
    """How many products were added, changed or deleted since."""


def build_stores(
    catalog: pa.Table,
    encoder: Encoder,
    history: pa.Table,
    term_counts: pa.Table | None,
    language: str,
    earlier: Reusable | None = None,
    common_queries: pa.Table | None = None,
) -> Stores:
    catalog, normalizer, size = completed(catalog), encoder.normalizer, len(catalog)
    texts, behavior = catalog["text"].to_pylist(), join_catalog(history, catalog["product_id"])
    with ThreadPoolExecutor(1) as executor:
        vectors = executor.submit(_vector_index, texts, encoder, earlier)
        words = split_catalog(catalog, normalizer)
        roles = find_roles(words, language)
        lexical, terms = word_stores.build_lexical(words, roles, size, language)
        part_numbers, partial_codes = build_codes(catalog, normalizer.rules)
        product_words = word_stores.build_product_words(words, roles, size, terms, encoder)
        offers = build_offers(catalog)
        phrases = build_phrases(
            common_queries, behavior, Offers(offers), product_words, words.spellings, normalizer
        )
        return Stores(
            encoder,
            language,
            products=_products(catalog, behavior),
            words=product_words,
            lexical=lexical,
            importance=build_importance(term_counts, lexical),
            spellings=Spellings.of(words.spellings),
            dictionary=build_dictionary(language, normalizer),
            aliases=word_stores.build_aliases(words, catalog["title"].combine_chunks(), normalizer),
            part_numbers=part_numbers,
            partial_codes=partial_codes,
            behavior=behavior,
            offers=offers,
            phrases=phrases,
            vectors=vectors.result(),
        )


def copy_ranking_files(source: Path, target: Path) -> None:
    """Copies what the log taught beside the table, which travels from the model to the index."""
    for name in (BEHAVIOR_FILE, CALIBRATION_FILE, IMPORTANCE_FILE, COMMON_QUERIES_FILE):
        # Format 2 lacks the last two.
        if name in (BEHAVIOR_FILE, CALIBRATION_FILE) or (source / name).exists():
            shutil.copyfile(source / name, target / name)


def encode_products(texts: list[str], encoder: Encoder) -> QuantizedVectors:
    parts = encoder.encode_in_parts(texts, Tower.PRODUCT)
    return QuantizedVectors.of(parts, len(texts), encoder.width)


def _vector_index(texts: list[str], encoder: Encoder, earlier: Reusable | None) -> VectorIndex:
    if not earlier:
        vectors = encode_products(texts, encoder)
        return vector_search.tune(vectors, lambda: _sample_queries(texts, encoder))
    new, known = np.flatnonzero(earlier.rows < 0), earlier.search.vectors
    added = encode_products([texts[row] for row in new.tolist()], encoder)
    codes, scales = known.codes[earlier.rows], known.scales[earlier.rows]
    codes[new], scales[new] = added.codes, added.scales
    vectors = QuantizedVectors(codes, scales)
    kept = vector_search.retune(earlier.search, vectors, earlier.rows, earlier.changed)
    return kept or vector_search.tune(vectors, lambda: _sample_queries(texts, encoder))


def _sample_queries(texts: list[str], encoder: Encoder) -> np.ndarray:
    """A word or two from each of two products. Like many real queries, they fit no product well."""
    rng = np.random.default_rng(0)
    chosen = [texts[row] for row in rng.integers(len(texts), size=2 * _SAMPLE_QUERIES)]
    products = encoder.normalizer.split(chosen).by_text()
    parts = [" ".join(rng.permutation(words or [""])[: rng.integers(1, 3)]) for words in products]
    queries = [f"{one} {other}" for one, other in zip(parts[::2], parts[1::2], strict=True)]
    vectors = encoder.encode(queries, Tower.QUERY)
    return vectors[vectors.any(axis=1)]


def _products(catalog: pa.Table, behavior: Behavior) -> Products:
    ids = catalog["product_id"].combine_chunks()
    has_space = pc.match_substring_regex(ids, r"[^!-~]")
    escaped = pa.array(map(trec_id, ids.filter(has_space).to_pylist()), ids.type)
    ranks = pc.rank(pc.replace_with_mask(ids, has_space, escaped)).to_numpy().astype(np.int32)
    sales = np.bincount(behavior.products, behavior.positives, len(ids)).astype(np.float32)
    sold = np.flatnonzero(sales)
    titles = as_strings(catalog["title"].combine_chunks())
    best_sellers = sold[top_rows(sales[sold], _BEST_SELLERS)]
    less_popular = (
        pc.rank(catalog["popularity"].fill_null(-np.inf), tiebreaker="min").to_numpy() - 1
    )
    popularity = (less_popular / len(ids)).astype(np.float32)
    browsing_ranks = np.lexsort((-popularity, -sales)).argsort().astype(np.int32)
    by_title = Lookup.of(hash_texts(catalog["title"].to_pylist()), np.arange(len(ids)))
    return Products(
        as_strings(ids), titles, ranks, sales, best_sellers, popularity, browsing_ranks, by_title
    )
