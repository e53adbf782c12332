"""Matches a query word by word, which one pooled vector cannot: it blurs which word is missing."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import faiss
import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from amzn_match.retrieval.encoder import Encoder
from amzn_match.retrieval.faiss_threads import faiss_threads
from amzn_match.retrieval.lexical import Analysis
from amzn_match.schema import Tower

_VECTORS_FILE, _PRODUCT_WORDS_FILE = "word_vectors.npy", "product_words.npz"
_MAX_WORDS_OF_A_PRODUCT = 64
# Forms, typos and synonyms of one word come about this close, and count as the word itself.
_SAME_WORD_COSINE = 0.5


def embed_words(words: Sequence[str], encoder: Encoder) -> np.ndarray:
    """The words are already normalised, except for pairs of ideographs."""
    embed = encoder.embed if all(map(str.isascii, words)) else encoder.encode
    return embed(pa.array(words, pa.string()), Tower.QUERY)


@dataclasses.dataclass(frozen=True)
class WordVectors:
    vectors: np.ndarray
    product_words: sp.csr_array

    @classmethod
    def build(cls, catalog: Analysis, encoder: Encoder) -> "WordVectors":
        lengths = np.bincount(catalog.text)
        place = np.arange(len(catalog.text)) - (np.cumsum(lengths) - lengths)[catalog.text]
        early = place < _MAX_WORDS_OF_A_PRODUCT
        is_used = np.bincount(catalog.word[early], minlength=len(catalog.words)) > 0
        used, words = np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[catalog.word[early]]
        product_words = sp.csr_array(
            (
                np.ones(len(words), bool),
                (catalog.text[early].astype(np.int32), words.astype(np.int32)),
            ),
            shape=(catalog.text_count, len(used)),
        )
        vectors = embed_words([catalog.words[word] for word in used], encoder)
        return cls(vectors.astype(np.float16), product_words)

    def save(self, folder: Path) -> None:
        np.save(folder / _VECTORS_FILE, self.vectors)
        sp.save_npz(folder / _PRODUCT_WORDS_FILE, self.product_words, compressed=False)

    @classmethod
    def load(cls, folder: Path) -> "WordVectors":
        return cls(np.load(folder / _VECTORS_FILE), sp.load_npz(folder / _PRODUCT_WORDS_FILE))

    def merged(self, later: "WordVectors", rows: np.ndarray) -> "WordVectors":
        """These rows of this one's products followed by the later one's."""
        own, (count, width) = self.product_words, later.product_words.shape
        indices = np.append(own.indices, later.product_words.indices + own.shape[1])
        starts = np.append(own.indptr, later.product_words.indptr[1:] + own.nnz)
        shape = (own.shape[0] + count, own.shape[1] + width)
        both = sp.csr_array((np.ones(len(indices), bool), indices, starts), shape=shape)[rows]
        used = np.flatnonzero(np.bincount(both.indices, minlength=shape[1]))
        return WordVectors(np.concatenate([self.vectors, later.vectors])[used], both[:, used])

    def closeness(self, query_words: np.ndarray, products: np.ndarray) -> np.ndarray:
        """Query words by products: from 0 to 1, how near the product's nearest word comes."""
        rows = self.product_words[products]
        words, places = np.unique(rows.indices, return_inverse=True)
        cosines = query_words @ _widened(self.vectors.take(words, axis=0)).T
        has_words = np.diff(rows.indptr) > 0
        nearest = np.zeros((len(query_words), len(products)), np.float32)
        nearest[:, has_words] = np.maximum.reduceat(
            cosines[:, places], rows.indptr[:-1][has_words], 1
        )
        return (nearest / _SAME_WORD_COSINE).clip(0, 1)


def _widened(halves: np.ndarray) -> np.ndarray:
    """Four times as fast as NumPy's own cast."""
    decoder = faiss.ScalarQuantizer(halves.shape[1], faiss.ScalarQuantizer.QT_fp16)
    with faiss_threads(1):
        return decoder.decode(halves.view(np.uint8))
