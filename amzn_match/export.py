"""The `export` command."""

from amzn_match.artifacts import read_manifest
from amzn_match.cli.command import Command
from amzn_match.cli.flags import Arguments
from amzn_match.config import PublishSettings


def run(arguments: Arguments) -> None:
    """Write a trained model as a SavedModel in EXPORT_DIR/<number>."""
    model_dir = arguments.path("model_dir")
    arguments.check_against(read_manifest(model_dir, "model"), model_dir)
    from amzn_match.stages.export import export

    export(model_dir, arguments.path("export_dir"), arguments.settings(PublishSettings))


COMMAND = Command("export", run, required=("model_dir", "export_dir"), optional=("keep_versions",))

if __name__ == "__main__":
    COMMAND.main()
