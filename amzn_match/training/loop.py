"""The training loop: progress bar, TensorBoard, validation, checkpoints and resuming."""

import dataclasses
import logging
import math
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

import tensorflow as tf
import tqdm

from amzn_match.artifacts import Manifest, fingerprint
from amzn_match.artifacts.files import rename_durably
from amzn_match.errors import UserError
from amzn_match.training import checkpoints
from amzn_match.training.distribute.trainer import Trainer
from amzn_match.training.input.dataset import PairSource
from amzn_match.training.progress import (
    CHECKPOINTS_FOLDER,
    Progress,
    checkpoint_name,
    find_resumable,
    list_checkpoints,
)

_SUMMARY_STEPS = 10
_LOGGED_SECONDS = 30
_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Loop:
    trainer: Trainer
    source: PairSource
    model_dir: Path
    lineage: str
    """A fingerprint of the data and of every setting but the number of steps."""
    progress: Progress
    checkpoint_steps: int
    validate: Callable[[], float] | None = None
    may_stop_early: bool = False
    _latest: Path | None = None

    def run(self) -> Path:
        """Trains to the end, from the latest checkpoint if there is one. Returns the last one."""
        self._resume()
        progress, is_chief = self.progress, self.trainer.placement.is_chief
        summaries = (
            tf.summary.create_file_writer(str(self.model_dir / "tensorboard"))
            if is_chief
            else tf.summary.create_noop_writer()
        )
        bar = tqdm.tqdm(
            desc="Training",
            total=progress.last_step,
            initial=progress.step,
            unit="step",
            mininterval=1 if sys.stderr.isatty() else _LOGGED_SECONDS,
            maxinterval=_LOGGED_SECONDS,
            disable=not (is_chief and _log.isEnabledFor(logging.INFO)),
        )
        with bar, summaries.as_default():
            if not progress.calibrated:
                early = self.validate is not None
                self._train(lambda: progress.calibration_step, early, bar)
                self.trainer.refresh_statistics(self.source.steps(0, early))
                progress.calibrated = True
                self._save()
            if progress.step < progress.last_step:
                self._train(lambda: progress.last_step, False, bar)
                self.trainer.refresh_statistics(self.source.steps(0, False))
                self._save()
        summaries.close()
        assert self._latest
        return self._latest

    def _train(self, end: Callable[[], int], early: bool, bar: tqdm.tqdm) -> None:
        progress, placement, since = self.progress, self.trainer.placement, time.perf_counter()
        source = self.source
        if placement.splits_batch:
            source = source.share(placement.worker, placement.workers)
        losses = self.trainer.train(source.steps(progress.step, early), progress.step)
        while progress.step < end():
            loss = next(losses)
            progress.step += 1
            is_summarized = progress.step % _SUMMARY_STEPS == 0
            is_checked = early and progress.step % progress.check_interval == 0
            is_saved = progress.step % self.checkpoint_steps == 0
            if is_summarized or is_checked or is_saved or progress.step == end():
                self._report_loss(float(loss), bar)  # Only now does the host wait for a device.
            if is_summarized:
                seconds, since = time.perf_counter() - since, time.perf_counter()
                pairs = _SUMMARY_STEPS * self.trainer.batch_size
                tf.summary.scalar("pairs_per_second", pairs / seconds, progress.step)
            paused = time.perf_counter()
            if is_checked and self.validate:
                self.trainer.refresh_statistics(self.source.steps(0, early))
                progress.record(self.validate(), self.may_stop_early)
                tf.summary.scalar("validation/mean_log_rank", progress.scores[-1], progress.step)
                bar.total = progress.last_step
            if is_saved and progress.step < end():
                self._save()
            since += time.perf_counter() - paused  # The rate is that of the steps alone.
            bar.update()
        losses.close()

    def _report_loss(self, loss: float, bar: tqdm.tqdm) -> None:
        step = self.progress.step
        if not math.isfinite(loss):
            raise UserError(f"Training diverged by step {step}. Lower --learning_rate.")
        tf.summary.scalar("loss", loss, step)
        bar.set_postfix_str(f"loss {loss:.4g}", refresh=False)

    def _resume(self) -> None:
        self.trainer.placement.wait_for_workers()
        if found := find_resumable(
            self.model_dir, self.lineage, self.progress, self.may_stop_early
        ):
            self._latest, self.progress = found
            for replica in self.trainer.replicas.values():
                checkpoints.restore_parts(self._latest, replica.parts())
            _log.info("Resuming from step %d.", self.progress.step)

    def _save(self) -> None:
        placement, progress = self.trainer.placement, self.progress
        run = fingerprint(self.lineage, progress.planned_steps, self.may_stop_early)
        folder = self.model_dir / CHECKPOINTS_FOLDER / checkpoint_name(progress.step, run)
        partial = folder.with_suffix(".partial")
        if placement.is_chief:
            shutil.rmtree(partial, ignore_errors=True)
            (partial / "parts").mkdir(parents=True)
        placement.wait_for_workers()
        for number, replica in self.trainer.replicas.items():
            if number == 0 or not placement.splits_batch:
                checkpoints.write_parts(partial, replica.parts())
        placement.wait_for_workers()
        if placement.is_chief:
            checkpoints.merge_parts(partial)
            manifest = Manifest("checkpoint", self.lineage, {}, dataclasses.asdict(progress))
            manifest.write(partial, partial.iterdir())
            shutil.rmtree(folder, ignore_errors=True)
            rename_durably(partial, folder)
            # The one before the validation period stays, for calibration and for a longer run.
            kept = {folder.name, checkpoint_name(progress.calibration_step, run)}
            for older in list_checkpoints(self.model_dir):
                if older.name.endswith(run) and older.name not in kept:
                    shutil.rmtree(older)
        self._latest = folder
