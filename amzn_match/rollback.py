"""The `rollback` command."""

from amzn_match.cli.command import Command
from amzn_match.cli.flags import Arguments
from amzn_match.stages.rollback import rollback


def run(arguments: Arguments) -> None:
    """Put the previous index back."""
    rollback(arguments.path("index_dir"))


COMMAND = Command("rollback", run, required=("index_dir",))

if __name__ == "__main__":
    COMMAND.main()
