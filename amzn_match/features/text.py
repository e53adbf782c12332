"""Raw text to words, in TensorFlow ops, so that every stage and the SavedModel read text alike."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_text as tf_text

from amzn_match.schema import MAX_TEXT_CHARACTERS

# A word is tokenised once in a chunk, so larger ones do less work.
_MIN_CHUNK_TEXTS, _MAX_CHUNK_TEXTS = 512, 16_384

# Folding would glue these to their neighbours: 1½ to 11/2, and Acme™ to acmetm.
_FRACTIONS = "[¼-¾⅐-⅞]"
_TRADE_MARKS = "[™℠]"
_FRACTION_SLASH = "\u2044"
# Shoppers leave out accents and apostrophes. Kana and Indic marks lie outside this range.
_OFTEN_OMITTED = r"[\x{0300}-\x{036f}'\x{2019}\x{02bc}]"

_NUMBER = r"\p{Nd}+(?:[.,/]\p{Nd}+)*"
_KATAKANA_RUN = r"[\p{Katakana}ー]+"
# Chinese and Japanese have no spaces: each character is a word, and n-grams join them up.
_IDEOGRAPH = r"[\p{Han}\p{Hiragana}]"
_NOT_TEXT = r"\p{P}\p{S}\p{Z}\p{C}"
_LETTER_RUN = rf"[^{_NOT_TEXT}\p{{Nd}}\p{{Han}}\p{{Hiragana}}\p{{Katakana}}ー]+"
_WORD = "|".join([_NUMBER, _KATAKANA_RUN, _IDEOGRAPH, _LETTER_RUN])


def normalize(texts: tf.Tensor) -> tf.Tensor:
    """Gives each text's words, with single spaces between them.

    Case, width and accents are folded, and letters are split from digits, while numbers stay
    whole: `Café SC-141 1½" 1.5mm` gives `cafe sc 141 1 1/2 1.5 mm`.
    """
    # Most texts are ASCII, for which the folding comes down to much less.
    others = tf.where(~tf.strings.regex_full_match(texts, r"[\x00-\x7f]*"))
    plain = tf.strings.lower(tf.strings.substr(texts, 0, MAX_TEXT_CHARACTERS))
    plain = tf.strings.regex_replace(plain, "'", "")
    texts = tf.tensor_scatter_nd_update(plain, others, _fold(tf.gather_nd(texts, others)))
    # With a space after every word, the punctuation to drop is that which follows a space.
    texts = tf.strings.regex_replace(" " + texts, _WORD, r"\0 ")
    return tf.strings.strip(tf.strings.regex_replace(texts, f" [{_NOT_TEXT}]+", " "))


def _fold(texts: tf.Tensor) -> tf.Tensor:
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")  # Replaces invalid bytes.
    texts = tf.strings.substr(texts, 0, MAX_TEXT_CHARACTERS, unit="UTF8_CHAR")
    texts = tf.strings.regex_replace(texts, _FRACTIONS, r" \0")
    texts = tf.strings.regex_replace(texts, _TRADE_MARKS, " ")
    texts = tf_text.normalize_utf8(tf_text.case_fold_utf8(texts), "NFD")
    texts = tf_text.normalize_utf8(tf.strings.regex_replace(texts, _OFTEN_OMITTED, ""), "NFC")
    return tf.strings.regex_replace(texts, _FRACTION_SLASH, "/")


def split_words(normalized: tf.Tensor) -> tf.RaggedTensor:
    words = tf.raw_ops.StringSplitV2(input=normalized, sep="")
    return tf.RaggedTensor.from_value_rowids(
        words.values, words.indices[:, 0], tf.size(normalized, tf.int64), validate=False
    )


def as_tensor(texts: pa.Array | pa.ChunkedArray) -> tf.Tensor:
    return tf.constant(texts.cast(pa.large_binary()).to_numpy(zero_copy_only=False), tf.string)


def normalize_all(
    texts: pa.Array | pa.ChunkedArray, normalizer: Callable[[tf.Tensor], tf.Tensor] = normalize
) -> pa.Array:
    """`normalize` for an Arrow column of any length, on all cores."""
    parts = map_chunks(lambda chunk: normalizer(as_tensor(chunk)).numpy(), texts)
    return pa.concat_arrays([pa.array(part, pa.large_string()) for part in parts])


def map_chunks(
    function: Callable[[pa.Array], np.ndarray], texts: pa.Array | pa.ChunkedArray
) -> Iterator[np.ndarray]:
    """String ops use one thread each, so chunks run side by side. There is always one chunk."""
    size = min(max(-(-len(texts) // pa.cpu_count()), _MIN_CHUNK_TEXTS), _MAX_CHUNK_TEXTS)
    chunks = [texts[at : at + size] for at in range(0, len(texts) or 1, size)]
    if len(chunks) == 1:
        yield function(chunks[0])
        return
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        yield from pool.map(function, chunks)
