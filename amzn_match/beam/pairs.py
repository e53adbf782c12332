"""The second pass: splits, counts and samples the clean events, and writes the data folder."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.feather
import pyarrow.parquet as pq
from apache_beam.pvalue import AsSingleton, TaggedOutput

from amzn_match.beam.aggregation import EVENT_KEYS, SumTables, count_events
from amzn_match.beam.holdout import choose_queries, write_holdout
from amzn_match.beam.sampling import pair_up, sample_classes
from amzn_match.beam.split import Split
from amzn_match.beam.token_counts import BuildVocabulary
from amzn_match.config import DataSettings, TokenSettings
from amzn_match.features.records import HISTORY_SCHEMA, encode_products, write_records
from amzn_match.schema import HISTORY_FILES, RECORD_FILES, Event, Label, Period, Tower

_IS_HELD_OUT = pc.field("period") == Period.HOLDOUT.value


@dataclasses.dataclass(frozen=True)
class PairJob:
    folder: Path
    split: Split
    data: DataSettings
    tokens: TokenSettings
    seed: int

    def build(
        self, pipeline: beam.Pipeline, event_files: Sequence[str], catalog: beam.PCollection
    ) -> dict[str, beam.PCollection]:
        counts = (
            pipeline
            | "Events" >> beam.Create(event_files)
            | beam.Map(pyarrow.feather.read_table)
            | beam.FlatMap(count_events, self.split, self.data.partitions)
            | beam.CombinePerKey(SumTables(EVENT_KEYS))
        )
        positive = (
            counts
            | beam.Values()
            | beam.Map(self._positive_event)
            | beam.CombineGlobally(_strongest)
        )
        products = catalog | beam.Map(encode_products)
        written = counts | beam.FlatMap(
            self._write_partition, AsSingleton(positive), AsSingleton(products)
        ).with_outputs("queries", "holdout", main="tallies")
        held_out = (
            written.holdout
            | beam.CombineGlobally(choose_queries).without_defaults()
            | beam.Map(self._write_holdout, AsSingleton(catalog))
        )
        product_texts = catalog | beam.Map(_product_texts)
        vocabulary = (
            (written.queries, product_texts)
            | "Texts" >> beam.Flatten()
            | BuildVocabulary(self.tokens)
        )
        return {
            "positive": positive,
            "tallies": written.tallies,
            "held_out_queries": held_out,
            "vocabulary": vocabulary,
        }

    def _positive_event(self, counts: pa.Table) -> int:
        if self.data.positive_event != "auto":
            return Event[self.data.positive_event.upper()].value
        return int(pc.max(counts.filter(~_IS_HELD_OUT)["event"]).as_py() or 0)

    def _write_partition(
        self, keyed: tuple[int, pa.Table], positive: int, products: pa.Array
    ) -> Iterator[Any]:
        partition, counts = keyed
        held_out = pair_up(counts.filter(_IS_HELD_OUT), Event(positive))
        yield TaggedOutput("holdout", choose_queries([held_out]))

        pairs = pair_up(counts.filter(~_IS_HELD_OUT), Event(positive))
        rng = np.random.default_rng([self.seed, partition])
        sample = sample_classes(pairs, len(products), self.data, rng)
        part = f"{partition:05}-of-{self.data.partitions:05}"
        if len(sample.records):
            write_records(
                str(self.folder / RECORD_FILES.replace("*", part)), sample.records, products
            )
        queries = pairs.filter(pc.field("positive") > 0)["query"].unique()
        yield TaggedOutput("queries", (Tower.QUERY, queries))

        responded = pc.field("positive") + pc.field("clicked") > 0
        history = pairs.filter(responded).select(HISTORY_SCHEMA.names)
        pq.write_table(history, self.folder / HISTORY_FILES.replace("*", part))

        labels = np.bincount(sample.records["label"].to_numpy(), minlength=len(Label))
        tally = collections.Counter({label.name.lower(): int(labels[label]) for label in Label})
        tally["held_out_rows"] = int(held_out["rows"].to_numpy().sum())
        tally["rows_without_positive"] = sample.rows_without_positive
        tally["rows_over_ratio"] = sample.rows_over_ratio
        yield tally

    def _write_holdout(self, pairs: pa.Table, catalog: pa.Table) -> int:
        return write_holdout(pairs, catalog["product_id"], self.folder) if len(pairs) else 0


def _strongest(events: Iterable[int]) -> int:
    """An impression is never a positive, even in a log that has nothing else."""
    return max([Event.CLICK.value, *events])


def _product_texts(catalog: pa.Table) -> tuple[Tower, pa.Array]:
    return Tower.PRODUCT, catalog["text"].combine_chunks()
