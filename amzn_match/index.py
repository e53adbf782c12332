"""The `index` command."""

from amzn_match.artifacts import read_manifest
from amzn_match.artifacts.exports import latest_export
from amzn_match.cli.command import Command
from amzn_match.cli.flags import Arguments
from amzn_match.config import InputSettings, PublishSettings


def run(arguments: Arguments) -> None:
    """Index a catalogue with the latest export, and publish it if it passes the checks."""
    version = latest_export(arguments.path("export_dir"))
    arguments.check_against(read_manifest(version, "export"), version)
    from amzn_match.stages.index import build_index

    build_index(
        version,
        arguments["catalog"],
        arguments.path("index_dir"),
        arguments.settings(InputSettings),
        arguments.settings(PublishSettings),
        arguments.path("data_dir"),
    )


COMMAND = Command(
    "index",
    run,
    required=("export_dir", "catalog", "index_dir"),
    optional=("data_dir", "beam_option"),
    settings=(InputSettings, PublishSettings),
)

if __name__ == "__main__":
    COMMAND.main()
