"""The third pipeline: splits, counts and samples the events, and writes the training pairs."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from amzn_match import storage
from amzn_match.beam.aggregation import EVENT_KEYS, count_events, sum_by
from amzn_match.beam.holdout import choose_queries
from amzn_match.beam.runner import Runner
from amzn_match.beam.sampling import pair_up, sample_classes
from amzn_match.beam.scratch import Scratch, Share
from amzn_match.beam.split import Split
from amzn_match.beam.survey import EventFile, in_groups
from amzn_match.config import DataSettings
from amzn_match.features.records import HISTORY_SCHEMA, encode_products, write_records
from amzn_match.schema import HISTORY_FILES, RECORD_FILES, Event, Label, Period

_EVENTS_PER_TASK = 1 << 22
_IS_HELD_OUT = pc.field("period") == Period.HOLDOUT.value


class Written(NamedTuple):
    """One partition's result."""

    positive: Event
    tally: collections.Counter[str]
    files: list[str]
    held_out: Share
    queries: Share
    """Those that the vocabulary is counted over."""


def write_pairs(
    runner: Runner,
    files: Sequence[EventFile],
    catalog: pa.Table,
    split: Split,
    data: DataSettings,
    seed: int,
) -> list[Written]:
    if not files:
        return []
    products = runner.scratch.write("products", pa.table({"encoded": encode_products(catalog)}))
    job = _Pairs(runner.scratch, products, split, data, seed)
    return runner.run("pairs", in_groups(files, _EVENTS_PER_TASK), job.count, job.write_partition)


@dataclasses.dataclass(frozen=True)
class _Pairs:
    scratch: Scratch
    products: Share
    split: Split
    data: DataSettings
    seed: int

    def count(self, number: int, files: list[EventFile]) -> Iterator[tuple[int, Share | Event]]:
        """Counts before the shuffle, so that a query with half of all events stays small."""
        events = pa.concat_tables(self.scratch.gather(file.share for file in files))
        counts, hashes = count_events(events, self.split)
        yield from self.scratch.scatter(
            f"counts-{number:06}", hashes % self.data.partitions, counts
        )
        strongest = Event(pc.max(counts.filter(~_IS_HELD_OUT)["event"]).as_py() or 0)
        yield from ((partition, strongest) for partition in range(self.data.partitions))

    def write_partition(
        self, partition: int, values: Iterable[Share | Event]
    ) -> Iterator[tuple[int, Written]]:
        values = list(values)
        if not (shares := [value for value in values if isinstance(value, Share)]):
            return
        # An impression is never a positive, even in a log that has nothing else.
        positive = max(Event.CLICK, *(value for value in values if isinstance(value, Event)))
        if self.data.positive_event != "auto":
            positive = Event[self.data.positive_event.upper()]
        counts = sum_by(EVENT_KEYS, self.scratch.gather(shares))
        held_out = pair_up(counts.filter(_IS_HELD_OUT), positive)
        pairs = pair_up(counts.filter(~_IS_HELD_OUT), positive)

        products = self.scratch.read(self.products)["encoded"].chunk(0)
        rng = np.random.default_rng([self.seed, partition])
        sample = sample_classes(pairs, len(products), self.data, rng)
        part = f"{partition:05}-of-{self.data.partitions:05}"
        files = [HISTORY_FILES.replace("*", part)]
        with storage.creating(self.scratch.path(files[-1])) as file:
            responded = pc.field("positive") + pc.field("clicked") > 0
            pq.write_table(pairs.filter(responded).select(HISTORY_SCHEMA.names), file)
        if len(sample.records):
            files.append(RECORD_FILES.replace("*", part))
            with storage.creating(self.scratch.path(files[-1])) as file:
                write_records(file, sample.records, products)

        labels = np.bincount(sample.records["label"].to_numpy(), minlength=len(Label))
        tally = collections.Counter({label.name.lower(): int(labels[label]) for label in Label})
        tally["held_out_rows"] = int(held_out["rows"].to_numpy().sum())
        tally["rows_without_positive"] = sample.rows_without_positive
        tally["rows_over_ratio"] = sample.rows_over_ratio
        queries = pa.table({"text": pairs.filter(pc.field("positive") > 0)["query"].unique()})
        chosen = self.scratch.write(f"held_out-{part}", choose_queries([held_out]))
        counted = self.scratch.write(f"queries-{part}", queries)
        yield partition, Written(positive, tally, files, chosen, counted)
