"""The stores that are made of the catalogue's words: BM25, spellings, word vectors and codes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from farmhash import Fingerprint64

from amzn_match.hashing import hash_texts
from amzn_match.retrieval.build.catalog import members
from amzn_match.retrieval.query.part_numbers import MIN_CODE_CHARACTERS
from amzn_match.retrieval.stores.encoder import Encoder
from amzn_match.retrieval.stores.lexical import LexicalIndex, stem
from amzn_match.retrieval.stores.lookup import Lookup
from amzn_match.retrieval.stores.near_words import Spellings
from amzn_match.retrieval.stores.quantized import QuantizedVectors
from amzn_match.retrieval.stores.word_vectors import WordVectors
from amzn_match.schema import Tower
from amzn_match.text.columns import normalize_column
from amzn_match.text.hash_table import HashTable
from amzn_match.text.rules import TextRules
from amzn_match.text.words import Words

K1, B = 1.2, 0.75
_MAX_WORDS_OF_A_PRODUCT = 64


def build_lexical(words: Words, language: str) -> tuple[LexicalIndex, Spellings]:
    """BM25 with Lucene's formula and defaults, and the spellings that a typo may be meant for."""
    spellings, size = words.spellings(), words.text_count
    stems = pa.array(stem(spellings, language), pa.string()).dictionary_encode()
    terms = stems.indices.to_numpy()
    counts = sp.csr_array(
        (np.ones(len(words.ids), np.float32), (terms[words.ids], words.text_of_each())),
        shape=(len(stems.dictionary), size),
    )
    frequency, lengths = np.diff(counts.indptr), np.diff(words.offsets)
    idf = np.log1p((size - frequency + 0.5) / (frequency + 0.5))
    damping = K1 * (1 - B + B * lengths / max(lengths.sum() / max(size, 1), 1e-9))
    weights = counts.data / (counts.data + damping[counts.indices]) * np.repeat(idf, frequency)
    keys = np.array(list(map(Fingerprint64, stems.dictionary.to_pylist())), np.uint64)
    lexical = LexicalIndex(
        HashTable.of(keys),
        counts.indptr.astype(np.int64),
        counts.indices.astype(np.int32),
        weights.astype(np.float32),
    )
    by_frequency = map(spellings.__getitem__, np.argsort(-frequency[terms], kind="stable").tolist())
    return lexical, Spellings.of(list(filter(str.isalpha, by_frequency)))


def build_word_vectors(words: Words, encoder: Encoder) -> WordVectors:
    ids = words.ids[words.place_of_each() < _MAX_WORDS_OF_A_PRODUCT]
    offsets = np.append(0, np.cumsum(np.diff(words.offsets).clip(max=_MAX_WORDS_OF_A_PRODUCT)))
    uses, spellings = np.bincount(ids), words.spellings()
    # The commonest first, so that those which searches read lie together.
    used = np.argsort(-uses, kind="stable")[: np.count_nonzero(uses)]
    row_of_word = np.zeros(len(uses), np.int32)
    row_of_word[used] = np.arange(len(used))
    parts = encoder.encode_in_parts([spellings[word] for word in used.tolist()], Tower.QUERY)
    return WordVectors(
        QuantizedVectors.of(parts, len(used), encoder.width), offsets, row_of_word[ids]
    )


def build_part_numbers(catalog: pa.Table, rules: TextRules) -> Lookup:
    """Indexes ids, barcodes, and each piece of a product's text that has a digit and no space."""
    pieces = pc.utf8_split_whitespace(catalog["text"].combine_chunks())
    ids = catalog["product_id"].combine_chunks()
    sources = [
        (pieces.flatten(), pc.list_parent_indices(pieces).to_numpy()),
        (ids, np.arange(len(ids))),
        members(catalog["variants"]),
        members(catalog["codes"]),
    ]
    codes = pa.concat_arrays([texts.cast(pa.large_string()) for texts, _ in sources])
    products = np.concatenate([owners for _, owners in sources])
    is_long = pc.greater_equal(pc.utf8_length(codes), MIN_CODE_CHARACTERS)
    wanted = pc.and_(pc.match_substring_regex(codes, r"\p{Nd}"), is_long)
    distinct = codes.filter(wanted).dictionary_encode()
    compact = pc.replace_substring(normalize_column(distinct.dictionary, rules), " ", "")
    keys = hash_texts(compact.to_pylist())[distinct.indices.to_numpy()]
    table = pa.table({"key": keys, "product": products[wanted.to_numpy(zero_copy_only=False)]})
    table = table.group_by(table.column_names).aggregate([])
    return Lookup.of(table["key"].to_numpy(), table["product"].to_numpy())
