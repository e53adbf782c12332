"""Queries made up from product texts. They teach the model the products that the log lacks."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.schema import Tower
from amzn_match.text.columns import normalize_column
from amzn_match.text.vocabulary import Vocabulary

_MAX_WORDS = 4
_PHRASE_SHARE = 0.5
_ATTRIBUTE_SHARE = 0.15
_MIN_LETTERS_FOR_A_TYPO = 4


class PseudoQueries:
    """Takes 1 to 4 of a product's words, as a phrase or scattered, and misspells some."""

    def __init__(self, catalog: pa.Table, vocabulary: Vocabulary, typo_rate: float) -> None:
        rules, max_words = vocabulary.rules, vocabulary.max_words[Tower.PRODUCT]
        self._texts = catalog["words"].combine_chunks()
        self._typo_rate = typo_rate
        self._lengths = np.minimum(_word_counts(self._texts), max_words)
        self._title_lengths = self._lengths
        if not catalog["title"].equals(catalog["text"]):
            in_title = _word_counts(normalize_column(catalog["title"], rules))
            self._title_lengths = np.minimum(in_title, self._lengths)
        unspaced = pc.match_substring_regex(
            self._texts, f"{rules.unspaced_word} {rules.unspaced_word}"
        )
        self._is_unspaced = unspaced.to_numpy(zero_copy_only=False)

    def make(self, products: np.ndarray, rng: np.random.Generator) -> pa.Array:
        """One normalised query for each of these catalogue rows."""
        distinct, text_of_query = np.unique(products, return_inverse=True)
        words = pc.split_pattern(self._texts.take(distinct), " ")
        places, is_chosen = self._choose_places(products, rng)
        places += words.offsets.to_numpy()[text_of_query, None]
        chosen = self._with_typos(words.values.take(places[is_chosen]), rng)
        offsets = np.append(0, np.cumsum(is_chosen.sum(axis=1)))
        queries = pa.LargeListArray.from_arrays(offsets, chosen)
        return pc.binary_join(queries, pa.scalar(" ", chosen.type))

    def _choose_places(
        self, products: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        count = len(products)
        lengths, in_title = self._lengths[products, None], self._title_lengths[products, None]
        # Where a word is a single character, a query is a phrase of twice as many.
        is_unspaced = self._is_unspaced[products, None]
        wanted = rng.integers(1, _MAX_WORDS + 1, (count, 1)) * (1 + is_unspaced)
        slots = np.arange(wanted.max())

        shape = (count, len(slots))
        from_attributes = (rng.random(shape) < _ATTRIBUTE_SHARE) & (lengths > in_title)
        places = rng.integers(
            np.where(from_attributes, in_title, 0), np.where(from_attributes, lengths, in_title)
        )
        lengths = np.where(from_attributes.any(axis=1, keepdims=True), lengths, in_title)
        start = (places[:, :1] - rng.integers(wanted)).clip(0, np.maximum(lengths - wanted, 0))
        is_phrase = (rng.random((count, 1)) < _PHRASE_SHARE) | is_unspaced
        places = np.where(is_phrase, start + slots, places)
        places = np.sort(np.where(slots < wanted, places, lengths), axis=1)
        return places, (places < lengths) & (np.diff(places, axis=1, prepend=-1) > 0)

    def _with_typos(self, words: pa.Array, rng: np.random.Generator) -> pa.Array:
        is_altered = (
            (rng.random(len(words)) < self._typo_rate)
            & (pc.utf8_length(words).to_numpy() >= _MIN_LETTERS_FOR_A_TYPO)
            & pc.utf8_is_alpha(words).to_numpy(zero_copy_only=False)
        )
        originals = words.filter(is_altered).to_pylist()
        letters = "".join(originals[:1000])
        draws = rng.integers(1 << 30, size=(len(originals), 3)).tolist()
        altered = [
            _alter(word, kind, 1 + place % (len(word) - 1), letters[letter % len(letters)])
            for word, (kind, place, letter) in zip(originals, draws, strict=True)
        ]
        return pc.replace_with_mask(words, pa.array(is_altered), pa.array(altered, words.type))


def _alter(word: str, kind: int, at: int, letter: str) -> str:
    match kind % 6:
        case 0:
            return word[:at] + word[at + 1 :]
        case 1:
            return word[:at] + letter + word[at:]
        case 2:
            return word[:at] + letter + word[at + 1 :]
        case 3:
            return word[: at - 1] + word[at] + word[at - 1] + word[at + 1 :]
        case _:
            return word[:-1] if word.endswith("s") else word + "s"


def _word_counts(normalized: pa.Array) -> np.ndarray:
    """At least 1: an empty text counts as one empty word."""
    return pc.count_substring(normalized, " ").to_numpy().astype(np.int64) + 1
