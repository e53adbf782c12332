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
from amzn_match.retrieval.behavior import BEHAVIOR_FILE, summarize_history
from amzn_match.retrieval.calibration import Calibration
from amzn_match.retrieval.lexical import stem
from amzn_match.training import validation
from amzn_match.training.data import TrainingData
from amzn_match.training.loop import Loop
from amzn_match.training.placement import explaining_lost_workers, make_strategy
from amzn_match.training.progress import Progress, list_checkpoints
from amzn_match.training.recipe import Recipe
from amzn_match.training.warm_start import WarmStart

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
    """Trains, or resumes. An earlier model in `model_dir` stays usable until this one is done."""
    strategy = make_strategy(run)
    model_dir, data = Path(model_dir), TrainingData(data_dir)
    stem([], settings.language)  # Refuses an unknown language now, not after training.
    start = WarmStart(warm_start) if warm_start else None
    model = start.settings(model) if start else model
    endless = as_dict(model, dataclasses.replace(settings, steps=None))
    lineage = recipe_id = artifacts.fingerprint(data.manifest.fingerprint, endless, seed)
    if start:
        # A model that replaced its own starting point is not trained again from itself.
        is_result = start.manifest.facts.get("recipe") == recipe_id
        after = artifacts.fingerprint(recipe_id, start.manifest.fingerprint)
        lineage = start.manifest.facts["lineage"] if is_result else after
    fingerprint = artifacts.fingerprint(lineage, settings.steps)
    if artifacts.is_current(model_dir, "model", fingerprint):
        _log.info("%s is up to date.", model_dir)
        return
    artifacts.refuse_other_manifest(model_dir, "model")

    recipe = Recipe(data, model, settings, seed)
    placement = recipe.placement(strategy, run)
    with artifacts.locked(model_dir) if placement.is_chief else contextlib.nullcontext():
        trainer, judged = recipe.trainer(placement), validation.validation_queries(data)
        _log.info("%s", recipe.describe(placement))
        if start:
            for replica in trainer.replicas.values():
                shared = start.fill(replica.parts(), data.vocabulary)
            _log.info("%s tokens start from %s.", f"{shared:,}", warm_start)
        loop = Loop(
            trainer,
            recipe.source(),
            model_dir,
            lineage,
            Progress.start(recipe.plan.steps, validates=judged is not None),
            run.checkpoint_steps,
            calibrate=partial(validation.calibrate, data, trainer, judged, settings.language),
            validate=partial(validation.mean_log_rank, data, trainer, judged) if judged else None,
            may_stop_early=settings.steps is None,
        )
        checkpoint = loop.run()
        if placement.is_chief:
            history = summarize_history(data.history, data.catalog["product_id"], trainer, False)
            pq.write_table(history, checkpoint / BEHAVIOR_FILE)
            data.vocabulary.save(checkpoint)
            facts = data.manifest.facts | {
                "checkpoint": checkpoint.relative_to(model_dir).as_posix(),
                "data_fingerprint": data.manifest.fingerprint,
                "recipe": recipe_id,
                "lineage": lineage,
                "plan": dataclasses.asdict(recipe.plan) | {"steps": loop.progress.step},
            }
            recorded = data.manifest.settings | as_dict(model, settings)
            manifest = artifacts.Manifest("model", fingerprint, recorded, facts)
            manifest.write(model_dir, checkpoint.iterdir())
            _remove_other_runs(model_dir, checkpoint)
            _log.info("%s", Calibration.load(checkpoint).describe())
        placement.wait_for_workers()


def _remove_other_runs(model_dir: Path, checkpoint: Path) -> None:
    run = checkpoint.name.rpartition("-")[2]
    for folder in list_checkpoints(model_dir):
        if not folder.name.endswith(run):
            shutil.rmtree(folder)
