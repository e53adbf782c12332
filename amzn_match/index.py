"""The `index` command."""

from amzn_match.artifacts import latest_export, read_manifest
from amzn_match.cli.command import Command
from amzn_match.cli.flags import Arguments
from amzn_match.config import InputSettings


def run(arguments: Arguments) -> None:
    """Index a catalogue with the latest export."""
    version = latest_export(arguments.path("export_dir"))
    arguments.check_against(read_manifest(version, "export"), version)
    from amzn_match.stages.index import build_index

    build_index(
        version,
        arguments["catalog"],
        arguments.path("index_dir"),
        arguments.settings(InputSettings),
    )


COMMAND = Command(
    "index", run, required=("export_dir", "catalog", "index_dir"), settings=(InputSettings,)
)

if __name__ == "__main__":
    COMMAND.main()
