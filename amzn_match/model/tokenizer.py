"""Words to table rows, through lookup tables that hash what they do not know."""

from typing import NamedTuple

import tensorflow as tf

from amzn_match.model.text import normalize, split_words
from amzn_match.model.tokens import disguise, keep_values, make_tokens
from amzn_match.schema import Tower
from amzn_match.text.vocabulary import DISGUISE_MARK, Kind, Vocabulary, pack_trigram

PADDING = -1
_UNKNOWN = -1


class TokenRows(NamedTuple):
    """A text's bag is the rows of each of its words, plus the rows that span its words."""

    words: tf.RaggedTensor
    word_rows: tf.RaggedTensor
    span_rows: tf.RaggedTensor


class Tokenizer:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._settings, self.rules = vocabulary.settings, vocabulary.rules
        self._max_words = [vocabulary.max_words[tower] for tower in Tower]
        self._first_bin, self._bins = vocabulary.known_rows, vocabulary.bins
        self.tables = {}
        self._has_disguises = {
            kind: any(token.startswith(DISGUISE_MARK) for token in tokens)
            for kind, tokens in vocabulary.tokens.items()
        }
        first_row = 0
        for kind, tokens in vocabulary.tokens.items():
            if tokens:
                self.tables[kind.value] = _lookup_table(kind, tokens, first_row)
            first_row += len(tokens)

    def normalize(self, texts: tf.Tensor) -> tf.Tensor:
        return normalize(texts, self.rules)

    def words(self, normalized: tf.Tensor, tower: Tower) -> tf.RaggedTensor:
        """Splits normalised texts, and cuts them at the tower's length."""
        words = split_words(normalized)
        place = tf.range(tf.size(words.values, tf.int64))
        place -= tf.gather(words.row_starts(), words.value_rowids())
        return keep_values(words, place < self._max_words[tower])

    def __call__(self, words: tf.RaggedTensor) -> TokenRows:
        tokens = make_tokens(words, self._settings, self.rules)
        return TokenRows(
            tokens.words,
            self._rows(tokens.within_words, tokens.distinct_words),
            self._rows(tokens.across_words, words.nrows()),
        )

    def padded(self, texts: tf.Tensor, tower: Tower) -> tf.Tensor:
        """Raw texts to [texts, tokens] of table rows, and PADDING."""
        tokens = self(self.words(self.normalize(texts), tower))
        of_words = tf.gather(tokens.word_rows, tokens.words).merge_dims(1, 2)
        return tf.concat([of_words, tokens.span_rows], axis=1).to_tensor(PADDING)

    def _own_rows(self, kind: Kind, tokens: tf.Tensor) -> tf.Tensor:
        if kind.value not in self.tables:
            return tf.fill(tf.shape(tokens), _UNKNOWN)
        rows = self.tables[kind.value].lookup(tokens)
        if not self._has_disguises[kind]:
            return rows
        places = tf.where(rows == _UNKNOWN)
        disguised = self.tables[kind.value].lookup(disguise(tf.gather(tokens, places[:, 0])))
        return tf.tensor_scatter_nd_update(rows, places, disguised)

    def _rows(self, tokens: dict[Kind, tf.RaggedTensor], count: tf.Tensor) -> tf.RaggedTensor:
        parts = [self._look_up(kind, values) for kind, values in tokens.items()]
        if not parts:
            splits = tf.zeros([count + 1], tf.int64)
            return tf.RaggedTensor.from_row_splits(tf.zeros([0], tf.int32), splits, validate=False)
        return tf.concat(parts, axis=1)

    def _look_up(self, kind: Kind, tokens: tf.RaggedTensor) -> tf.RaggedTensor:
        rows = self._own_rows(kind, tokens.values)
        if not self._bins:
            return keep_values(tokens.with_values(rows), rows != _UNKNOWN)
        places = tf.where(rows == _UNKNOWN)
        unknown = tf.gather(tokens.values, places[:, 0])
        if kind == Kind.TRIGRAM:
            unknown = " " + tf.strings.as_string(unknown)  # No word or n-gram has a space.
        bins = tf.cast(tf.strings.to_hash_bucket_fast(unknown, self._bins), tf.int32)
        return tokens.with_values(tf.tensor_scatter_nd_update(rows, places, self._first_bin + bins))


def _lookup_table(kind: Kind, tokens: list[str], first_row: int) -> tf.lookup.StaticHashTable:
    if kind == Kind.TRIGRAM:
        keys = tf.constant(list(map(pack_trigram, tokens)), tf.int64)
    else:
        keys = tf.constant(tokens)
    rows = tf.range(first_row, first_row + len(tokens))
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, rows), _UNKNOWN)
