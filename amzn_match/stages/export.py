"""A model folder to a numbered SavedModel."""

import contextlib
import logging
import shutil
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf
import xxhash

from amzn_match import artifacts
from amzn_match.artifacts.exports import add_export, latest_export
from amzn_match.artifacts.folders import staging
from amzn_match.config import ModelSettings, PublishSettings, as_dict
from amzn_match.errors import UserError
from amzn_match.features.tokenizer import Tokenizer
from amzn_match.features.vocabulary import Vocabulary
from amzn_match.model.embedding import split_columns
from amzn_match.model.towers import TwoTowerModel
from amzn_match.retrieval.behavior import BEHAVIOR_FILE
from amzn_match.retrieval.calibration import CALIBRATION_FILE
from amzn_match.schema import EXTRA_ASSETS_FOLDER
from amzn_match.training.checkpoints import restore_parts
from amzn_match.training.saved_model import write_saved_model
from amzn_match.training.warm_up import WARM_UP_FILE, write_warm_up

_log = logging.getLogger(__name__)


def export(
    model_dir: artifacts.PathLike,
    export_dir: artifacts.PathLike,
    publish: PublishSettings = PublishSettings(),
) -> Path:
    """Adds a version to `export_dir`, unless its latest is this model. Returns its folder."""
    with exporting(model_dir, export_dir, publish):
        pass
    return latest_export(export_dir)


@contextlib.contextmanager
def exporting(
    model_dir: artifacts.PathLike, export_dir: artifacts.PathLike, publish: PublishSettings
) -> Iterator[Path]:
    """Yields the model's export. A new one gets its number only if the block succeeds.

    So TensorFlow Serving never takes up a model whose index was refused.
    """
    export_dir, model = Path(export_dir), artifacts.read_manifest(model_dir, "model", verify=True)
    # By the checkpoint's content: the same inputs can give other weights.
    fingerprint = artifacts.fingerprint(model.fingerprint, model.digests)
    artifacts.refuse_other_manifest(export_dir, kind=None)
    with artifacts.locked(export_dir):
        if artifacts.is_current(latest := latest_export(export_dir), "export", fingerprint):
            _log.info("%s is up to date.", latest)
            yield latest
            return
        with staging(export_dir) as folder:
            identity = _write(Path(model_dir) / model.facts["checkpoint"], model, folder)
            manifest = model.derive("export", fingerprint, model_fingerprint=identity)
            manifest.write(folder, folder.rglob("*"))
            yield folder
            _log.info("Exported %s.", add_export(export_dir, folder, publish.keep_versions))


def _write(checkpoint: Path, manifest: artifacts.Manifest, folder: Path) -> str:
    """Writes the SavedModel, and returns a fingerprint of all that decides its vectors."""
    vocabulary = Vocabulary.load(checkpoint, manifest)
    model = _restore(checkpoint, vocabulary, manifest)
    write_saved_model(model, Tokenizer(vocabulary), folder)
    (folder / EXTRA_ASSETS_FOLDER).mkdir()
    for name in (BEHAVIOR_FILE, CALIBRATION_FILE):
        shutil.copyfile(checkpoint / name, folder / EXTRA_ASSETS_FOLDER / name)
    write_warm_up(folder / EXTRA_ASSETS_FOLDER / WARM_UP_FILE)
    parts = [*model.table_parts(), *model.other_parts()]
    weights = [
        xxhash.xxh3_128_hexdigest(memoryview(part.variable.read_value_no_copy())) for part in parts
    ]
    reading = vocabulary.tokens, list(vocabulary.max_words.values()), as_dict(vocabulary.settings)
    return artifacts.fingerprint(weights, *reading)


def _restore(
    checkpoint: Path, vocabulary: Vocabulary, manifest: artifacts.Manifest
) -> TwoTowerModel:
    dimension, settings = (
        manifest.facts["plan"]["embedding_dim"],
        ModelSettings.pick(manifest.settings),
    )
    model = TwoTowerModel(vocabulary.rows, dimension, split_columns(dimension, 1), settings, None)
    parts = [*model.table_parts(), *model.other_parts()]
    restore_parts(checkpoint, parts)
    if not all(tf.math.is_finite(tf.reduce_sum(part.variable)) for part in parts):
        raise UserError(f"The model in {checkpoint} diverged. Train with a lower --learning_rate.")
    model.trainable = False
    return model
