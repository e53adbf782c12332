"""The flags that every experiment takes."""

from pathlib import Path

from absl import app, flags, logging

from experiments.processes import ROOT

flags.FLAGS.verbosity = logging.ERROR  # type: ignore[assignment]
LOGS = flags.DEFINE_string("logs", None, "Log files or globs.")
CATALOG = flags.DEFINE_string("catalog", None, "The catalogue.", required=True)
_WORK_DIR = flags.DEFINE_string("work_dir", "runs", "For data folders, models and finished rows.")
_RESULTS_DIR = flags.DEFINE_string(
    "results_dir", str(ROOT / "experiments/results"), "For the Markdown tables and the plots."
)


def input_flags() -> list[str]:
    if not LOGS.value:
        raise app.UsageError("This experiment needs --logs.")
    return [f"--logs={LOGS.value}", f"--catalog={CATALOG.value}"]


def data_name() -> str:
    return "/".join(Path(LOGS.value or "").parts[-2:])


def work_dir() -> Path:
    return Path(_WORK_DIR.value)


def results_dir() -> Path:
    return Path(_RESULTS_DIR.value)
