"""Words to the paper's tokens: unigrams, word n-grams and character trigrams."""

from typing import NamedTuple

import tensorflow as tf

from amzn_match.config import TokenSettings
from amzn_match.text.rules import TextRules
from amzn_match.text.vocabulary import CODE_POINTS, DISGUISE_MARK, DISGUISES, JOINER, Kind


class Tokens(NamedTuple):
    """The tokens of many texts. Those within a word are worked out once per distinct word.

    A trigram is an integer, its three code points packed, which is far cheaper than a string.
    """

    words: tf.RaggedTensor
    """For each text, its words as indices among the distinct ones."""
    distinct_words: tf.Tensor
    within_words: dict[Kind, tf.RaggedTensor]
    """For each distinct word: `milk`, and `#mi`, `mil`, `ilk`, `lk#`."""
    across_words: dict[Kind, tf.RaggedTensor]
    """For each text: `chocolate#milk`, and `e#m`."""


def make_tokens(words: tf.RaggedTensor, settings: TokenSettings, rules: TextRules) -> Tokens:
    distinct, indices = tf.unique(words.values)
    word_indices = words.with_values(indices)
    padded = tf.strings.unicode_decode(JOINER + distinct + JOINER, "UTF-8")
    points = padded.with_values(tf.cast(padded.values, tf.int64))

    within, across = {}, {}
    if settings.unigrams:
        within[Kind.UNIGRAM] = tf.RaggedTensor.from_row_splits(
            distinct, tf.range(tf.size(distinct, tf.int64) + 1), validate=False
        )
    if settings.ngrams:
        widths = list(range(2, settings.ngram_width + 1))
        across[Kind.NGRAM] = tf.strings.ngrams(words, widths, JOINER)
    if settings.trigrams:
        inner = _windows(points, 3)
        within[Kind.TRIGRAM] = inner[0].with_values(_pack(*(part.values for part in inner)))
        across[Kind.TRIGRAM] = _crossing_trigrams(
            word_indices, points, settings.crossing_trigrams, rules
        )
    return Tokens(word_indices, tf.size(distinct), within, across)


def _crossing_trigrams(
    words: tf.RaggedTensor, points: tf.RaggedTensor, everywhere: bool, rules: TextRules
) -> tf.RaggedTensor:
    firsts = tf.gather(points.values, points.row_starts() + 1)
    lasts = tf.gather(points.values, points.row_limits() - 2)
    left, right = _windows(words, 2)
    if not everywhere:
        kept = tf.gather(_is_unspaced(lasts, rules), left.values)
        kept &= tf.gather(_is_unspaced(firsts, rules), right.values)
        left, right = keep_values(left, kept), keep_values(right, kept)
    before, after = tf.gather(lasts, left.values), tf.gather(firsts, right.values)
    return left.with_values(_pack(before, ord(JOINER), after))


def _is_unspaced(points: tf.Tensor, rules: TextRules) -> tf.Tensor:
    starts, stops = (
        tf.constant(side, tf.int64) for side in zip(*rules.unspaced_ranges, strict=True)
    )
    return tf.reduce_any((points[:, None] >= starts) & (points[:, None] < stops), axis=1)


def keep_values(rows: tf.RaggedTensor, kept: tf.Tensor) -> tf.RaggedTensor:
    """tf.ragged.boolean_mask by a flat mask, without that function's run-time checks."""
    kept_before = tf.pad(tf.cumsum(tf.cast(kept, tf.int64)), [[1, 0]])
    return tf.RaggedTensor.from_row_splits(
        tf.gather(rows.values, tf.where(kept)[:, 0]),
        tf.gather(kept_before, rows.row_splits),
        validate=False,
    )


def _windows(rows: tf.RaggedTensor, width: int) -> list[tf.RaggedTensor]:
    """Every run of `width` neighbours within a row: their first members, their second, ..."""
    starts = rows.row_starts()
    places = tf.ragged.range(starts, tf.maximum(starts, rows.row_limits() - (width - 1)))
    return [places.with_values(tf.gather(rows.values, places.values + at)) for at in range(width)]


def _pack(first: tf.Tensor | int, second: tf.Tensor | int, third: tf.Tensor | int) -> tf.Tensor:
    return (first * CODE_POINTS + second) * CODE_POINTS + third


def disguise(tokens: tf.Tensor) -> tf.Tensor:
    """The names under which a vocabulary lists words that it must not spell out: `~4711`."""
    return DISGUISE_MARK + tf.strings.as_string(tf.strings.to_hash_bucket_fast(tokens, DISGUISES))
