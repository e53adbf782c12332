"""The `update` command."""

from amzn_match.artifacts import read_manifest
from amzn_match.cli.command import Command
from amzn_match.cli.flags import Arguments
from amzn_match.config import InputSettings, PublishSettings
from amzn_match.errors import UserError


def run(arguments: Arguments) -> None:
    """Add, change and delete some of an index's products, or change their prices and stock."""
    index_dir = arguments.path("index_dir")
    if not (arguments["changes"] or arguments["deletions"]):
        raise UserError("Give --changes, --deletions or both.")
    arguments.check_against(read_manifest(index_dir, "index"), index_dir)
    from amzn_match.stages.index import update_index

    update_index(
        index_dir,
        arguments.path("changes"),
        arguments.path("deletions"),
        arguments.settings(InputSettings),
        arguments.settings(PublishSettings),
    )


COMMAND = Command(
    "update",
    run,
    required=("index_dir",),
    optional=("changes", "deletions"),
    settings=(InputSettings, PublishSettings),
)

if __name__ == "__main__":
    COMMAND.main()
