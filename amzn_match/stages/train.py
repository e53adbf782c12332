"""A data folder to a model folder."""

import contextlib
import dataclasses
import logging
import shutil
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from amzn_match import artifacts
from amzn_match.config import ModelSettings, RunSettings, TrainSettings, as_dict
from amzn_match.retrieval.build.behavior import BEHAVIOR_FILE, summarize_history
from amzn_match.retrieval.stores.lexical import stem
from amzn_match.training import validation
from amzn_match.training.calibration import calibrate
from amzn_match.training.distribute.placement import (
    Placement,
    explaining_lost_workers,
    make_strategy,
)
from amzn_match.training.encoders import model_encoder, restore_model
from amzn_match.training.input.data import TrainingData
from amzn_match.training.loop import Loop
from amzn_match.training.progress import Progress, find_first_phase, list_checkpoints, saved_runs
from amzn_match.training.recipe import Recipe
from amzn_match.training.warm_start import WarmStart

_EXTRAS = "calibration"
_log = logging.getLogger(__name__)


@explaining_lost_workers()
def train(
    data_dir: artifacts.PathLike,
    model_dir: artifacts.PathLike,
    model: ModelSettings = ModelSettings(),
    settings: TrainSettings = TrainSettings(),
    run: RunSettings = RunSettings(),
    seed: int = 0,
    warm_start: artifacts.PathLike | None = None,
) -> None:
    """Trains or resumes, and then calibrates. An earlier model stays usable until this is done."""
    strategy = make_strategy(run)
    model_dir, data = Path(model_dir), TrainingData(data_dir)
    stem([], settings.language)  # Refuses an unknown language now, not after training.
    start = WarmStart(warm_start) if warm_start else None
    model = start.settings(model) if start else model
    recipe_id, lineage = _identify(data, model_dir, model, settings, seed, start)
    fingerprint = artifacts.fingerprint(lineage, settings.steps)
    is_trained = artifacts.is_current(model_dir, "model", fingerprint)
    recorded = artifacts.read_manifest(model_dir, "model").settings if is_trained else {}
    if recorded.get("language") == settings.language:
        _log.info("%s is up to date.", model_dir)
        return
    artifacts.refuse_other_manifest(model_dir, "model")

    recipe, judged = Recipe(data, model, settings, seed), validation.validation_queries(data)
    placement = recipe.placement(strategy, run)
    with artifacts.locked(model_dir) if placement.is_chief else contextlib.nullcontext():
        checkpoint, progress = _run(recipe, placement, model_dir, lineage, judged, run, start)
        placement.wait_for_workers()
        if not placement.is_chief:
            return
        # Shards of the trainer's size fit into the memory that it leaves to TensorFlow's pool.
        width = recipe.plan.embedding_dim
        shards = min(placement.workers * sum(map(len, placement.shards.values())), width)
        early = find_first_phase(model_dir, lineage, progress)
        restored = restore_model(early or checkpoint, data.vocabulary, width, model, shards)
        encoder = model_encoder(data.vocabulary, restored)
        del restored
        calibration = calibrate(data, encoder, judged if early else None, settings.language)

        extras = model_dir / f"{_EXTRAS}-{artifacts.fingerprint(fingerprint, settings.language)}"
        calibration.save(extras)
        ids, rules = data.catalog["product_id"], data.vocabulary.rules
        pq.write_table(summarize_history(data.history, ids, rules, False), extras / BEHAVIOR_FILE)
        data.vocabulary.save(checkpoint)
        facts = data.manifest.facts | {
            "checkpoint": checkpoint.relative_to(model_dir).as_posix(),
            "calibration": extras.name,
            "data_fingerprint": data.manifest.fingerprint,
            "recipe": recipe_id,
            "lineage": lineage,
            "plan": dataclasses.asdict(recipe.plan) | {"steps": progress.step},
        }
        recorded = data.manifest.settings | as_dict(model, settings)
        manifest = artifacts.Manifest("model", fingerprint, recorded, facts)
        manifest.write(model_dir, [*checkpoint.iterdir(), *extras.iterdir()])
        for folder in [
            *list_checkpoints(model_dir),
            *model_dir.glob(f"{_EXTRAS}-{'[0-9a-f]' * 16}"),
        ]:
            if folder not in (checkpoint, early, extras):
                shutil.rmtree(folder)
        _log.info("%s", calibration.describe())


def _identify(
    data: TrainingData,
    model_dir: Path,
    model: ModelSettings,
    settings: TrainSettings,
    seed: int,
    start: WarmStart | None,
) -> tuple[str, str]:
    """Fingerprints of the data and settings that shape the weights, without and with the start."""

    def with_language(language: str) -> tuple[str, str]:
        endless = as_dict(model, dataclasses.replace(settings, steps=None, language=language))
        recipe_id = artifacts.fingerprint(data.manifest.fingerprint, endless, seed)
        if not start:
            return recipe_id, recipe_id
        # A model that replaced its own starting point is not trained again from itself.
        if start.manifest.facts.get("recipe") == recipe_id:
            return recipe_id, start.manifest.facts["lineage"]
        return recipe_id, artifacts.fingerprint(recipe_id, start.manifest.fingerprint)

    # The stemmer shapes no weight, but it is part of the fingerprints of format 2's checkpoints.
    usual, own = with_language(TrainSettings.language), with_language(settings.language)
    return own if own != usual and any(saved_runs(model_dir, own[1])) else usual


def _run(
    recipe: Recipe,
    placement: Placement,
    model_dir: Path,
    lineage: str,
    judged: validation.Judged | None,
    run: RunSettings,
    start: WarmStart | None,
) -> tuple[Path, Progress]:
    """Trains to the end, and returns the last checkpoint."""
    trainer, data = recipe.trainer(placement), recipe.data
    _log.info("%s", recipe.describe(placement))
    if start:
        for replica in trainer.replicas.values():
            shared = start.fill(replica.parts(), data.vocabulary)
        _log.info("%s tokens start from %s.", f"{shared:,}", start.folder)
    loop = Loop(
        trainer,
        recipe.source(),
        model_dir,
        lineage,
        Progress.start(recipe.plan.steps, validates=judged is not None),
        run.checkpoint_steps,
        validate=partial(validation.mean_log_rank, data, trainer, judged) if judged else None,
        may_stop_early=recipe.settings.steps is None,
    )
    checkpoint = loop.run()
    trainer.release()
    return checkpoint, loop.progress
