"""Texts to unit vectors: the model's rules, a lookup and a mean, without TensorFlow."""

import dataclasses
import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from amzn_match.artifacts import write_json
from amzn_match.artifacts.arrays import Arrays
from amzn_match.config import TokenSettings
from amzn_match.errors import UserError
from amzn_match.kernels import kernel
from amzn_match.retrieval.stores.quantized import ROWS_AHEAD, QuantizedVectors, prefetch_row
from amzn_match.schema import Tower
from amzn_match.settings import as_dict
from amzn_match.text.hash_table import MISSING, HashTable
from amzn_match.text.normalizer import Normalizer
from amzn_match.text.rules import TextRules
from amzn_match.text.tokenizer import Tokenizer, token_table
from amzn_match.text.vocabulary import Kind, Vocabulary
from amzn_match.text.words import Words

CHECK_TEXTS = ['Café SC-141 1½" 1,50mm C++', "ｶﾞｲﾄﾞ 東京の 한국어 น้ำดื่ม", "Straße ΣΟΦΟΣ كِتَاب ۱۲ xqzvk"]
_MAX_CHECK_DISTANCE = 0.05
_SETTINGS_FILE, _WEIGHTS = "encoder.json", "encoder"
# A word is looked up and summed once in a batch, so larger ones do less work.
_BATCH_TEXTS = 1 << 16


@dataclasses.dataclass(frozen=True)
class Weights(Arrays):
    table: QuantizedVectors
    tokens: HashTable
    affine: np.ndarray
    """[tower, scale or shift, dimension]: what batch normalisation comes down to."""


class Taught(NamedTuple):
    """How many of the last columns, and of the last unigrams, came from a teacher."""

    columns: int = 0
    words: int = 0


class Encoder:
    def __init__(self, weights: Weights, settings: dict[str, Any]) -> None:
        self._weights, self._settings = weights, settings
        rules, tokens = TextRules(**settings["rules"]), TokenSettings.pick(settings["tokens"])
        self.normalizer, self.width = Normalizer(rules), weights.table.width
        self.tokenizer = Tokenizer(weights.tokens, tokens, rules, *settings["bins"])
        self.teacher_width: int = settings["teacher_width"]
        """How many of the last columns were distilled from the teacher."""
        self.general_rows = range(*settings["general_rows"])
        """Of the words that only the teacher knew."""

    @classmethod
    def of(
        cls, vocabulary: Vocabulary, table: QuantizedVectors, affine: np.ndarray, taught: Taught
    ) -> Encoder:
        unigrams = len(vocabulary.tokens[Kind.UNIGRAM])
        settings = {
            "rules": dataclasses.asdict(vocabulary.rules),
            "tokens": as_dict(vocabulary.settings),
            "bins": [vocabulary.known_rows, vocabulary.bins],
            "max_words": [vocabulary.max_words[tower] for tower in Tower],
            "teacher_width": taught.columns,
            "general_rows": [unigrams - taught.words, unigrams],
        }
        return cls(Weights(table, token_table(vocabulary), affine.astype(np.float32)), settings)

    def save(self, folder: Path, check_vectors: np.ndarray) -> None:
        """`check_vectors` are the SavedModel's own, for CHECK_TEXTS as products."""
        folder.mkdir()
        self._weights.save(folder / _WEIGHTS)
        checks = dict(zip(CHECK_TEXTS, check_vectors.astype(float).round(4).tolist(), strict=True))
        write_json(folder / _SETTINGS_FILE, self._settings | {"checks": checks})

    @classmethod
    def load(cls, folder: Path) -> Encoder:
        """Refuses to go on if the installed libraries read text otherwise than training did."""
        settings = json.loads((folder / _SETTINGS_FILE).read_bytes())
        encoder, checks = cls(Weights.load(folder / _WEIGHTS), settings), settings["checks"]
        errors = encoder.encode(list(checks), Tower.PRODUCT) - np.array(list(checks.values()))
        if np.linalg.norm(errors, axis=1).max() > _MAX_CHECK_DISTANCE:
            raise UserError(
                f"The model in {folder} gives other vectors here than it did in training. Install "
                "the same versions of amzn_match, regex and cityhash, or run `fit` again."
            )
        return encoder

    def encode(self, texts: Sequence[str], tower: Tower) -> np.ndarray:
        """Unit vectors, [texts, width]. A text without words gets zeros."""
        vectors = np.empty((len(texts), self.width), np.float32)

        def fill(start: int) -> None:
            batch = slice(start, start + _BATCH_TEXTS)
            self.embed(self.normalizer.split(texts[batch]), tower, vectors[batch])

        if len(texts) <= _BATCH_TEXTS:
            fill(0)
        else:
            with ThreadPoolExecutor(os.cpu_count()) as executor:
                list(executor.map(fill, range(0, len(texts), _BATCH_TEXTS)))
        return vectors

    def encode_in_parts(self, texts: Sequence[str], tower: Tower) -> Iterator[np.ndarray]:
        step = 2 * _BATCH_TEXTS
        return (self.encode(texts[at : at + step], tower) for at in range(0, len(texts), step))

    def embed(self, words: Words, tower: Tower, out: np.ndarray | None = None) -> np.ndarray:
        """`encode` for texts that are already split."""
        table, most = self._weights.table, self._settings["max_words"][tower]
        within = self.tokenizer.within_words(words)
        across = self.tokenizer.across_words(words, most)
        out = np.empty((words.text_count, self.width), np.float32) if out is None else out
        sums = [_sum_bags(table.codes, table.scales, *bags) for bags in (within, across)]
        _pool(*sums[0], *sums[1], words.ids, words.offsets, most, self._weights.affine[tower], out)
        return out


