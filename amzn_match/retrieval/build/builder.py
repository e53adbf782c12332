"""Builds an index's stores from a catalogue, a model and the log's history."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.artifacts.arrays import Strings
from amzn_match.hashing import hash_texts
from amzn_match.retrieval.build import vector_search, word_stores
from amzn_match.retrieval.build.behavior import BEHAVIOR_FILE, join_catalog
from amzn_match.retrieval.build.catalog import completed, members
from amzn_match.retrieval.build.codes import build_codes
from amzn_match.retrieval.build.dictionary import build_dictionary
from amzn_match.retrieval.build.importance import IMPORTANCE_FILE, build_importance
from amzn_match.retrieval.build.phrases import split_catalog
from amzn_match.retrieval.ranking.calibration import CALIBRATION_FILE
from amzn_match.retrieval.stores.attributes import Attributes, fold_label
from amzn_match.retrieval.stores.contents import Stores
from amzn_match.retrieval.stores.encoder import Encoder
from amzn_match.retrieval.stores.lookup import Behavior, Lookup
from amzn_match.retrieval.stores.near_words import Spellings
from amzn_match.retrieval.stores.products import Products
from amzn_match.retrieval.stores.quantized import QuantizedVectors
from amzn_match.retrieval.stores.selection import top_rows
from amzn_match.retrieval.stores.vector_index import VectorIndex
from amzn_match.schema import Tower, trec_id

_SAMPLE_QUERIES = 256
_BEST_SELLERS = 100


def build_stores(
    catalog: pa.Table,
    encoder: Encoder,
    history: pa.Table,
    term_counts: pa.Table | None,
    language: str,
    earlier: VectorIndex | None = None,
    changed: int = 0,
) -> Stores:
    """`earlier` is the same model's vector search, from before so many products were `changed`."""
    catalog, normalizer, size = completed(catalog), encoder.normalizer, len(catalog)
    texts, behavior = catalog["text"].to_pylist(), join_catalog(history, catalog["product_id"])
    with ThreadPoolExecutor(1) as executor:
        vectors = executor.submit(_vector_index, texts, encoder, earlier, changed)
        words = split_catalog(catalog, normalizer)
        lexical, terms = word_stores.build_lexical(words, size, language)
        part_numbers, partial_codes = build_codes(catalog, normalizer.rules)
        return Stores(
            encoder,
            language,
            products=_products(catalog, behavior),
            words=word_stores.build_product_words(words, size, terms, encoder, language),
            lexical=lexical,
            importance=build_importance(term_counts, lexical),
            spellings=Spellings.of(words.spellings),
            dictionary=build_dictionary(language, normalizer),
            aliases=word_stores.build_aliases(words, catalog["title"].combine_chunks(), normalizer),
            part_numbers=part_numbers,
            partial_codes=partial_codes,
            behavior=behavior,
            attributes=_attributes(catalog),
            vectors=vectors.result(),
        )


def copy_ranking_files(source: Path, target: Path) -> None:
    """Copies what the log taught beside the table, which travels from the model to the index."""
    for name in (BEHAVIOR_FILE, CALIBRATION_FILE, IMPORTANCE_FILE):
        if name != IMPORTANCE_FILE or (source / name).exists():  # Format 2 lacks that one.
            shutil.copyfile(source / name, target / name)


def encode_products(texts: list[str], encoder: Encoder) -> QuantizedVectors:
    parts = encoder.encode_in_parts(texts, Tower.PRODUCT)
    return QuantizedVectors.of(parts, len(texts), encoder.width)


def _vector_index(
    texts: list[str], encoder: Encoder, earlier: VectorIndex | None, changed: int
) -> VectorIndex:
    vectors = encode_products(texts, encoder)
    kept = vector_search.retune(earlier, vectors, changed) if earlier else None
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
    titles = _strings(catalog["title"].combine_chunks())
    best_sellers = sold[top_rows(sales[sold], _BEST_SELLERS)]
    less_popular = (
        pc.rank(catalog["popularity"].fill_null(-np.inf), tiebreaker="min").to_numpy() - 1
    )
    popularity = (less_popular / len(ids)).astype(np.float32)
    return Products(_strings(ids), titles, ranks, sales, best_sellers, popularity)


def _strings(texts: pa.Array) -> Strings:
    texts = pa.concat_arrays([texts.cast(pa.large_string())])  # A copy starts at offset 0.
    _, offsets, content = texts.buffers()
    return Strings(
        np.frombuffer(content, np.uint8), np.frombuffer(offsets, np.int64, len(texts) + 1)
    )


def _attributes(catalog: pa.Table) -> Attributes:
    labels, products = members(catalog["attributes"])
    encoded = labels.dictionary_encode()
    distinct = encoded.dictionary.to_pylist()
    keys = hash_texts(map(fold_label, distinct))[encoded.indices.to_numpy()]
    names = sorted({label.partition("=")[0] for label in distinct})
    return Attributes(Lookup.of(keys, products), Strings.of(names))
