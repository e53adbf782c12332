"""Words to table rows without TensorFlow. It gives the rows that `model.tokenizer` gives."""

import dataclasses
from typing import NamedTuple

import numpy as np
from farmhash import Fingerprint64

from amzn_match.config import TokenSettings
from amzn_match.kernels import kernel
from amzn_match.text.hash_table import MISSING, HashTable, find_row
from amzn_match.text.rules import TextRules
from amzn_match.text.vocabulary import (
    CODE_POINTS,
    DISGUISE_MARK,
    DISGUISES,
    JOINER,
    Kind,
    Vocabulary,
    pack_trigram,
)
from amzn_match.text.words import Words

_JOINER, _LINE_BREAK = ord(JOINER), ord("\n")


class Bags(NamedTuple):
    """Bag i has `rows[offsets[i]:offsets[i + 1]]`. A token without a row is MISSING."""

    rows: np.ndarray
    offsets: np.ndarray


def token_table(vocabulary: Vocabulary) -> HashTable:
    """Each token's row, by a key: a packed trigram, a disguise's number, or a word's hash."""

    def key(kind: Kind, token: str) -> int:
        if kind == Kind.TRIGRAM:
            return pack_trigram(token)
        return int(token[1:]) if token.startswith(DISGUISE_MARK) else Fingerprint64(token)

    keys = [key(kind, token) for kind, tokens in vocabulary.tokens.items() for token in tokens]
    return HashTable.of(np.array(keys, np.uint64))


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    table: HashTable
    settings: TokenSettings
    rules: TextRules
    first_bin: int
    bins: int

    def knows(self, word: str) -> bool:
        """Whether a word has a row of its own."""
        return self.row_of(word) != MISSING

    def row_of(self, word: str) -> int:
        """A word's own row, which it may have under a disguise, or MISSING."""
        row = self.table.find(key := Fingerprint64(word))
        return self.table.find(key % DISGUISES) if row == MISSING else row

    def within_words(self, words: Words) -> Bags:
        """For each distinct word, the rows of `milk`, `#mi`, `mil`, `ilk` and `lk#`."""
        hashes = np.array(list(map(Fingerprint64, words.distinct.split(b"\n")[:-1])), np.uint64)
        kinds = self.settings.unigrams > 0, self.settings.trigrams > 0
        keys, is_trigram, offsets = _word_keys(_code_points(words), hashes, *kinds)
        return Bags(self._rows(keys, is_trigram), offsets)

    def across_words(self, words: Words, max_words: int) -> Bags:
        """For each text, the rows of `chocolate#milk` and `e#m`. No bags, if none can have any."""
        settings, parts = self.settings, []
        if settings.trigrams and (settings.crossing_trigrams or not words.distinct.isascii()):
            parts.append(self._crossing_trigrams(words, max_words))
        if settings.ngrams:
            parts.append(self._ngrams(words, max_words))
        if not parts:
            return Bags(np.zeros(0, np.int32), np.zeros(1, np.int64))
        texts, rows = map(np.concatenate, zip(*parts, strict=True))
        offsets = np.append(0, np.cumsum(np.bincount(texts, minlength=words.text_count)))
        return Bags(rows[np.argsort(texts, kind="stable")], offsets)

    def _crossing_trigrams(self, words: Words, max_words: int) -> tuple[np.ndarray, np.ndarray]:
        points, places = _code_points(words), words.place_of_each()
        ends = np.flatnonzero(points == _LINE_BREAK)
        second = np.flatnonzero((places > 0) & (places < max_words))
        before = points[ends[words.ids[second - 1]] - 1].astype(np.uint64)
        after = points[np.append(0, ends + 1)[words.ids[second]]].astype(np.uint64)
        kept = np.ones(len(second), bool)
        if not self.settings.crossing_trigrams:
            bounds = np.ravel(sorted(self.rules.unspaced_ranges))
            for side in (before, after):
                kept &= np.searchsorted(bounds, side, side="right") % 2 == 1
        keys = ((before * CODE_POINTS + _JOINER) * CODE_POINTS + after)[kept]
        return words.text_of_each()[second[kept]], self._rows(keys, np.ones(len(keys), bool))

    def _ngrams(self, words: Words, max_words: int) -> tuple[np.ndarray, np.ndarray]:
        texts, keys = [], []
        for number, own in enumerate(words.by_text()):
            for width in range(2, self.settings.ngram_width + 1):
                for start in range(min(len(own), max_words) - width + 1):
                    texts.append(number)
                    keys.append(Fingerprint64(JOINER.join(own[start : start + width])))
        rows = self._rows(np.array(keys, np.uint64), np.zeros(len(keys), bool))
        return np.array(texts, np.int32), rows

    def _rows(self, keys: np.ndarray, is_trigram: np.ndarray) -> np.ndarray:
        table = self.table.keys, self.table.rows
        rows, unknown = _look_up(*table, keys, is_trigram, self.first_bin, self.bins)
        if len(unknown):  # A trigram's bin goes by the digits of its number.
            hashes = (Fingerprint64(f" {key}") for key in keys[unknown].tolist())
            rows[unknown] = [self.first_bin + hashed % self.bins for hashed in hashes]
        return rows


def _code_points(words: Words) -> np.ndarray:
    return np.frombuffer(words.distinct.decode().encode("utf-32-le"), np.uint32)


@kernel
def _word_keys(
    points: np.ndarray, hashes: np.ndarray, with_unigrams: bool, with_trigrams: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    keys, is_trigram = np.empty(len(points), np.uint64), np.ones(len(points), np.bool_)
    offsets, count, word, before = np.zeros(len(hashes) + 1, np.int64), 0, 0, _JOINER
    for at in range(len(points)):
        if points[at] == _LINE_BREAK:
            if with_unigrams:
                keys[count], is_trigram[count] = hashes[word], False
                count += 1
            word, before = word + 1, _JOINER
            offsets[word] = count
        elif with_trigrams:
            after = _JOINER if points[at + 1] == _LINE_BREAK else points[at + 1]
            keys[count] = (before * CODE_POINTS + points[at]) * CODE_POINTS + after
            count, before = count + 1, points[at]
    return keys[:count], is_trigram[:count], offsets


@kernel
def _look_up(
    table_keys: np.ndarray,
    table_rows: np.ndarray,
    keys: np.ndarray,
    is_trigram: np.ndarray,
    first_bin: int,
    bins: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each key's row, and the places of the trigrams that still need a bin."""
    rows, unknown, count = np.empty(len(keys), np.int32), np.empty(len(keys), np.int64), 0
    for at in range(len(keys)):
        rows[at] = find_row(table_keys, table_rows, keys[at])
        if rows[at] == MISSING and not is_trigram[at]:
            rows[at] = find_row(table_keys, table_rows, keys[at] % np.uint64(DISGUISES))
        if rows[at] == MISSING and bins and is_trigram[at]:
            unknown[count] = at
            count += 1
        elif rows[at] == MISSING and bins:
            rows[at] = first_bin + np.int64(keys[at] % np.uint64(bins))
    return rows, unknown[:count]
