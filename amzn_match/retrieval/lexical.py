"""BM25 over stemmed words, with Lucene's formula and defaults."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import scipy.sparse as sp
import Stemmer
from rapidfuzz import distance, process

from amzn_match.errors import UserError

K1, B = 1.2, 0.75
_IDEOGRAPH = r"^[\p{Han}\p{Hiragana}]$"
_WEIGHTS_FILE, _WORDS_FILE = "bm25.npz", "words.parquet"
_MIN_LETTERS_TO_CORRECT, _MIN_LETTERS_FOR_TWO_EDITS = 4, 6
_SPELLINGS = 5


def stem(words: Sequence[str], language: str) -> list[str]:
    if language == "none":
        return list(words)
    try:
        return list(Stemmer.Stemmer(language, 0).stemWords(words))
    except KeyError:
        known = ", ".join(Stemmer.algorithms())
        raise UserError(f"--language={language} is unknown. Choose none, {known}.") from None


def analyze(normalized: pa.Array) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The distinct words of texts, and each occurrence's text and word, in the texts' order.

    Neighbouring Chinese or Japanese characters also count as a word, as in Lucene's CJK analyser.
    """
    split = pc.split_pattern(normalized, " ")
    texts, words = pc.list_parent_indices(split).to_numpy(), split.flatten()
    encoded = words.dictionary_encode()
    is_ideograph = pc.match_substring_regex(encoded.dictionary, _IDEOGRAPH)
    if pc.any(is_ideograph).as_py():
        single = is_ideograph.to_numpy(zero_copy_only=False)[encoded.indices.to_numpy()]
        first = np.flatnonzero(single[:-1] & single[1:] & (texts[:-1] == texts[1:]))
        nothing = pa.scalar("", words.type)
        pairs = pc.binary_join_element_wise(words.take(first), words.take(first + 1), nothing)
        texts = np.append(texts, texts[first])
        order = np.argsort(texts, kind="stable")
        texts, encoded = (
            texts[order],
            pa.concat_arrays([words, pairs]).take(order).dictionary_encode(),
        )
    indices = encoded.indices.to_numpy()
    is_word = pc.binary_length(encoded.dictionary).to_numpy()[indices] > 0
    return encoded.dictionary.to_pylist(), texts[is_word], indices[is_word]


@dataclasses.dataclass(frozen=True)
class LexicalIndex:
    weights: sp.csr_array
    """Terms by products: what each term adds to each product's score."""
    words: pa.Table
    """Each spelling in the catalogue, with its stem and that stem's term number."""
    language: str

    @classmethod
    def build(cls, normalized: pa.Array, language: str) -> "LexicalIndex":
        words, products, indices = analyze(normalized)
        stems = pa.array(stem(words, language), pa.string()).dictionary_encode()
        terms = stems.indices.to_numpy()
        counts = sp.csr_array(
            (np.ones(len(indices), np.float32), (terms[indices], products.astype(np.int32))),
            shape=(len(stems.dictionary), len(normalized)),
        )
        frequency, lengths = np.diff(counts.indptr), counts.sum(axis=0)
        rarity = np.log1p((len(normalized) - frequency + 0.5) / (frequency + 0.5))
        damping = K1 * (1 - B + B * lengths / max(lengths.mean(), 1e-9))
        counts.data /= counts.data + damping[counts.indices]
        counts.data *= np.repeat(rarity, frequency)
        table = pa.table({"word": words, "stem": stems.dictionary_decode(), "term": terms})
        return cls(counts, table.take(np.argsort(-frequency[terms], kind="stable")), language)

    def save(self, folder: Path) -> None:
        sp.save_npz(folder / _WEIGHTS_FILE, self.weights, compressed=False)
        pq.write_table(self.words, folder / _WORDS_FILE)

    @classmethod
    def load(cls, folder: Path, language: str) -> "LexicalIndex":
        words = pq.ParquetFile(folder / _WORDS_FILE).read()
        return cls(sp.load_npz(folder / _WEIGHTS_FILE), words, language)

    def query_words(self, normalized: pa.Array) -> list[list[str]]:
        words, texts, indices = analyze(normalized)
        occurrences = (words[index] for index in indices)
        counts = np.bincount(texts, minlength=len(normalized))
        return [list(itertools.islice(occurrences, count)) for count in counts]

    def terms(self, words: Sequence[str]) -> list[int | None]:
        """Each word's term, or None if no product has it."""
        return [self._term_of_stem.get(stemmed) for stemmed in stem(words, self.language)]

    def products_with(self, term: int) -> np.ndarray:
        return self.weights.indices[self.weights.indptr[term] : self.weights.indptr[term + 1]]

    def scores(self, terms: Iterable[int | None]) -> np.ndarray:
        """Every product's BM25 score."""
        scores = np.zeros(self.weights.shape[1], np.float32)
        for term in terms:
            if term is not None:
                start, stop = self.weights.indptr[term : term + 2]
                scores[self.weights.indices[start:stop]] += self.weights.data[start:stop]
        return scores

    def contains(self, term: int | None, products: np.ndarray) -> np.ndarray:
        having = self.products_with(term) if term is not None else ()
        if not len(having):
            return np.zeros(len(products), bool)
        places = np.searchsorted(having, products.astype(having.dtype))
        return having[places.clip(max=len(having) - 1)] == products

    def similar_spellings(self, word: str) -> list[str]:
        """Catalogue words within one or two edits: the nearest first, and then the most common."""
        if len(word) < _MIN_LETTERS_TO_CORRECT or not word.isalpha():
            return []
        edits = 1 + (len(word) >= _MIN_LETTERS_FOR_TWO_EDITS)
        matches = process.extract(
            word,
            self._spellings,
            scorer=distance.OSA.distance,
            score_cutoff=edits,
            limit=_SPELLINGS,
        )
        return [spelling for spelling, _, _ in matches]

    @functools.cached_property
    def _term_of_stem(self) -> dict[str, int]:
        return dict(
            zip(self.words["stem"].to_pylist(), self.words["term"].to_pylist(), strict=True)
        )

    @functools.cached_property
    def _spellings(self) -> list[str]:
        return list(self.words["word"].filter(pc.utf8_is_alpha(self.words["word"])).to_pylist())
