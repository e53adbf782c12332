"""A model folder to a numbered SavedModel."""

import logging
import shutil
from pathlib import Path

import tensorflow as tf

from amzn_match import artifacts
from amzn_match.config import ModelSettings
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


def export(model_dir: artifacts.PathLike, export_dir: artifacts.PathLike) -> Path:
    """Adds a version to `export_dir`, unless its latest is this model. Returns its folder."""
    manifest = artifacts.read_manifest(model_dir, "model", verify=True)
    artifacts.refuse_other_manifest(Path(export_dir), kind=None)
    with artifacts.locked(Path(export_dir)):
        versions = artifacts.export_versions(export_dir)
        if versions and artifacts.is_current(versions[-1], "export", manifest.fingerprint):
            _log.info("%s is up to date.", versions[-1])
            return versions[-1]
        version = Path(export_dir) / str(int(versions[-1].name) + 1 if versions else 1)
        checkpoint = Path(model_dir) / manifest.facts["checkpoint"]
        with artifacts.replacing(version, "export") as folder:
            vocabulary = Vocabulary.load(checkpoint, manifest)
            model = _restore(checkpoint, vocabulary, manifest)
            write_saved_model(model, Tokenizer(vocabulary), folder)
            (folder / EXTRA_ASSETS_FOLDER).mkdir()
            for name in (BEHAVIOR_FILE, CALIBRATION_FILE):
                shutil.copyfile(checkpoint / name, folder / EXTRA_ASSETS_FOLDER / name)
            write_warm_up(folder / EXTRA_ASSETS_FOLDER / WARM_UP_FILE)
            manifest.derive("export", manifest.fingerprint).write(folder, folder.rglob("*"))
    _log.info("Exported %s.", version)
    return version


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
