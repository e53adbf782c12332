"""BM25 over stemmed words, with Lucene's formula and defaults."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import scipy.sparse as sp
import Stemmer

from amzn_match.errors import UserError
from amzn_match.retrieval.near_words import Spellings
from amzn_match.retrieval.neighbors import top_rows

K1, B = 1.2, 0.75
_IDEOGRAPH = r"^[\p{Han}\p{Hiragana}]$"
_WEIGHTS_FILE, _WORDS_FILE = "bm25.npz", "words.parquet"


def stem(words: Sequence[str], language: str) -> list[str]:
    if language == "none":
        return list(words)
    try:
        return list(Stemmer.Stemmer(language, 0).stemWords(words))
    except KeyError:
        known = ", ".join(Stemmer.algorithms())
        raise UserError(f"--language={language} is unknown. Choose none, {known}.") from None


class Analysis(NamedTuple):
    words: list[str]
    """Distinct."""
    text: np.ndarray
    """For each occurrence of a word, in order, the text that it is in."""
    word: np.ndarray
    text_count: int

    def by_text(self) -> list[list[str]]:
        occurrences = (self.words[word] for word in self.word)
        counts = np.bincount(self.text, minlength=self.text_count)
        return [list(itertools.islice(occurrences, count)) for count in counts.tolist()]


def analyze(normalized: pa.Array) -> Analysis:
    """Neighbouring Chinese or Japanese characters also make a word, as in Lucene's CJK analyser."""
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
    return Analysis(
        encoded.dictionary.to_pylist(), texts[is_word], indices[is_word], len(normalized)
    )


class Scores(NamedTuple):
    """The BM25 scores of the products that have one, in the catalogue's order."""

    products: np.ndarray
    values: np.ndarray

    def of(self, products: np.ndarray) -> np.ndarray:
        if not len(self.products):
            return np.zeros(len(products), np.float32)
        places, is_found = _find(self.products, products)
        return self.values[places] * is_found

    def best(self, count: int, allowed: np.ndarray | None) -> np.ndarray:
        kept = slice(None) if allowed is None else allowed[self.products]
        return self.products[kept][top_rows(self.values[kept], count)].astype(np.int64)


def _find(having: np.ndarray, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each product's place in a sorted array, and whether it is there."""
    places = np.searchsorted(having[:-1], products.astype(having.dtype))
    return places, having[places] == products


@dataclasses.dataclass(frozen=True)
class LexicalIndex:
    weights: sp.csr_array
    """Terms by products: what each term adds to each product's score."""
    words: pa.Table
    """Each spelling in the catalogue, with its stem and that stem's term number."""
    language: str

    @classmethod
    def build(cls, catalog: Analysis, language: str) -> "LexicalIndex":
        words, products, indices, size = catalog
        stems = pa.array(stem(words, language), pa.string()).dictionary_encode()
        terms = stems.indices.to_numpy()
        counts = sp.csr_array(
            (np.ones(len(indices), np.float32), (terms[indices], products.astype(np.int32))),
            shape=(len(stems.dictionary), size),
        )
        frequency, lengths = np.diff(counts.indptr), counts.sum(axis=0)
        rarity = np.log1p((size - frequency + 0.5) / (frequency + 0.5))
        damping = K1 * (1 - B + B * lengths / max(lengths.sum() / max(size, 1), 1e-9))
        counts.data /= counts.data + damping[counts.indices]
        counts.data *= np.repeat(rarity, frequency)
        table = pa.table(
            {"word": pa.array(words, pa.string()), "stem": stems.dictionary_decode(), "term": terms}
        )
        return cls(counts, table.take(np.argsort(-frequency[terms], kind="stable")), language)

    def save(self, folder: Path) -> None:
        sp.save_npz(folder / _WEIGHTS_FILE, self.weights, compressed=False)
        pq.write_table(self.words, folder / _WORDS_FILE)

    @classmethod
    def load(cls, folder: Path, language: str) -> "LexicalIndex":
        words = pq.ParquetFile(folder / _WORDS_FILE).read()
        return cls(sp.load_npz(folder / _WEIGHTS_FILE), words, language)

    def terms(self, words: Sequence[str]) -> list[int | None]:
        """Each word's term, or None if no product has it."""
        return [self._term_of_stem.get(stemmed) for stemmed in stem(words, self.language)]

    def _products_with(self, term: int) -> np.ndarray:
        return self.weights.indices[self.weights.indptr[term] : self.weights.indptr[term + 1]]

    def products_with_all(self, words: Sequence[str]) -> np.ndarray:
        first, *others = self.terms(words)
        products = np.zeros(0, np.int32) if first is None else self._products_with(first)
        for term in others:
            products = products[self.contains(term, products)]
        return products

    def scores(self, terms: Iterable[int | None]) -> Scores:
        """The work follows the products that have a term, and not the catalogue's size."""
        spans = [slice(*self.weights.indptr[t : t + 2]) for t in terms if t is not None]
        products, values = (
            np.concatenate([column[:0], *(column[span] for span in spans)])
            for column in (self.weights.indices, self.weights.data)
        )
        if len(spans) < 2:
            return Scores(products, values)
        order = np.argsort(products, kind="stable")  # It merges runs that are already sorted.
        products = products[order]
        starts = np.flatnonzero(np.append(True, products[1:] != products[:-1]))
        return Scores(products[starts], np.add.reduceat(values[order], starts))

    def contains(self, term: int | None, products: np.ndarray) -> np.ndarray:
        if term is None:
            return np.zeros(len(products), bool)
        return _find(self._products_with(term), products)[1]

    @functools.cached_property
    def _term_of_stem(self) -> dict[str, int]:
        return dict(
            zip(self.words["stem"].to_pylist(), self.words["term"].to_pylist(), strict=True)
        )

    @functools.cached_property
    def spellings(self) -> Spellings:
        """The words that are all letters, the most common first."""
        return Spellings(
            self.words["word"].filter(pc.utf8_is_alpha(self.words["word"])).to_pylist()
        )
