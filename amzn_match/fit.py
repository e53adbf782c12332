"""The `fit` command."""

from pathlib import Path

from amzn_match import evaluate, export, index, preprocess, train
from amzn_match.artifacts import read_manifest
from amzn_match.cli.command import Command
from amzn_match.cli.flags import Arguments
from amzn_match.config import RunSettings


def run(arguments: Arguments) -> None:
    """Run every stage, from logs to an index and a report, in OUTPUT_DIR."""
    folder, judgments = Path(arguments.path("output_dir")), evaluate.judgment_files(arguments)
    for name in ("data", "model", "export", "index"):
        arguments[f"{name}_dir"] = str(folder / name)
    from amzn_match.stages.evaluate import remove_report
    from amzn_match.training.placement import reserve_devices

    reserve_devices(arguments.settings(RunSettings))
    for stage in (preprocess, train, export, index):
        stage.run(arguments)
    remove_report(folder)
    if judgments or read_manifest(folder / "data", "data").facts["held_out_queries"]:
        evaluate.run(arguments)
    else:
        print("No queries were held out, so there is no report.")


COMMAND = Command(
    "fit",
    run,
    required=("catalog", "output_dir"),
    optional=(
        *preprocess.COMMAND.optional,
        "warm_start",
        "queries",
        "qrels",
        "live_run",
        "precision",
    ),
    settings=list(dict.fromkeys([*preprocess.COMMAND.settings, *train.COMMAND.settings])),
)

if __name__ == "__main__":
    COMMAND.main()
