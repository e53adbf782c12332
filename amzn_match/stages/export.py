"""A model folder to a numbered SavedModel."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xxhash

from amzn_match import artifacts
from amzn_match.artifacts.exports import add_export, latest_export
from amzn_match.artifacts.folders import staging
from amzn_match.config import ModelSettings, PublishSettings
from amzn_match.model.tokenizer import Tokenizer
from amzn_match.retrieval.build.builder import copy_ranking_files
from amzn_match.schema import EXTRA_ASSETS_FOLDER
from amzn_match.text.vocabulary import Vocabulary
from amzn_match.training.encoders import restore_model, taught_model, weights_of
from amzn_match.training.saved_model import write_saved_model
from amzn_match.training.teacher.lesson import Lesson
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
            manifest = model.derive("export", fingerprint, **_write(Path(model_dir), model, folder))
            manifest.write(folder, folder.rglob("*"))
            yield folder
            _log.info("Exported %s.", add_export(export_dir, folder, publish.keep_versions))


def _write(model_dir: Path, manifest: artifacts.Manifest, folder: Path) -> dict[str, Any]:
    """Writes the SavedModel, and returns the facts that the export adds to its model's."""
    facts, checkpoint = manifest.facts, model_dir / manifest.facts["checkpoint"]
    vocabulary = Vocabulary.load(checkpoint, manifest)
    settings = ModelSettings.pick(manifest.settings)
    model = restore_model(checkpoint, vocabulary, facts["plan"]["embedding_dim"], settings)
    extras = model_dir / facts.get("calibration", facts["checkpoint"])  # The latter in format 2.
    if lesson := Lesson.load(extras):
        model, vocabulary = taught_model(model, vocabulary, lesson), lesson.vocabulary(vocabulary)
    write_saved_model(model, Tokenizer(vocabulary), folder)
    (folder / EXTRA_ASSETS_FOLDER).mkdir()
    copy_ranking_files(extras, folder / EXTRA_ASSETS_FOLDER)
    write_warm_up(folder / EXTRA_ASSETS_FOLDER / WARM_UP_FILE)
    weights = [
        xxhash.xxh3_128_hexdigest(part.data) for part in weights_of(model.inference_variables())
    ]
    return {
        # Of all that decides its vectors.
        "model_fingerprint": artifacts.fingerprint(weights, dataclasses.asdict(vocabulary)),
        "bins": vocabulary.bins,
        "taught": list(lesson.taught) if lesson else [],
    }
