"""Writes the held-out queries and their judgments."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.hashing import hash_texts
from amzn_match.schema import QRELS_FILE, QUERIES_FILE, trec_id

MAX_QUERIES = 20_000


def choose_queries(tables: Iterable[pa.Table]) -> pa.Table:
    """The pairs of the queries that had a positive event, or of MAX_QUERIES of them by hash."""
    pairs = pa.concat_tables(tables).select(["query", "product", "positive"])
    queries = pairs.filter(pc.field("positive") > 0)["query"].unique()
    chosen = queries.take(np.argsort(hash_texts(queries.to_pylist()))[:MAX_QUERIES])
    return pairs.filter(pc.is_in(pairs["query"], chosen))


def write_holdout(pairs: pa.Table, product_ids: pa.Array, folder: Path) -> int:
    """A product's grade is its count of positive events, so 0 if it was only shown."""
    pairs = pairs.sort_by([("query", "ascending"), ("product", "ascending")])
    queries = pairs["query"].combine_chunks().dictionary_encode()
    with open(folder / QUERIES_FILE, "w", encoding="utf-8") as file:
        file.writelines(f"q{n}\t{text}\n" for n, text in enumerate(queries.dictionary.to_pylist()))
    judgments = zip(
        queries.indices.to_pylist(),
        product_ids.take(pairs["product"]).to_pylist(),
        pairs["positive"].to_pylist(),
        strict=True,
    )
    with open(folder / QRELS_FILE, "w", encoding="utf-8") as file:
        file.writelines(f"q{n} 0 {trec_id(product)} {grade}\n" for n, product, grade in judgments)
    return len(queries.dictionary)
