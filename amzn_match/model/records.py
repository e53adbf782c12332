"""The layout of the tf.train.Example records: one for each (query, product) pair."""

from collections.abc import Sequence
from typing import BinaryIO

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

FEATURES = {
    "query": tf.io.FixedLenFeature([], tf.string),
    "product_id": tf.io.FixedLenFeature([], tf.string),
    "product": tf.io.FixedLenFeature([], tf.string),
    "label": tf.io.FixedLenFeature([], tf.int64),
    "weight": tf.io.FixedLenFeature([], tf.float32),
    # The weight without the validation period's events: all that may be seen before calibration.
    "early_weight": tf.io.FixedLenFeature([], tf.float32),
}
# Beside the records: every pair that a shopper responded to, before sampling.
HISTORY_SCHEMA = pa.schema(
    {"query": pa.string(), "product": pa.int32()}
    | dict.fromkeys(["positive", "clicked", "early_positive", "early_clicked"], pa.int64())
)
_WRITE_ROWS = 1 << 14
_NOTHING = pa.scalar(b"", pa.large_binary())


def encode_products(catalog: pa.Table) -> pa.Array:
    """The part of a record that depends on the product alone, for each product."""
    return _encode(
        product_id=catalog["product_id"].to_pylist(), product=catalog["text"].to_pylist()
    )


def write_records(file: BinaryIO, pairs: pa.Table, encoded_products: pa.Array) -> None:
    """Writes query, product (an index into `encoded_products`), label, weight and early_weight.

    Serialised protocol buffers merge when concatenated. So each distinct value is encoded once,
    and a record is its parts joined.
    """
    parts = [(encoded_products, pairs["product"].to_numpy())]
    for name in ("query", "label", "weight", "early_weight"):
        column = pairs[name].combine_chunks().dictionary_encode()
        parts.append((_encode(**{name: column.dictionary.to_pylist()}), column.indices.to_numpy()))
    for start in range(0, len(pairs), _WRITE_ROWS):
        pieces = [values.take(rows[start : start + _WRITE_ROWS]) for values, rows in parts]
        file.write(_framed(pc.binary_join_element_wise(*pieces, _NOTHING)))


def _framed(records: pa.Array) -> pa.Buffer:
    """TFRecord's length, checksum, data, checksum. TensorFlow's writer takes one call a record."""
    lengths = _as_bytes(pc.binary_length(records).to_numpy().astype("<u8")).dictionary_encode()
    heads = pc.binary_join_element_wise(
        lengths.dictionary, _checksums(lengths.dictionary), _NOTHING
    )
    frames = pc.binary_join_element_wise(
        heads.take(lengths.indices), records, _checksums(records), _NOTHING
    )
    return frames.buffers()[2][: frames.total_values_length]


def _checksums(values: pa.Array) -> pa.Array:
    sums = np.fromiter(map(google_crc32c.value, values.to_numpy(False)), "<u4", len(values))
    return _as_bytes(((sums >> 15) | (sums << 17)) + np.uint32(0xA282EAD8))


def _as_bytes(numbers: np.ndarray) -> pa.Array:
    kind, buffers = pa.binary(numbers.itemsize), [None, pa.py_buffer(numbers)]
    return pa.Array.from_buffers(kind, len(numbers), buffers).cast(pa.large_binary())


def _encode(**columns: Sequence[str | int | float]) -> pa.Array:
    example = tf.train.Example()
    slots = []
    for name in columns:
        feature = example.features.feature[name]
        kind = {tf.string: "bytes_list", tf.int64: "int64_list", tf.float32: "float_list"}
        slots.append(getattr(feature, kind[FEATURES[name].dtype]).value)
    encoded = np.empty(len(next(iter(columns.values()))), object)
    for row, values in enumerate(zip(*columns.values(), strict=True)):
        for slot, value in zip(slots, values, strict=True):
            slot[:] = [value.encode() if isinstance(value, str) else value]
        encoded[row] = example.SerializeToString(deterministic=True)
    return pa.array(encoded, pa.large_binary())
