"""What each query led to, read a file at a time, so that memory does not grow with the log."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from amzn_match.hashing import hash_texts
from amzn_match.retrieval.build.behavior import sum_behavior, summarize_history
from amzn_match.schema import Label
from amzn_match.text.columns import normalize_column
from amzn_match.training.input.data import TrainingData

_MAX_SAMPLED_PAIRS = 500_000
_MAX_CALIBRATION_PAIRS = 1_000_000


def sample_chosen_pairs(data: TrainingData) -> pa.Table:
    """An even sample of the pairs that had a positive event."""
    stride = data.pair_counts[Label.PURCHASED] // _MAX_SAMPLED_PAIRS + 1
    chosen = (part.filter(pc.field("positive") > 0) for part in data.history())
    return pa.concat_tables(part.take(np.arange(0, len(part), stride)) for part in chosen)


def write_behavior(data: TrainingData, path: Path) -> None:
    ids, rules = data.catalog["product_id"], data.vocabulary.rules
    parts = (summarize_history(part, ids, rules, early=False) for part in data.history())
    with pq.ParquetWriter(path, (first := next(parts)).schema) as writer:
        writer.write_table(first)
        for part in parts:
            writer.write_table(part)


def early_behavior(data: TrainingData, queries: list[str]) -> pa.Table:
    """The behaviour before the validation period, for searches for these queries.

    Once it is large, all other queries are pooled as one, which keeps each product's sales.
    """
    ids, rules = data.catalog["product_id"], data.vocabulary.rules
    wanted = pa.array(hash_texts(normalize_column(pa.array(queries), rules).to_pylist()))
    held: list[pa.Table] = []
    for part in data.history():
        held.append(summarize_history(part, ids, rules, early=True))
        if sum(map(len, held)) > _MAX_CALIBRATION_PAIRS + len(ids):
            table = pa.concat_tables(held)
            keys = pc.if_else(
                pc.is_in(table["key"], wanted), table["key"], pa.scalar(0, pa.uint64())
            )
            held = [sum_behavior(table.set_column(0, "key", keys))]
    return pa.concat_tables(held)
