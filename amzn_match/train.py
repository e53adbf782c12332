"""The `train` command."""

from amzn_match.artifacts import read_manifest
from amzn_match.cli.command import Command
from amzn_match.cli.flags import Arguments
from amzn_match.config import ModelSettings, RunSettings, SeedSettings, TrainSettings


def run(arguments: Arguments) -> None:
    """Train the model. After an interruption, the same command resumes."""
    data_dir = arguments.path("data_dir")
    arguments.check_against(read_manifest(data_dir, "data"), data_dir)
    from amzn_match.stages.train import train

    train(
        data_dir,
        arguments.path("model_dir"),
        arguments.settings(ModelSettings),
        arguments.settings(TrainSettings),
        arguments.settings(RunSettings),
        arguments["seed"],
        arguments.path("warm_start"),
    )


COMMAND = Command(
    "train",
    run,
    required=("data_dir", "model_dir"),
    optional=("warm_start", "beam_option"),
    settings=(ModelSettings, TrainSettings, RunSettings, SeedSettings),
    common=("steps", "teacher", "warm_start"),
)

if __name__ == "__main__":
    COMMAND.main()
