"""Transforms that count events, sample the training pairs, and write their TFRecords."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from amzn_match import storage
from amzn_match.beam.batches import Outputs, PCollections, count, merge_all
from amzn_match.beam.reading import count_dropped
from amzn_match.beam.scratch import StagedCatalog
from amzn_match.beam.shuffle import Group, GroupInRunner, Shuffle, with_partitions
from amzn_match.config import DataSettings
from amzn_match.model.records import HISTORY_SCHEMA, write_records
from amzn_match.preprocessing.aggregation import count_events
from amzn_match.preprocessing.pairs import PairSummary, make_pairs
from amzn_match.preprocessing.split import NO_SPLIT, Split
from amzn_match.readers.audit import Audit
from amzn_match.schema import HISTORY_FILES, RANDOM_RECORD_FILES, RECORD_FILES, Event, Label


class CountEvents(beam.PTransform):
    """From tables of credited events to (partition, tables of counts), and audits of outliers.

    It counts each table before the shuffle, so that a query with half of all events stays small.
    Outliers are judged within a table.
    """

    def __init__(
        self, partitions: int, split: Split = NO_SPLIT, group: Group = GroupInRunner
    ) -> None:
        super().__init__()
        self._partitions, self._split, self._group = partitions, split, group

    def expand(self, events: beam.PCollection) -> PCollections:
        step = beam.FlatMap(_count, self._split, self._partitions)
        counts, outliers = events | "Count" >> Outputs(step, pa.Table, Audit)
        return (counts,) | Shuffle(self._partitions, self._group), outliers


def _count(events: pa.Table, split: Split, partitions: int) -> Iterator[Any]:
    counts, keys, outliers = count_events(events, split)
    count("events counted", len(events))
    count_dropped(outliers)
    yield outliers
    yield with_partitions(counts, keys, partitions)


class WritePairs(beam.PTransform):
    """Samples each partition of `CountEvents`, and writes its TFRecords and history to a folder.

    Gives tables of the queries that were trained on, and one `PairSummary`. `positive` is the
    weakest event that counts as a purchase.
    """

    def __init__(
        self,
        folder: str,
        catalog: StagedCatalog,
        partitions: int,
        positive: Event = Event.PURCHASE,
        data: DataSettings = DataSettings(),
        seed: int = 0,
    ) -> None:
        super().__init__()
        self._write = _WritePartition(folder, catalog, partitions, positive, data, seed)

    def expand(self, counts: beam.PCollection) -> PCollections:
        write = Outputs(beam.ParDo(self._write), pa.Table, PairSummary)
        queries, summaries = counts | "Write" >> write
        return queries, summaries | "Summarize" >> merge_all(PairSummary.merged)


class _WritePartition(beam.DoFn):
    def __init__(
        self,
        folder: str,
        catalog: StagedCatalog,
        partitions: int,
        positive: Event,
        data: DataSettings,
        seed: int,
    ) -> None:
        self._folder, self._catalog, self._partitions = folder, catalog, partitions
        self._positive, self._data, self._seed = positive, data, seed

    def process(self, partition: tuple[int, Iterable[pa.Table]]) -> Iterator[Any]:
        number, counts = partition
        rng = np.random.default_rng([self._seed, number])
        pairs = make_pairs(counts, self._positive, self._catalog.size, self._data, rng)
        part = f"{number:05}-of-{self._partitions:05}"
        files = [HISTORY_FILES.replace("*", part)]
        with storage.creating(f"{self._folder}/{files[-1]}") as file:
            pq.write_table(pairs.history.select(HISTORY_SCHEMA.names), file)
        is_random = pc.field("label") == Label.RANDOM.value
        for pattern, is_own in ((RECORD_FILES, ~is_random), (RANDOM_RECORD_FILES, is_random)):
            if len(records := pairs.records.filter(is_own)):
                files.append(pattern.replace("*", part))
                with storage.creating(f"{self._folder}/{files[-1]}") as file:
                    write_records(file, records, self._catalog.load().encoded)
        for name in (label.name.lower() for label in Label):
            count(f"{name} pairs", pairs.summary.tally[name])
        yield pairs.summary._replace(files=tuple(files))
        yield pairs.queries
