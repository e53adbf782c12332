"""The stores that are made of the catalogue's words: BM25, each product's words, and aliases."""

import collections

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from farmhash import Fingerprint64

from amzn_match.artifacts.arrays import Strings
from amzn_match.hashing import hash_texts
from amzn_match.retrieval.build.words.mentions import rate_mentions
from amzn_match.retrieval.build.words.phrases import CatalogWords
from amzn_match.retrieval.lookup import Aliases, Lookup
from amzn_match.retrieval.stores.encoder import Encoder
from amzn_match.retrieval.stores.lexical import OTHER_FIELD_WEIGHT, LexicalIndex, stem
from amzn_match.retrieval.stores.product_words import HEAD, IN_TITLE, ProductWords
from amzn_match.retrieval.stores.quantized import QuantizedVectors
from amzn_match.schema import Tower
from amzn_match.text import grammar
from amzn_match.text.hash_table import HashTable
from amzn_match.text.normalizer import Normalizer

K1, B = 1.2, 0.75
_MAX_WORDS_OF_A_PRODUCT = 64
_HEAD_PSEUDO_COUNT = 5


def build_lexical(
    catalog: CatalogWords, roles: np.ndarray, size: int, language: str
) -> tuple[LexicalIndex, np.ndarray]:
    """BM25 over `size` products, and the term of each spelling."""
    stems = pa.array(stem(catalog.spellings, language), pa.string()).dictionary_encode()
    terms, shape = stems.indices.to_numpy(), (len(stems.dictionary), size)

    def bm25_of(field: int) -> sp.csr_array:
        own = catalog.fields == field
        return _bm25(terms[catalog.words[own]], catalog.products[own], shape)

    fields = np.flatnonzero(np.bincount(catalog.fields, minlength=1)[1:])
    others = [bm25_of(field + 1) for field in fields.tolist()]
    total = sum((OTHER_FIELD_WEIGHT * other for other in others), bm25_of(0))
    field_weights = np.zeros((total.nnz, len(fields)), np.float32)
    for column, other in enumerate(others):
        field_weights[np.searchsorted(_positions(total), _positions(other)), column] = other.data
    lexical = LexicalIndex(
        HashTable.of(np.array(list(map(Fingerprint64, stems.dictionary.to_pylist())), np.uint64)),
        total.indptr.astype(np.int64),
        total.indices.astype(np.int32),
        total.data.astype(np.float32),
        fields,
        field_weights,
        rate_mentions(catalog, roles, terms, total, language),
    )
    return lexical, terms


def _bm25(terms: np.ndarray, products: np.ndarray, shape: tuple[int, int]) -> sp.csr_array:
    """[terms, products] of one field, with Lucene's formula and defaults."""
    counts, size = (
        sp.csr_array((np.ones(len(terms), np.float32), (terms, products)), shape),
        shape[1],
    )
    frequency, lengths = np.diff(counts.indptr), np.bincount(products, minlength=size)
    idf = np.log1p((size - frequency + 0.5) / (frequency + 0.5))
    mean_length = lengths[lengths > 0].mean() if len(terms) else 1
    damping = K1 * (1 - B + B * lengths / mean_length)
    counts.data *= np.repeat(idf, frequency) / (counts.data + damping[counts.indices])
    return counts


def _positions(matrix: sp.csr_array) -> np.ndarray:
    """Each entry's place in the flattened matrix."""
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    return rows * matrix.shape[1] + matrix.indices


def build_product_words(
    catalog: CatalogWords, roles: np.ndarray, size: int, terms: np.ndarray, encoder: Encoder
) -> ProductWords:
    words, count = catalog.words, len(catalog.spellings)
    lengths = np.bincount(catalog.products, minlength=size)
    places = np.arange(len(words)) - (np.cumsum(lengths) - lengths)[catalog.products]
    is_kept = places < _MAX_WORDS_OF_A_PRODUCT
    is_head = roles & HEAD > 0
    term_of_each, term_count = terms[words], terms.max(initial=-1) + 1
    pairs = term_of_each[is_head], catalog.products[is_head]
    heads = sp.csr_array((is_head[is_head], pairs), (term_count, size))
    is_long_word = np.array([len(word) > 2 and word.isalpha() for word in catalog.spellings], bool)
    as_noun = np.bincount(term_of_each[is_head & is_long_word[words]], minlength=term_count)
    in_title = np.bincount(term_of_each[roles & IN_TITLE > 0], minlength=term_count)
    parts = encoder.encode_in_parts(catalog.spellings, Tower.QUERY)
    return ProductWords(
        np.append(0, np.cumsum(lengths.clip(max=_MAX_WORDS_OF_A_PRODUCT))),
        words[is_kept],
        roles[is_kept],
        QuantizedVectors.of(parts, count, encoder.width),
        terms,
        np.bincount(words, minlength=count).astype(np.int32),
        np.bincount(words[roles & IN_TITLE > 0], minlength=count).astype(np.int32),
        (as_noun / (in_title + _HEAD_PSEUDO_COUNT)).astype(np.float32),
        heads.indptr.astype(np.int64),
        heads.indices.astype(np.int32),
    )


def build_aliases(catalog: CatalogWords, titles: pa.Array, normalizer: Normalizer) -> Aliases:
    counts = _typed_forms(titles, normalizer) + _quantities(catalog)
    pairs = [pair for pair, _ in counts.most_common()]
    places = Lookup.of(hash_texts(typed for typed, _ in pairs), np.arange(len(pairs)))
    return Aliases(places, Strings.of(spelt for _, spelt in pairs))


def _typed_forms(titles: pa.Array, normalizer: Normalizer) -> collections.Counter[tuple[str, str]]:
    """Counts pairs such as (`wifi`, `wi fi`) for `Wi-Fi`, and (`kaese`, `kase`) for `Käse`."""
    chunks = pc.utf8_split_whitespace(titles).flatten()
    pattern = rf"(?i)^\pL+(?:[-&.'’]\pL+)+\pP*$|[{''.join(grammar.TRANSCRIPTIONS)}]"
    counted = chunks.filter(pc.match_substring_regex(chunks, pattern)).value_counts()
    texts, table = counted.field("values").to_pylist(), str.maketrans(grammar.TRANSCRIPTIONS)
    spellings = normalizer.normalize(texts)
    transcribed = normalizer.normalize(text.lower().translate(table) for text in texts)
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    for spelt, typed, count in zip(
        spellings, transcribed, counted.field("counts").to_pylist(), strict=True
    ):
        pairs = {(spelt.replace(" ", ""), spelt), *zip(typed.split(), spelt.split(), strict=False)}
        counts.update({pair: count for pair in sorted(pairs) if pair[0] != pair[1]})
    return counts


def _quantities(catalog: CatalogWords) -> collections.Counter[tuple[str, str]]:
    """Counts pairs such as (`330 ml`, `0.33 l`)."""
    units = np.flatnonzero(catalog.among(grammar.UNITS) & ~catalog.starts_phrase)
    width = len(catalog.spellings)
    keys = catalog.words[units - 1].astype(np.int64) * width + catalog.words[units]
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    for key, count in zip(*(a.tolist() for a in np.unique(keys, return_counts=True)), strict=True):
        number, unit = (catalog.spellings[word] for word in divmod(key, width))
        if quantity := grammar.canonical_quantity(number, unit):
            counts[quantity, f"{number} {unit}"] = count
    return counts
