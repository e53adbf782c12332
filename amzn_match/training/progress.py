"""How far a run has come, and which saved checkpoints it may resume from."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

from amzn_match.artifacts import is_current, read_manifest

CHECKPOINTS_FOLDER = "checkpoints"
_NAME = re.compile(r"step-\d+-[0-9a-f]{16}(\.partial)?")
_FINISHING_SHARE = 0.15
_PATIENCE = 2
_CHECKS = 8


@dataclasses.dataclass
class Progress:
    """A run with validation queries has two phases.

    The first leaves them out, and its last checkpoint is calibrated on them. The second finishes on
    all data.
    """

    planned_steps: int
    finishing_steps: int
    last_step: int
    step: int = 0
    calibrated: bool = False
    """Whether the first phase is over."""
    scores: list[float] = dataclasses.field(default_factory=list)

    @classmethod
    def start(cls, steps: int, validates: bool) -> Progress:
        return cls(steps, int(steps * _FINISHING_SHARE) if validates else 0, steps)

    @property
    def calibration_step(self) -> int:
        return self.last_step - self.finishing_steps

    @property
    def check_interval(self) -> int:
        return max(self.planned_steps // _CHECKS, 1)

    def record(self, score: float, may_stop: bool) -> None:
        """Ends the first phase once the validation score has stopped falling."""
        self.scores.append(score)
        if may_stop and min(self.scores) < min(self.scores[-_PATIENCE:]):
            self.last_step = self.step + self.finishing_steps

    def resumed(self, saved: Progress, may_stop_early: bool) -> Progress | None:
        """Where a saved run leaves this one, or None if this one would not have passed there."""
        has_stopped_early = saved.last_step < saved.planned_steps
        if saved.planned_steps == self.planned_steps and (may_stop_early or not has_stopped_early):
            return saved
        if saved.step <= min(saved.calibration_step, self.calibration_step):
            return dataclasses.replace(self, step=saved.step)
        return None


def checkpoint_name(step: int, run: str) -> str:
    return f"step-{step:08}-{run}"


def list_checkpoints(model_dir: Path) -> list[Path]:
    """Ours only, whole or not, the latest first."""
    folders = (model_dir / CHECKPOINTS_FOLDER).glob("step-*")
    return sorted((folder for folder in folders if _NAME.fullmatch(folder.name)), reverse=True)


def saved_runs(model_dir: Path, lineage: str) -> Iterator[tuple[Path, Progress]]:
    """The whole checkpoints of the same data and settings, whatever `--steps`, the latest first."""
    for folder in list_checkpoints(model_dir):
        if not folder.suffix and is_current(folder, "checkpoint", lineage):
            yield folder, Progress(**read_manifest(folder, "checkpoint").facts)


def find_resumable(
    model_dir: Path, lineage: str, fresh: Progress, may_stop_early: bool
) -> tuple[Path, Progress] | None:
    for folder, saved in saved_runs(model_dir, lineage):
        if progress := fresh.resumed(saved, may_stop_early):
            return folder, progress
    return None


def find_first_phase(model_dir: Path, lineage: str, finished: Progress) -> Path | None:
    """The checkpoint from before a run trained on the validation period."""
    step = finished.calibration_step
    runs = saved_runs(model_dir, lineage)
    return next(
        (folder for folder, saved in runs if saved.step == saved.calibration_step == step), None
    )
