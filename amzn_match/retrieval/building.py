"""Builds an index, and encodes only the products that an earlier one does not have."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.retrieval import behavior
from amzn_match.retrieval.calibration import Calibration
from amzn_match.retrieval.encoder import Encoder
from amzn_match.retrieval.filters import Attributes
from amzn_match.retrieval.index import Index
from amzn_match.retrieval.lexical import LexicalIndex, analyze
from amzn_match.retrieval.lookup import Lookup
from amzn_match.retrieval.part_numbers import index_part_numbers
from amzn_match.retrieval.products import contents, for_search, with_lists
from amzn_match.retrieval.vector_index import VectorIndex, fill_vectors
from amzn_match.retrieval.word_vectors import WordVectors
from amzn_match.schema import Tower

_SAMPLE_QUERIES = 256


class Earlier(NamedTuple):
    """An index of the same model, with its whole catalogue."""

    loaded: Index
    catalog: pa.Table


class Encoded(NamedTuple):
    """All that the model contributes to an index."""

    words: pa.Array
    """Each product's text, normalised."""
    vectors: VectorIndex
    word_vectors: WordVectors
    part_numbers: Lookup
    lexical: LexicalIndex


def encode_catalog(
    catalog: pa.Table, encoder: Encoder, language: str, folder: Path | None = None
) -> Encoded:
    has_words = "words" in catalog.column_names
    # Only this thread embeds, as a model on several workers must be called in one order.
    with ThreadPoolExecutor(1) as beside:
        part_numbers = beside.submit(index_part_numbers, with_lists(catalog), encoder)
        words = (
            catalog["words"].combine_chunks() if has_words else encoder.normalize(catalog["text"])
        )
        analysis = beside.submit(analyze, words)
        lexical = beside.submit(lambda: LexicalIndex.build(analysis.result(), language))
        array = fill_vectors(len(words), lambda p: encoder.embed(words[p], Tower.PRODUCT), folder)
        vectors = VectorIndex(array)
        word_vectors = WordVectors.build(analysis.result(), encoder)
        return Encoded(words, vectors, word_vectors, part_numbers.result(), lexical.result())


def encode_changes(catalog: pa.Table, earlier: Earlier, folder: Path) -> tuple[Encoded, int]:
    """What `encode_catalog` gives, and how many products were new or changed."""
    old, language = earlier.loaded, earlier.loaded.lexical.language
    rows = pc.index_in(catalog["product_id"], earlier.catalog["product_id"])
    before = earlier.catalog.select(["text", "variants", "codes"]).take(rows)
    is_new = pc.not_equal(contents(catalog), contents(before)).fill_null(True).to_numpy(False)
    rows, count = rows.fill_null(-1).to_numpy(), len(earlier.catalog)
    new = encode_catalog(catalog.filter(is_new), old.encoder, language)
    # Each product's row among the earlier products followed by the new ones.
    rows = np.where(is_new, count + np.cumsum(is_new) - 1, rows)

    with ThreadPoolExecutor(1) as beside:
        vectors = beside.submit(old.vectors.merged, new.vectors.array, rows, folder)
        words = pa.concat_arrays([earlier.catalog["words"].combine_chunks(), new.words]).take(rows)
        word_vectors = old.word_vectors.merged(new.word_vectors, rows)
        part_numbers = old.part_numbers.merged(new.part_numbers, count, rows)
        lexical = LexicalIndex.build(analyze(words), language)  # Any change moves its statistics.
    return Encoded(words, vectors.result(), word_vectors, part_numbers, lexical), int(is_new.sum())


def assemble(
    catalog: pa.Table,
    encoded: Encoded,
    encoder: Encoder,
    history: pa.Table,
    calibration: Calibration,
) -> Index:
    return Index(
        encoder,
        for_search(catalog),
        encoded.vectors.tuned(lambda: _sample_queries(encoded.words, encoder)),
        encoded.word_vectors,
        encoded.lexical,
        encoded.part_numbers,
        behavior.join_catalog(history, catalog["product_id"]),
        Attributes.build(with_lists(catalog)),
        calibration,
    )


def _sample_queries(texts: pa.Array, encoder: Encoder) -> np.ndarray:
    """A word or two from each of two products. Like many real queries, they fit no product well."""
    rng = np.random.default_rng(0)
    products = texts.take(rng.integers(len(texts), size=2 * _SAMPLE_QUERIES)).to_pylist()
    parts = [
        " ".join(rng.permutation(text.split() or [""])[: rng.integers(1, 3)]) for text in products
    ]
    queries = [f"{one} {other}".strip() for one, other in zip(parts[::2], parts[1::2], strict=True)]
    vectors = encoder.embed(pa.array(queries), Tower.QUERY)
    return vectors[vectors.any(axis=1)]
