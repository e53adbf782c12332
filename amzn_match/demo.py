"""The `demo` command."""

import textwrap
from pathlib import Path

from amzn_match import fit
from amzn_match.cli.command import Command
from amzn_match.cli.flags import Arguments
from amzn_match.config import SearchSettings

_COLUMN = 52


def run(arguments: Arguments) -> None:
    """Generate a small shop and its log, run `fit`, and compare a few searches with BM25."""
    from amzn_match.retrieval.index import Index
    from amzn_match.shop.simulation import SAMPLE_QUERIES, write_shop

    folder = Path(arguments.path("output_dir") or "demo_output")
    log, catalog = write_shop(folder / "shop", arguments["seed"])
    print(
        f"Generated a shop and its log in {log.parent}. Its scores prove nothing about real ones."
    )
    arguments["logs"], arguments["catalog"] = [str(log)], str(catalog)
    arguments["output_dir"] = str(folder)
    fit.run(arguments)

    index = Index.load(folder / "index")
    for query in SAMPLE_QUERIES:
        columns = [
            [hit.title for hit in index.search(query, SearchSettings(mode, k=3))] or ["(nothing)"]
            for mode in ("lexical", "hybrid")
        ]
        print(f"\n{query!r}\n  {'BM25':<{_COLUMN}}  amzn_match")
        for row in range(max(map(len, columns))):
            left, right = (textwrap.shorten("".join(c[row : row + 1]), _COLUMN) for c in columns)
            print(f"  {left:<{_COLUMN}}  {right}".rstrip())
    print(f"\nTry your own: amzn-match search --index_dir={folder / 'index'} --query='warm hat'")
    print(f"Or in a page: amzn-match serve --index_dir={folder / 'index'}")


COMMAND = Command("demo", run, required=(), optional=("output_dir", "seed"))

if __name__ == "__main__":
    COMMAND.main()
