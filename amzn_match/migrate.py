"""The `migrate` command."""

from amzn_match.cli.command import Command
from amzn_match.cli.flags import Arguments


def run(arguments: Arguments) -> None:
    """Convert an index of version 0.2.0, so that it opens at once and without TensorFlow."""
    from amzn_match.stages.migrate import migrate_index

    migrate_index(arguments.path("index_dir"), arguments.path("output_dir"))


COMMAND = Command("migrate", run, required=("index_dir",), optional=("output_dir",))

if __name__ == "__main__":
    COMMAND.main()
