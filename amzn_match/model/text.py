"""Runs the text rules in TensorFlow ops, for tf.data and the SavedModel."""

import pyarrow as pa
import tensorflow as tf
import tensorflow_text as tf_text

from amzn_match.schema import MAX_TEXT_CHARACTERS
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
                chunks = _translate(chunks, before, after)
            case ["lower"]:
                chunks = tf.strings.lower(chunks)
            case ["case_fold"]:
                chunks = tf_text.case_fold_utf8(chunks)
            case ["normalize", form]:
                chunks = tf_text.normalize_utf8(chunks, form)
            case ["when", pattern, inner]:
                places = tf.where(tf.strings.regex_full_match(chunks, f".*(?:{pattern}).*"))
                rewritten = _apply(inner, tf.gather_nd(chunks, places))
                chunks = tf.tensor_scatter_nd_update(chunks, places, rewritten)
            case _:
                raise ValueError(f"Unknown text rule: {step}")
    return chunks


def _translate(chunks: tf.Tensor, before: str, after: str) -> tf.Tensor:
    pairs = sorted(zip(map(ord, before), map(ord, after), strict=True))
    keys, values = (tf.constant(side) for side in zip(*pairs, strict=True))
    points = tf.strings.unicode_decode(chunks, "UTF-8")
    places = tf.searchsorted(keys[:-1], points.values)
    is_listed = tf.gather(keys, places) == points.values
    translated = tf.where(is_listed, tf.gather(values, places), points.values)
    return tf.strings.unicode_encode(points.with_values(translated), "UTF-8")


def split_words(texts: tf.Tensor) -> tf.RaggedTensor:
    """Splits at ASCII white space."""
    words = tf.raw_ops.StringSplitV2(input=texts, sep="")
    return tf.RaggedTensor.from_value_rowids(
        words.values, words.indices[:, 0], tf.size(texts, tf.int64), validate=False
    )


def as_tensor(texts: pa.Array | pa.ChunkedArray) -> tf.Tensor:
    return tf.constant(texts.cast(pa.large_binary()).to_numpy(zero_copy_only=False), tf.string)
