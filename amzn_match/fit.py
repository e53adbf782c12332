"""The `fit` command."""

from pathlib import Path

from amzn_match import evaluate, preprocess, train
from amzn_match.artifacts import read_manifest
from amzn_match.cli.command import Command
from amzn_match.cli.flags import Arguments
from amzn_match.config import InputSettings, PublishSettings, RunSettings


def run(arguments: Arguments) -> None:
    """Run every stage, from logs to an index and a report, in OUTPUT_DIR."""
    folder, judgments = Path(arguments.path("output_dir")), evaluate.judgment_files(arguments)
    for name in ("data", "model", "export", "index"):
        arguments[f"{name}_dir"] = str(folder / name)
    from amzn_match.evaluation import gate
    from amzn_match.stages.evaluate import remove_report
    from amzn_match.stages.export import exporting
    from amzn_match.stages.index import build_index, live_facts
    from amzn_match.training.distribute.placement import reserve_devices

    reserve_devices(arguments.settings(RunSettings))
    inputs, publish = arguments.settings(InputSettings), arguments.settings(PublishSettings)
    preprocess.run(arguments)
    data, live = read_manifest(folder / "data", "data"), live_facts(folder / "index")
    if not publish.force and live.get("data_fingerprint") != data.fingerprint:
        # Now, so that bad data costs no training and leaves the last model alone.
        gate.enforce(gate.check_data(data.facts, live), folder / "index", force=False)
    train.run(arguments)
    with exporting(folder / "model", folder / "export", publish) as export:
        build_index(
            export, arguments["catalog"], folder / "index", inputs, publish, folder / "data"
        )
    remove_report(folder)
    if judgments or data.facts["held_out_queries"]:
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
    common=("logs", "log_columns", "catalog_columns", "live_run", "teacher", "force"),
    settings=list(
        dict.fromkeys([*preprocess.COMMAND.settings, *train.COMMAND.settings, PublishSettings])
    ),
)

if __name__ == "__main__":
    COMMAND.main()
