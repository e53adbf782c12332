"""The `preprocess` command."""

from amzn_match.cli.command import Command, fewer_pauses
from amzn_match.cli.flags import Arguments
from amzn_match.config import DataSettings, InputSettings, SeedSettings, TokenSettings


@fewer_pauses()
def run(arguments: Arguments) -> None:
    """Turn logs and a catalogue into TFRecords, held-out queries and a vocabulary."""
    from amzn_match.stages.preprocess import preprocess

    preprocess(
        arguments.logs,
        arguments["catalog"],
        arguments.path("data_dir", may_be_url=True),
        arguments.settings(DataSettings),
        arguments.settings(TokenSettings),
        arguments.settings(InputSettings),
        arguments["seed"],
        arguments["beam_option"],
        arguments.path("scratch_dir", may_be_url=True),
        arguments.path("judged_queries"),
    )


COMMAND = Command(
    "preprocess",
    run,
    required=("catalog", "data_dir"),
    optional=("logs", "judged_queries", "beam_option", "scratch_dir"),
    settings=(InputSettings, DataSettings, TokenSettings, SeedSettings),
    common=("logs", "log_columns", "catalog_columns"),
)

if __name__ == "__main__":
    COMMAND.main()
