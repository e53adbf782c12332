"""The `search` command."""

import dataclasses
from pathlib import Path

from amzn_match.artifacts import read_manifest
from amzn_match.cli.command import Command
from amzn_match.cli.flags import Arguments
from amzn_match.cli.tables import format_filters, format_page
from amzn_match.config import SearchSettings
from amzn_match.errors import UserError


def run(arguments: Arguments) -> None:
    """Search for one query, or write a TREC run for a file of them."""
    index_dir, settings = arguments.path("index_dir"), arguments.settings(SearchSettings)
    queries_file, run_file = arguments.path("queries"), arguments.path("run_file")
    if arguments["query"] is None and not (queries_file and run_file or arguments["list_filters"]):
        raise UserError("Give --query=TEXT, --list_filters, or --queries=FILE with --run_file=OUT.")
    arguments.check_against(read_manifest(index_dir, "index"), index_dir)
    from amzn_match.retrieval.index import Index

    index = Index.load(index_dir, arguments.path("rules"))
    if arguments["list_filters"]:
        print(format_filters(index.filters()))
        return
    if arguments["query"] is not None:
        print(format_page(index.page(arguments["query"], settings), settings))
        return
    from amzn_match.readers.judgments.trec import read_queries, write_run

    queries = read_queries(queries_file, arguments["encoding"])
    if Path(run_file).resolve() == Path(queries_file).resolve():
        raise UserError(f"--run_file would overwrite {queries_file}. Choose another name.")
    settings = dataclasses.replace(settings, cutoff=bool(settings.cutoff))
    if settings.sort or settings.offset:
        raise UserError("A TREC run is read by its scores, so it takes no --sort or --offset.")
    results = index.search_all(list(queries.values()), settings)
    scored = ([(hit.product_id, hit.score) for hit in hits] for hits in results)
    write_run(Path(run_file), zip(queries, scored, strict=True), settings.mode)
    print(f"Wrote the results of {len(queries):,} queries to {run_file}.")


COMMAND = Command(
    "search",
    run,
    required=("index_dir",),
    optional=("query", "queries", "run_file", "encoding", "rules", "list_filters"),
    settings=(SearchSettings,),
)

if __name__ == "__main__":
    COMMAND.main()
