"""Other ways to count a plain log: `python -m ... NAME LOGS CATALOG OUTPUT_FOLDER`."""

import collections
import csv
import random
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

_COUNTS = """
SELECT query, product_id, event, count(*) AS count FROM read_csv('{}', all_varchar = true)
GROUP BY ALL
"""


def bare_group_by(logs: str, catalog: str, folder: str) -> None:
    import duckdb

    duckdb.sql(f"CREATE TABLE counts AS {_COUNTS.format(logs)}")


def duckdb_and_writer(logs: str, catalog: str, folder: str) -> None:
    """No split, audit or vocabulary, and so less work than `preprocess` does."""
    import duckdb
    import tensorflow as tf

    titles = _titles(catalog)
    ids, counts = list(titles), _COUNTS.format(logs)
    grouped = f"SELECT lower(query), list((product_id, event, count)) FROM ({counts}) GROUP BY ALL"
    with tf.io.TFRecordWriter(f"{folder}/train.tfrecord") as writer:
        for query, events in duckdb.execute(grouped).fetchall():
            for record in _records(query, events, titles, ids):
                writer.write(record)


def beam_by_event(logs: str, catalog: str, folder: str) -> None:
    """Beam as its guide teaches it, with a process for each core."""
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions

    titles = _titles(catalog)
    ids = list(titles)
    flags = [
        "--runner=FnApiRunner",
        "--direct_num_workers=0",
        "--direct_running_mode=multi_processing",
    ]
    with beam.Pipeline(options=PipelineOptions(flags)) as pipeline:
        _ = (
            pipeline
            | beam.io.ReadFromText(logs, skip_header_lines=1)
            | beam.Map(_key_of)
            | beam.combiners.Count.PerElement()
            | beam.MapTuple(lambda key, count: (key[0], (*key[1:], count)))
            | beam.GroupByKey()
            | beam.FlatMap(lambda group: _records(group[0], group[1], titles, ids))
            | beam.io.WriteToTFRecord(f"{folder}/train")
        )


def _key_of(line: str) -> tuple[str, str, str]:
    query, product, event, _ = next(csv.reader([line]))
    return query.lower(), product, event


def _titles(catalog: str) -> dict[str, str]:
    with open(catalog, encoding="utf-8", newline="") as file:
        return {row["product_id"]: row["title"] for row in csv.DictReader(file)}


def _records(
    query: str, events: Iterable[Any], titles: Mapping[str, str], ids: Sequence[str]
) -> Iterator[bytes]:
    """A query's purchased, impressed and random pairs, at 1 to 6 to 7."""
    from tensorflow.core.example.example_pb2 import Example

    bought: collections.Counter[str] = collections.Counter()
    shown: collections.Counter[str] = collections.Counter()
    for product, event, count in events:
        (bought if event == "purchase" else shown)[product] += count
    impressed = [pair for pair in shown.items() if pair[0] not in bought][: 6 * len(bought)]
    drawn = [(product, 1) for product in random.choices(ids, k=7 * len(bought))]
    for label, pairs in enumerate([drawn, impressed, list(bought.items())]):
        for product, weight in pairs:
            example = Example()
            feature = example.features.feature
            feature["query"].bytes_list.value.append(query.encode())
            feature["product_id"].bytes_list.value.append(product.encode())
            feature["product"].bytes_list.value.append(titles[product].encode())
            feature["label"].int64_list.value.append(label)
            feature["weight"].float_list.value.append(weight)
            yield example.SerializeToString()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
