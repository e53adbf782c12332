"""A checkpoint or a SavedModel as the compact encoder that search runs."""

import collections
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from amzn_match.artifacts import Manifest
from amzn_match.config import ModelSettings
from amzn_match.errors import UserError
from amzn_match.model import text as _  # noqa: F401  It registers the SavedModel's text ops.
from amzn_match.model.normalization import VARIANCE_EPSILON
from amzn_match.model.tensorflow_internals import table_contents, view_of
from amzn_match.model.towers import TwoTowerModel
from amzn_match.retrieval.stores.encoder import CHECK_TEXTS, Encoder, Taught
from amzn_match.retrieval.stores.quantized import QuantizedVectors
from amzn_match.schema import Tower
from amzn_match.text.vocabulary import Kind, Vocabulary, unpack_trigram
from amzn_match.training.checkpoints import restore_parts
from amzn_match.training.teacher.lesson import Lesson, row_blocks


def restore_model(
    checkpoint: Path, vocabulary: Vocabulary, width: int, settings: ModelSettings, shards: int = 1
) -> TwoTowerModel:
    """The whole model on one device, for inference."""
    model = TwoTowerModel(vocabulary.rows, width, shards, settings.normalization, seed=None)
    parts = [*model.table_parts(), *model.other_parts()]
    restore_parts(checkpoint, parts)
    if not all(tf.math.is_finite(tf.reduce_sum(part.variable)) for part in parts):
        raise UserError(f"The model in {checkpoint} diverged. Train with a lower --learning_rate.")
    model.trainable = False
    return model


def weights_of(variables: Sequence[tf.Variable]) -> list[np.ndarray]:
    """Views, since a copy of the table would double the memory."""
    return list(map(view_of, variables))


def taught_model(model: TwoTowerModel, vocabulary: Vocabulary, lesson: Lesson) -> TwoTowerModel:
    """A model with the teacher's columns and rows, for `lesson.vocabulary(vocabulary)`."""
    rows = lesson.vocabulary(vocabulary).rows
    taught, start = TwoTowerModel(rows, lesson.width, seed=None), 0
    (table,) = taught.table_parts()
    for block in lesson.table(weights_of([part.variable for part in model.table_parts()])):
        table.variable.scatter_update(tf.IndexedSlices(block, tf.range(start, start + len(block))))
        start += len(block)
    taught.trainable = False
    return taught


def model_encoder(
    vocabulary: Vocabulary, model: TwoTowerModel, lesson: Lesson | None = None
) -> Encoder:
    by_name = collections.defaultdict(list)
    for part in (*model.table_parts(), *model.other_parts()):
        by_name[part.name].append(part.variable)
    shards, *others = map(weights_of, by_name.values())
    if lesson:
        vocabulary = lesson.vocabulary(vocabulary)
        return _compact_encoder(vocabulary, lesson.table(shards), lesson.width, lesson.taught, [])
    return _compact_encoder(vocabulary, row_blocks(shards), model.dimension, Taught(), others)


def _compact_encoder(
    vocabulary: Vocabulary,
    blocks: Iterable[np.ndarray],
    width: int,
    taught: Taught,
    others: Sequence[Sequence[np.ndarray]],
) -> Encoder:
    """`others` are any gamma, beta, mean and variance of each tower, all as shards."""
    table = QuantizedVectors.of(blocks, vocabulary.rows, width)
    affine = np.tile([[[1.0], [0.0]]], (len(Tower), 1, width))
    if others:
        statistics = np.reshape([np.hstack(parts) for parts in others], (len(Tower), 4, width))
        gamma, beta, mean, variance = statistics.swapaxes(0, 1)
        scale = gamma / np.sqrt(variance + VARIANCE_EPSILON)
        affine = np.stack([scale, beta - mean * scale], axis=1)
    return Encoder.of(vocabulary, table, affine, taught)


def convert_saved_model(source: Path, manifest: Manifest, target: Path) -> None:
    """Writes a SavedModel's encoder, with a few of the SavedModel's own vectors to check it by."""
    model, tokens = tf.saved_model.load(str(source)), {kind: [] for kind in Kind}  # type: ignore[var-annotated]
    for name, table in model.tables.items():
        is_trigram = name == Kind.TRIGRAM
        keys, rows = table_contents(table, tf.int64 if is_trigram else tf.string)
        in_order = keys.numpy()[np.argsort(rows)].tolist()
        tokens[Kind(name)] = list(map(unpack_trigram if is_trigram else bytes.decode, in_order))
    table, *others = weights_of(model.weights)
    encoder = _compact_encoder(
        Vocabulary.of(tokens, manifest),
        row_blocks([table]),
        table.shape[1],
        Taught(*manifest.facts.get("taught", ())),
        [[values] for values in others],
    )
    checks = model.signatures["encode_product"](text=tf.constant(CHECK_TEXTS))["embedding"]
    encoder.save(target, checks.numpy())
