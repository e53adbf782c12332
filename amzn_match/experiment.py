"""The `experiment` command."""

from amzn_match.cli.command import Command
from amzn_match.cli.flags import Arguments
from amzn_match.config import DataSettings, InputSettings, OnlineSettings
from amzn_match.errors import UserError


def run(arguments: Arguments) -> None:
    """Give the verdict of an A/B or interleaving test."""
    if not arguments.logs:
        raise UserError("Give --logs: the server's events, or a log with an arm column.")
    from amzn_match.stages.experiment import analyze_experiment

    test, inputs = arguments.settings(OnlineSettings), arguments.settings(InputSettings)
    analyze_experiment(arguments.logs, test, inputs, arguments.settings(DataSettings))


COMMAND = Command(
    "experiment",
    run,
    required=(),
    optional=(
        "logs",
        "metric",
        "test_name",
        "arms",
        "arm_share",
        "log_columns",
        "event_names",
        "encoding",
    ),
)

if __name__ == "__main__":
    COMMAND.main()
