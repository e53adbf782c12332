"""Runs the text rules in TensorFlow ops, for tf.data and the SavedModel."""

from collections.abc import Mapping

import pyarrow as pa
import tensorflow as tf
import tensorflow_text as tf_text

from amzn_match.model.tensorflow_internals import split_at_white_space
from amzn_match.schema import MAX_TEXT_CHARACTERS
from amzn_match.text.normalizer import case_foldings
from amzn_match.text.rules import Step, TextRules


def normalize(texts: tf.Tensor, rules: TextRules) -> tf.Tensor:
    """Gives each text's words, with single spaces between them."""
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")  # Replaces invalid bytes.
    chunks = split_words(tf.strings.substr(texts, 0, MAX_TEXT_CHARACTERS, unit="UTF8_CHAR"))
    distinct, indices = tf.unique(chunks.values)
    words = split_words(_apply(rules.steps, " " + distinct + " "))
    own = tf.gather(words, indices)
    return tf.strings.unsorted_segment_join(
        own.values, tf.gather(chunks.value_rowids(), own.value_rowids()), tf.size(texts), " "
    )


def _apply(steps: list[Step], chunks: tf.Tensor) -> tf.Tensor:
    for step in steps:
        match step:
            case ["replace", pattern, rewrite]:
                chunks = tf.strings.regex_replace(chunks, pattern, rewrite)
            case ["translate", before, after]:
                chunks = _substitute(chunks, dict(zip(before, after, strict=True)))
            case ["lower"]:
                chunks = tf.strings.lower(chunks)
            case ["case_fold"]:
                # CaseFoldUTF8 needs a data file of ICU's, which some builds of TensorFlow Serving
                # lack. NFC and NFD are compiled into ICU itself.
                chunks = tf_text.normalize_utf8(_substitute(chunks, case_foldings()), "NFC")
            case ["normalize", form]:
                chunks = tf_text.normalize_utf8(chunks, form)
            case ["when", pattern, inner]:
                places = tf.where(tf.strings.regex_full_match(chunks, f".*(?:{pattern}).*"))
                rewritten = _apply(inner, tf.gather_nd(chunks, places))
                chunks = tf.tensor_scatter_nd_update(chunks, places, rewritten)
            case _:
                raise ValueError(f"Unknown text rule: {step}")
    return chunks


def _substitute(chunks: tf.Tensor, replacements: Mapping[str, str]) -> tf.Tensor:
    """Replaces single characters."""
    listed = sorted(replacements)
    keys = tf.constant(list(map(ord, listed)))
    values = tf.constant([replacements[character] for character in listed])
    points = tf.strings.unicode_decode(chunks, "UTF-8")
    places = tf.searchsorted(keys[:-1], points.values)
    is_listed = tf.gather(keys, places) == points.values
    unchanged = tf.strings.unicode_encode(points.values[:, None], "UTF-8")
    characters = tf.where(is_listed, tf.gather(values, places), unchanged)
    return tf.strings.unsorted_segment_join(characters, points.value_rowids(), tf.size(chunks))


def split_words(texts: tf.Tensor) -> tf.RaggedTensor:
    """Splits at ASCII white space."""
    words, owners = split_at_white_space(texts)
    return tf.RaggedTensor.from_value_rowids(
        words, owners, tf.size(texts, tf.int64), validate=False
    )


def as_tensor(texts: pa.Array | pa.ChunkedArray) -> tf.Tensor:
    return tf.constant(texts.cast(pa.large_binary()).to_numpy(zero_copy_only=False), tf.string)
