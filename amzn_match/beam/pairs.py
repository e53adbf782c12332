"""The third pipeline: splits, counts and samples the events, and writes the training pairs."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from amzn_match import storage
from amzn_match.beam.aggregation import EVENT_KEYS, count_events, sum_by
from amzn_match.beam.agreement import top_choices
from amzn_match.beam.holdout import choose_queries
from amzn_match.beam.runner import Runner
from amzn_match.beam.same_query import SameQuery
from amzn_match.beam.sampling import pair_up, sample_classes
from amzn_match.beam.scratch import Scratch, ShuffleBlock
from amzn_match.beam.split import Split
from amzn_match.beam.survey import EventFile, in_groups
from amzn_match.beam.visitor_sets import ANONYMOUS, known_visitors
from amzn_match.config import DataSettings
from amzn_match.model.records import HISTORY_SCHEMA, encode_products, write_records
from amzn_match.readers.audit import Audit
from amzn_match.schema import HISTORY_FILES, RECORD_FILES, Event, Label, Period

HEAVIEST_PAIRS = 10
_MIN_VISITORS_OF_A_COMMON_QUERY, _MAX_COMMON_QUERIES = 5, 100_000
_Counted = ShuffleBlock | Event | Audit
_EVENTS_PER_TASK = 1 << 22
_IS_HELD_OUT = pc.field("period") == Period.HOLDOUT.value


class Written(NamedTuple):
    """One partition's result."""

    positive: Event
    tally: collections.Counter[str]
    files: list[str]
    held_out: ShuffleBlock
    queries: ShuffleBlock
    """Those that the vocabulary is counted over, with the set of each one's visitors."""
    top_choices: ShuffleBlock
    """A sample of queries, each with the product that it most often led to."""
    heaviest: list[dict[str, Any]]
    outliers: Audit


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
    products: ShuffleBlock
    split: Split
    data: DataSettings
    seed: int
    same_query: SameQuery = dataclasses.field(default_factory=SameQuery)

    def count(self, number: int, files: list[EventFile]) -> Iterator[tuple[int, _Counted]]:
        """Counts before the shuffle, so that a query with half of all events stays small."""
        tables = map(_with_visitors, self.scratch.gather(file.block for file in files))
        counts, keys, outliers = count_events(pa.concat_tables(tables), self.split, self.same_query)
        blocks = self.scratch.scatter(f"counts-{number:06}", keys % self.data.partitions, counts)
        yield from blocks
        yield blocks[0][0], outliers
        strongest = Event(pc.max(counts.filter(~_IS_HELD_OUT)["event"]).as_py() or 0)
        yield from ((partition, strongest) for partition in range(self.data.partitions))

    def write_partition(
        self, partition: int, values: Iterable[_Counted]
    ) -> Iterator[tuple[int, Written]]:
        values = list(values)
        if not (blocks := [value for value in values if isinstance(value, ShuffleBlock)]):
            return
        # An impression is never a positive, even in a log that has nothing else.
        positive = max(Event.CLICK, *(value for value in values if isinstance(value, Event)))
        if self.data.positive_event != "auto":
            positive = Event[self.data.positive_event.upper()]
        counts = sum_by(EVENT_KEYS, self.scratch.gather(blocks))
        counts = self.same_query.with_one_spelling(counts, counts["rows"].to_numpy())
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
        chosen = pairs.filter(pc.field("positive") > 0).select(["query", "product", "positive"])
        chosen = chosen.sort_by([("positive", "descending")])
        queries = sum_by(["query"], [counts.select(["query", "visitors"])])
        queries = queries.filter(pc.is_in(queries["query"], chosen["query"].unique()))
        written = Written(
            positive,
            tally,
            files,
            self.scratch.write(f"held_out-{part}", choose_queries([held_out])),
            self.scratch.write(f"queries-{part}", queries.rename_columns({"query": "text"})),
            self.scratch.write(f"top_choices-{part}", top_choices(chosen)),
            chosen[:HEAVIEST_PAIRS].to_pylist(),
            Audit.merged(value for value in values if isinstance(value, Audit)),
        )
        yield partition, written


def common_queries(queries: Iterable[pa.Table]) -> pa.Table:
    """The `text` of those that so many visitors typed that they are nobody's secret."""
    tables = [pa.table({"text": pa.array([], pa.string()), "visitors": np.zeros(0, np.uint8)})]
    for table in queries:
        visitors = known_visitors(table["visitors"].to_numpy())
        counted = pa.table([table["text"].cast(pa.string()), visitors], tables[0].column_names)
        tables.append(counted.filter(visitors >= _MIN_VISITORS_OF_A_COMMON_QUERY))
    ordered = pa.concat_tables(tables).sort_by([("visitors", "descending"), ("text", "ascending")])
    return ordered[:_MAX_COMMON_QUERIES].select(["text"])


def _with_visitors(events: pa.Table) -> pa.Table:
    if "visitors" in events.column_names:
        return events
    return events.append_column("visitors", [np.full(len(events), ANONYMOUS)])
