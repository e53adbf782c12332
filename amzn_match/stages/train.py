"""A data folder to a model folder."""

import contextlib
import dataclasses
import functools
import itertools
import logging
import shutil
from collections.abc import Callable
from pathlib import Path

import pyarrow.parquet as pq

from amzn_match import artifacts
from amzn_match.config import ModelSettings, RunSettings, TrainSettings
from amzn_match.retrieval.build.behavior import BEHAVIOR_FILE
from amzn_match.retrieval.build.words.importance import IMPORTANCE_FILE, count_terms
from amzn_match.retrieval.ranking.calibration import Calibration
from amzn_match.retrieval.stores.lexical import stem
from amzn_match.schema import COMMON_QUERIES_FILE
from amzn_match.settings import as_dict
from amzn_match.text.normalizer import Normalizer
from amzn_match.training import validation
from amzn_match.training.calibration import calibrate
from amzn_match.training.checkpoints import stored_width
from amzn_match.training.distribute.placement import (
    Placement,
    explaining_lost_workers,
    make_strategy,
)
from amzn_match.training.encoders import model_encoder, restore_model
from amzn_match.training.history import sample_chosen_pairs, write_behavior
from amzn_match.training.input.data import TrainingData
from amzn_match.training.language import detect_language
from amzn_match.training.loop import Loop
from amzn_match.training.plan import full_width
from amzn_match.training.progress import Progress, find_first_phase, list_checkpoints, saved_runs
from amzn_match.training.recipe import Recipe
from amzn_match.training.teacher.lesson import Lesson
from amzn_match.training.teacher.teaching import UNREACHABLE, Choice, choose_teacher, teach
from amzn_match.training.warm_start import WarmStart

_EXTRAS = "calibration"
# These settings shape no trained weight, so another value repeats only what follows training.
_AFTER_TRAINING = ("language", "teacher")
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
    language = settings.language
    language = detect_language(data.catalog["title"]) if language == "auto" else language
    stem([], language)  # Refuses an unknown language now, not after training.
    start = WarmStart(warm_start) if warm_start else None
    trained = start.settings(model) if start else model
    recipe_id, lineage = _identify(data, model_dir, trained, settings, seed, start)
    fingerprint = artifacts.fingerprint(lineage, settings.steps)
    get_teacher = functools.cache(
        lambda: choose_teacher(settings, model, data.vocabulary, language)
    )
    # Several workers must agree on what to do, so with them it never depends on the network.
    is_alone = not strategy.cluster_resolver
    if _is_finished(model_dir, fingerprint, settings, get_teacher if is_alone else None):
        _log.info("%s is up to date.", model_dir)
        return
    artifacts.refuse_other_manifest(model_dir, "model")

    for folder, _ in itertools.islice(saved_runs(model_dir, lineage), 1):
        trained = dataclasses.replace(trained, embedding_dim=stored_width(folder))
    is_quick = settings.teacher == "none" or (is_alone and not get_teacher().model)
    recipe = Recipe(data, trained, settings, seed, is_quick)
    judged = validation.validation_queries(data)
    placement = recipe.placement(strategy, run)
    with artifacts.locked(model_dir) if placement.is_chief else contextlib.nullcontext():
        if placement.is_chief:
            basis = ", by the titles" if settings.language == "auto" else ""
            _log.info("Language: %s%s.", language, basis)
            get_teacher()  # A faulty one is refused now too.
        checkpoint, progress = _run(recipe, placement, model_dir, lineage, judged, run, start)
        placement.wait_for_workers()
        if not placement.is_chief:
            return
        # Shards of the trainer's size fit into the memory that it leaves to TensorFlow's pool.
        width = recipe.plan.embedding_dim
        shards = min(placement.workers * sum(map(len, placement.shards.values())), width)
        early = find_first_phase(model_dir, lineage, progress)
        restored = restore_model(early or checkpoint, data.vocabulary, width, trained, shards)
        teacher, judged = get_teacher(), judged if early else None
        caches = [model_dir, *([start.folder] if start else [])]
        lesson, taught = teach(teacher, data, restored, full_width(data, model), judged, caches)
        encoder = model_encoder(data.vocabulary, restored, lesson)
        del restored
        calibration = calibrate(data, encoder, judged, language)

        name = artifacts.fingerprint(fingerprint, settings.language, settings.teacher, teacher.note)
        extras = model_dir / f"{_EXTRAS}-{name}"
        _save_extras(extras, data, calibration, lesson, language)
        data.vocabulary.save(checkpoint)
        facts = data.manifest.facts | {
            "checkpoint": checkpoint.relative_to(model_dir).as_posix(),
            "calibration": extras.name,
            "data_fingerprint": data.manifest.fingerprint,
            "language": language,
            "teacher": taught,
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


def _save_extras(
    folder: Path, data: TrainingData, calibration: Calibration, lesson: Lesson | None, language: str
) -> None:
    """Writes all that the model has beside its checkpoint."""
    calibration.save(folder)
    if lesson:
        lesson.save(folder)
    write_behavior(data, folder / BEHAVIOR_FILE)
    titles, normalizer = data.catalog["title"], Normalizer(data.vocabulary.rules)
    counts = count_terms(sample_chosen_pairs(data), titles, normalizer, language, early=False)
    pq.write_table(counts, folder / IMPORTANCE_FILE)
    if (data.folder / COMMON_QUERIES_FILE).exists():  # Format 2 lacks it.
        shutil.copyfile(data.folder / COMMON_QUERIES_FILE, folder / COMMON_QUERIES_FILE)


def _is_finished(
    model_dir: Path,
    fingerprint: str,
    settings: TrainSettings,
    get_teacher: Callable[[], Choice] | None,
) -> bool:
    """Whether the folder has this model. One that missed its teacher is not, once that is there."""
    if not artifacts.is_current(model_dir, "model", fingerprint):
        return False
    manifest = artifacts.read_manifest(model_dir, "model")
    if "teacher" not in manifest.settings:  # Format 2 had none, and no automatic language.
        is_same_language = settings.language in ("auto", manifest.settings["language"])
        return is_same_language and settings.teacher in ("auto", "none")
    if any(manifest.settings.get(name) != getattr(settings, name) for name in _AFTER_TRAINING):
        return False
    return not (UNREACHABLE in manifest.facts["teacher"] and get_teacher and get_teacher().model)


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
        del endless["teacher"]
        recipe_id = artifacts.fingerprint(data.manifest.fingerprint, endless, seed)
        if not start:
            return recipe_id, recipe_id
        # A model that replaced its own starting point is not trained again from itself.
        if start.manifest.facts.get("recipe") == recipe_id:
            return recipe_id, start.manifest.facts["lineage"]
        return recipe_id, artifacts.fingerprint(recipe_id, start.manifest.fingerprint)

    # The stemmer shapes no weight, but it is part of the fingerprints of format 2's checkpoints.
    usual, own = with_language("english"), with_language(settings.language)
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

    def validate() -> float:
        assert judged
        return validation.Sample.of(data, judged, trainer.embed).mean_log_rank()

    loop = Loop(
        trainer,
        recipe.source(),
        model_dir,
        lineage,
        Progress.start(recipe.plan.steps, validates=judged is not None),
        run.checkpoint_steps,
        validate=validate if judged else None,
        may_stop_early=recipe.settings.steps is None,
    )
    checkpoint = loop.run()
    trainer.release()
    return checkpoint, loop.progress
