"""Query lists, TREC judgments and TREC runs."""

import math
import re
import urllib.parse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from amzn_match.artifacts import write_text
from amzn_match.errors import UserError
from amzn_match.readers.batches import spelling_key
from amzn_match.readers.files import open_text
from amzn_match.readers.tables import explaining_failures

_QUERY_ID_HEADERS = {"id", "qid", "queryid"}


def trec_id(name: str) -> str:
    """TREC fields are split at white space, so white space within an id is percent-encoded."""
    return re.sub(r"\s", lambda space: urllib.parse.quote(space[0]), name)


def read_queries(path: str, encoding: str = "utf-8") -> dict[str, str]:
    """Reads `id<TAB>text` lines."""
    queries: dict[str, str] = {}
    for place, line in _lines(path, encoding):
        name, tab, text = line.partition("\t")
        name = trec_id(name.strip())
        if not queries and spelling_key(name) in _QUERY_ID_HEADERS:
            continue
        if not tab or not name:
            raise UserError(f"{place}: expected an id, a tab and the query.")
        if queries.setdefault(name, text.strip()) != text.strip():
            raise UserError(f"{place}: the id {name!r} is already taken. Give each query its own.")
    if not queries:
        raise UserError(f"{path} has no queries. Write one `id<TAB>text` a line.")
    return queries


def read_qrels(path: str, encoding: str = "utf-8") -> dict[str, dict[str, float]]:
    """Reads each query's grades by product."""
    return _read_numbers(path, encoding, "query_id 0 product_id grade", number_field=3)


def read_run(path: str, encoding: str = "utf-8") -> dict[str, list[str]]:
    """Reads each query's products in trec_eval's order: by score, then by id, both descending."""
    run = _read_numbers(path, encoding, "query_id Q0 product_id rank score tag", number_field=4)
    return {
        query: sorted(scores, key=lambda product: (scores[product], product), reverse=True)
        for query, scores in run.items()
    }


def write_run(
    path: Path, results: Iterable[tuple[str, Sequence[tuple[str, str, float]]]], tag: str
) -> None:
    """Writes each query's (product_id, title, score) hits, with digits enough to keep order."""
    lines = (
        f"{query} Q0 {trec_id(product)} {rank} {score:.9g} {tag}\n"
        for query, hits in results
        for rank, (product, _, score) in enumerate(hits, 1)
    )
    write_text(path, "".join(lines))


def _read_numbers(
    path: str, encoding: str, layout: str, number_field: int
) -> dict[str, dict[str, float]]:
    numbers: dict[str, dict[str, float]] = {}
    for place, line in _lines(path, encoding):
        fields = line.split()
        try:
            number = float(fields[number_field])
        except (ValueError, IndexError):
            number = math.nan
        if len(fields) != len(layout.split()) or not math.isfinite(number):
            raise UserError(f"{place}: expected `{layout}`, found {line.strip()[:80]!r}.")
        numbers.setdefault(fields[0], {})[fields[2]] = number
    return numbers


def _lines(path: str, encoding: str) -> Iterator[tuple[str, str]]:
    with explaining_failures(path, encoding), open_text(path, encoding) as file:
        lines: Iterable[tuple[int, str]] = enumerate(file, 1)
        yield from ((f"{path}, line {number}", line) for number, line in lines if line.strip())
