"""The `preprocess` command."""

from amzn_match.cli.command import Command
from amzn_match.cli.flags import Arguments
from amzn_match.config import DataSettings, InputSettings, SeedSettings, TokenSettings


def run(arguments: Arguments) -> None:
    """Turn logs and a catalogue into TFRecords, held-out queries and a vocabulary."""
    from amzn_match.stages.preprocess import preprocess

    preprocess(
        arguments.logs,
        arguments["catalog"],
        arguments.path("data_dir"),
        arguments.settings(DataSettings),
        arguments.settings(TokenSettings),
        arguments.settings(InputSettings),
        arguments["seed"],
        arguments["beam_option"],
    )


COMMAND = Command(
    "preprocess",
    run,
    required=("catalog", "data_dir"),
    optional=("logs", "beam_option"),
    settings=(InputSettings, DataSettings, TokenSettings, SeedSettings),
)

if __name__ == "__main__":
    COMMAND.main()
