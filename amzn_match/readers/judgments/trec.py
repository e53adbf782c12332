"""Query lists, TREC judgments and TREC runs."""

import math
import re
import urllib.parse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from amzn_match.artifacts import write_text
from amzn_match.errors import UserError
from amzn_match.readers.batches import Batch
from amzn_match.readers.formats.files import (
    MAX_ROW_BYTES,
    Piece,
    explaining_failures,
    open_text,
    oversized_row_error,
)
from amzn_match.schema import spelling_key, trec_id

_QUERY_ID_HEADERS = {"id", "qid", "queryid"}
_QRELS, _RUN = "query_id 0 product_id grade", "query_id Q0 product_id rank score tag"


def read_queries(path: str, encoding: str = "utf-8") -> dict[str, str]:
    """Reads `id<TAB>text` lines. Any further columns are ignored."""
    queries: dict[str, str] = {}
    for number, line in _lines(path, encoding):
        place, (name, *others) = f"{path}, line {number}", map(_unquoted, line.split("\t"))
        name = trec_id(name)
        if not queries and spelling_key(name) in _QUERY_ID_HEADERS:
            continue
        if not others or not name:
            raise UserError(f"{place}: expected an id, a tab and the query.")
        text = others[0]
        if queries.setdefault(name, text) != text:
            raise UserError(f"{place}: the id {name!r} is already taken. Give each query its own.")
    if not queries:
        raise UserError(f"{path} has no queries. Write one `id<TAB>text` a line.")
    return queries


def _unquoted(cell: str) -> str:
    quoted = re.fullmatch(r'"((?:[^"]|"")*)"', cell.strip())
    return quoted[1].replace('""', '"') if quoted else cell.strip()


def is_qrels(file: Piece, encoding: str) -> bool:
    _, line = next(_lines(file.path, encoding), (0, ""))
    return bool(re.fullmatch(r"\S+\s+Q?\d+\s+\S+\s+-?[\d.]+", line.strip()))


def read_qrels(path: str, encoding: str = "utf-8") -> dict[str, dict[str, float]]:
    """Reads each query's grades by product."""
    grades: dict[str, dict[str, float]] = {}
    for _, fields, grade in _split(path, encoding, _QRELS, number_field=3):
        grades.setdefault(fields[0], {})[fields[2]] = grade
    return grades


def read_qrels_batch(file: Piece, encoding: str) -> Batch:
    """query_id, product_id and label, as any other file of judgments gives them."""
    lines = list(_split(file.location, encoding, _QRELS, number_field=3))
    columns = {
        "query_id": [fields[0] for _, fields, _ in lines],
        "product_id": [_plain_id(fields[2]) for _, fields, _ in lines],
        "label": [f"{grade:f}" for *_, grade in lines],
    }
    table = pa.table(columns, pa.schema(dict.fromkeys(columns, pa.string())))
    return Batch(file.path, table, np.array([number for number, *_ in lines], np.int64))


def _plain_id(name: str) -> str:
    plain = urllib.parse.unquote(name)
    return plain if trec_id(plain) == name else name


def read_run(path: str, encoding: str = "utf-8") -> tuple[dict[str, list[str]], list[str]]:
    """Each query's products in order, and notes on how that was decided.

    As for trec_eval, the scores decide. But where they only rise, or tie, the ranks do.
    """
    lines: dict[str, dict[str, tuple[float, float]]] = {}
    for _, fields, score in _split(path, encoding, _RUN, number_field=4):
        rank = float(fields[3]) if fields[3].isdecimal() else 0
        lines.setdefault(fields[0], {})[fields[2]] = rank, score
    run, by_rank = {}, 0
    for query, own in lines.items():
        run[query] = sorted(own, key=lambda product: (own[product][1], product), reverse=True)
        ranks, scores = zip(*sorted(own.values()), strict=True)
        if len(set(ranks)) == len(own) and list(scores) in (sorted(scores), sorted(scores)[::-1]):
            run[query] = sorted(own, key=own.__getitem__)
            by_rank += len(own) > 1 and scores[0] <= scores[-1]
    note = f"The live run's scores do not fall for {by_rank:,} queries, so its ranks were used."
    return run, [note] if by_rank > len(run) / 2 else []


def write_run(
    path: Path, results: Iterable[tuple[str, Sequence[tuple[str, float]]]], tag: str
) -> None:
    """Writes each query's (product_id, score) hits, with digits enough to keep order."""
    lines = (
        f"{query} Q0 {trec_id(product)} {rank} {score:.9g} {tag}\n"
        for query, hits in results
        for rank, (product, score) in enumerate(hits, 1)
    )
    write_text(path, "".join(lines))


def _split(
    path: str, encoding: str, layout: str, number_field: int
) -> Iterator[tuple[int, list[str], float]]:
    """Each line's number, its fields, and its grade or score."""
    for row, line in _lines(path, encoding):
        fields = line.split()
        try:
            number = float(fields[number_field])
        except ValueError, IndexError:
            number = math.nan
        if len(fields) != len(layout.split()) or not math.isfinite(number):
            found = line.strip()[:80]
            raise UserError(f"{path}, line {row}: expected `{layout}`, found {found!r}.")
        yield row, fields, number


def _lines(path: str, encoding: str) -> Iterator[tuple[int, str]]:
    with explaining_failures(path, encoding), open_text(Piece(path), encoding) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_BYTES), ""), 1):
            if len(line) == MAX_ROW_BYTES:
                raise oversized_row_error(path)
            if line.strip():
                yield number, line
