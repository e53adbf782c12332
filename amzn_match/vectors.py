"""The `vectors` command."""

from amzn_match.artifacts import read_manifest
from amzn_match.cli.command import Command
from amzn_match.cli.flags import Arguments
from amzn_match.config import SearchSettings, VectorSettings


def run(arguments: Arguments) -> None:
    """Write an index's vectors as Parquet, or for pgvector, OpenSearch or Elasticsearch."""
    index_dir = arguments.path("index_dir")
    arguments.check_against(read_manifest(index_dir, "index"), index_dir)
    from amzn_match.stages.vectors import write_vectors

    write_vectors(
        index_dir,
        arguments.path("output_dir"),
        arguments.settings(VectorSettings),
        arguments.settings(SearchSettings).precision,
    )


COMMAND = Command(
    "vectors",
    run,
    required=("index_dir", "output_dir"),
    optional=("precision",),
    settings=(VectorSettings,),
)

if __name__ == "__main__":
    COMMAND.main()
