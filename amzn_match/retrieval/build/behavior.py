"""What each query led to before."""

import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.hashing import hash_texts
from amzn_match.retrieval.lookup import Behavior
from amzn_match.text.columns import normalize_column
from amzn_match.text.rules import TextRules

BEHAVIOR_FILE = "behavior.parquet"
_COUNTS = ("positive", "clicked")


def summarize_history(
    history: pa.Table, product_ids: pa.ChunkedArray, rules: TextRules, early: bool
) -> pa.Table:
    """key, product_id, positive and clicked. The key is a hash, since queries can be personal."""
    queries = history["query"].combine_chunks().dictionary_encode()
    keys = hash_texts(normalize_column(queries.dictionary, rules).to_pylist())
    table = pa.table(
        {
            "key": keys[queries.indices.to_numpy()],
            "product_id": product_ids.take(history["product"]),
            **{name: history[f"early_{name}" if early else name] for name in _COUNTS},
        }
    )
    return sum_behavior(table.filter(pc.field("positive") + pc.field("clicked") > 0))


def sum_behavior(table: pa.Table) -> pa.Table:
    """One row for each key and product."""
    sums = table.group_by(["key", "product_id"], use_threads=False).aggregate(
        [(name, "sum") for name in _COUNTS]
    )
    return sums.rename_columns({f"{name}_sum": name for name in _COUNTS})


def join_catalog(behavior: pa.Table, product_ids: pa.ChunkedArray) -> Behavior:
    """Keeps the products that this catalogue still has, by their rows in it."""
    rows = pc.index_in(behavior["product_id"], product_ids)
    joined = behavior.append_column("product", rows).drop_null()
    return Behavior.of(*(joined[name].to_numpy() for name in ("key", "product", *_COUNTS)))
