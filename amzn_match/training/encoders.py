"""A checkpoint or a SavedModel as the compact encoder that search runs."""

import collections
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from amzn_match.artifacts import Manifest
from amzn_match.config import ModelSettings
from amzn_match.errors import UserError
from amzn_match.model import text as _  # noqa: F401  It registers the SavedModel's text ops.
from amzn_match.model.embedding import split_columns
from amzn_match.model.towers import VARIANCE_EPSILON, TwoTowerModel
from amzn_match.retrieval.stores.encoder import CHECK_TEXTS, Encoder
from amzn_match.retrieval.stores.quantized import QuantizedVectors
from amzn_match.schema import Tower
from amzn_match.text.vocabulary import Kind, Vocabulary, unpack_trigram
from amzn_match.training.checkpoints import restore_parts

_ROWS_AT_ONCE = 4096


def restore_model(
    checkpoint: Path, vocabulary: Vocabulary, width: int, settings: ModelSettings, shards: int = 1
) -> TwoTowerModel:
    """The whole model on one device, for inference."""
    model = TwoTowerModel(vocabulary.rows, width, split_columns(width, shards), settings, None)
    parts = [*model.table_parts(), *model.other_parts()]
    restore_parts(checkpoint, parts)
    if not all(tf.math.is_finite(tf.reduce_sum(part.variable)) for part in parts):
        raise UserError(f"The model in {checkpoint} diverged. Train with a lower --learning_rate.")
    model.trainable = False
    return model


def weights_of(variables: Sequence[tf.Variable]) -> list[np.ndarray]:
    """Views, since a copy of the table would double the memory."""
    return [np.asarray(memoryview(variable.read_value_no_copy())) for variable in variables]


def model_encoder(vocabulary: Vocabulary, model: TwoTowerModel) -> Encoder:
    by_name = collections.defaultdict(list)
    for part in (*model.table_parts(), *model.other_parts()):
        by_name[part.name].append(part.variable)
    return _compact_encoder(vocabulary, list(by_name.values()))


def _compact_encoder(vocabulary: Vocabulary, tensors: Sequence[Sequence[tf.Variable]]) -> Encoder:
    """Takes the table, then any gamma, beta, mean and variance of each tower, all as shards."""
    shards, *others = map(weights_of, tensors)
    rows, width = len(shards[0]), sum(shard.shape[1] for shard in shards)
    blocks = (
        np.hstack([shard[start : start + _ROWS_AT_ONCE] for shard in shards])
        for start in range(0, rows, _ROWS_AT_ONCE)
    )
    table = QuantizedVectors.of(blocks, rows, width)
    affine = np.tile([[[1.0], [0.0]]], (len(Tower), 1, width))
    if others:
        statistics = np.reshape([np.hstack(parts) for parts in others], (len(Tower), 4, width))
        gamma, beta, mean, variance = statistics.swapaxes(0, 1)
        scale = gamma / np.sqrt(variance + VARIANCE_EPSILON)
        affine = np.stack([scale, beta - mean * scale], axis=1)
    return Encoder.of(vocabulary, table, affine)


def convert_saved_model(source: Path, manifest: Manifest, target: Path) -> None:
    """Writes a SavedModel's encoder, with a few of the SavedModel's own vectors to check it by."""
    model, tokens = tf.saved_model.load(str(source)), {kind: [] for kind in Kind}  # type: ignore[var-annotated]
    for name, table in model.tables.items():
        is_trigram = name == Kind.TRIGRAM
        keys, rows = tf.raw_ops.LookupTableExportV2(
            table_handle=table.resource_handle,
            Tkeys=tf.int64 if is_trigram else tf.string,
            Tvalues=tf.int32,
        )
        in_order = keys.numpy()[np.argsort(rows)].tolist()
        tokens[Kind(name)] = list(map(unpack_trigram if is_trigram else bytes.decode, in_order))
    whole = [[variable] for variable in model.weights]
    encoder = _compact_encoder(Vocabulary.of(tokens, manifest), whole)
    checks = model.signatures["encode_product"](text=tf.constant(CHECK_TEXTS))["embedding"]
    encoder.save(target, checks.numpy())