@kernel
def _sum_bags(
    codes: np.ndarray, scales: np.ndarray, rows: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each bag's sum of table rows, and how many it has."""
    width, start = codes.shape[1], np.int64(codes.ctypes.data)
    sums = np.zeros((len(offsets) - 1, width), np.float32)
    counts = np.zeros(len(offsets) - 1, np.int64)
    for bag in range(len(counts)):
        for at in range(offsets[bag], offsets[bag + 1]):
            if at + ROWS_AHEAD < len(rows):
                prefetch_row(start, width, rows[at + ROWS_AHEAD])
            if rows[at] != MISSING:
                row, scale = rows[at], scales[rows[at]]
                counts[bag] += 1
                for column in range(width):
                    sums[bag, column] += np.float32(codes[row, column]) * scale
    return sums, counts


@kernel
def _pool(
    word_sums: np.ndarray,
    word_counts: np.ndarray,
    span_sums: np.ndarray,
    span_counts: np.ndarray,
    words: np.ndarray,
    offsets: np.ndarray,
    max_words: int,
    affine: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each text's mean row, normalised. There may be no spans at all."""
    width, start = out.shape[1], np.int64(word_sums.ctypes.data)
    total = np.empty(width, np.float32)
    for text in range(len(out)):
        count = span_counts[text] if len(span_counts) else 0
        for column in range(width):
            total[column] = span_sums[text, column] if count else 0
        for at in range(offsets[text], min(offsets[text + 1], offsets[text] + max_words)):
            if at + ROWS_AHEAD < len(words):
                prefetch_row(start, 4 * width, words[at + ROWS_AHEAD])
            word = words[at]
            count += word_counts[word]
            for column in range(width):
                total[column] += word_sums[word, column]
        share, squares = np.float32(1 / max(count, 1)), np.float32(0)
        for column in range(width):
            total[column] = total[column] * share * affine[0, column] + affine[1, column]
            squares += total[column] * total[column]
        factor = np.float32(min(count, 1) / np.sqrt(max(squares, np.float32(1e-30))))
        for column in range(width):
            out[text, column] = total[column] * factor
