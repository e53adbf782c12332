"""From one partition's counts to its training pairs, and what the rest of the job needs of them."""

import collections
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.config import DataSettings
from amzn_match.preprocessing.aggregation import EVENT_KEYS, sum_by
from amzn_match.preprocessing.agreement import top_choices
from amzn_match.preprocessing.holdout import choose_queries
from amzn_match.preprocessing.same_query import with_one_spelling
from amzn_match.preprocessing.sampling import pair_up, sample_classes
from amzn_match.preprocessing.visitor_sets import known_visitors
from amzn_match.schema import Event, Label, Period

_HEAVIEST_PAIRS = 10
_MIN_VISITORS_OF_A_COMMON_QUERY, _MAX_COMMON_QUERIES = 5, 100_000
_IS_HELD_OUT = pc.field("period") == Period.HOLDOUT.value


class PairSummary(NamedTuple):
    """Its tables have a bounded size, however many partitions are merged."""

    strongest: Event
    """Of the events outside the hold-out."""
    tally: collections.Counter[str]
    held_out: pa.Table
    top_choices: pa.Table
    """A sample of queries, each with the product that it most often led to."""
    heaviest: pa.Table
    common_queries: pa.Table
    """Those that so many visitors typed that they are nobody's secret."""
    files: tuple[str, ...] = ()

    @classmethod
    def merged(cls, parts: Iterable[PairSummary]) -> PairSummary:
        strongest, tallies, held_out, choices, heaviest, common, files = zip(*parts, strict=True)
        by_visitors = [("visitors", "descending"), ("text", "ascending")]
        return cls(
            max(strongest),
            sum(tallies, collections.Counter()),
            choose_queries(held_out),
            top_choices(pa.concat_tables(choices)),
            _first(_heaviest_first(pa.concat_tables(heaviest)), _HEAVIEST_PAIRS),
            _first(pa.concat_tables(common).sort_by(by_visitors), _MAX_COMMON_QUERIES),
            tuple(name for names in files for name in names),
        )


class Partition(NamedTuple):
    records: pa.Table
    history: pa.Table
    """Every pair that a shopper responded to, before sampling."""
    queries: pa.Table
    """The `text` that the vocabulary is counted over, with the set of each one's `visitors`."""
    summary: PairSummary


def make_pairs(
    batches: Iterable[pa.Table],
    positive: Event,
    product_count: int,
    data: DataSettings,
    rng: np.random.Generator,
) -> Partition:
    """`batches` are from `count_events`, and have all of the counts of some queries."""
    counts = sum_by(EVENT_KEYS, batches)
    counts = with_one_spelling(counts, counts["rows"].to_numpy())
    queries = sum_by(["query"], [counts.select(["query", "visitors"])])
    queries = queries.set_column(0, "query", queries["query"].cast(pa.string()))
    trained = counts.filter(~_IS_HELD_OUT)
    held_out, pairs = pair_up(counts.filter(_IS_HELD_OUT), positive), pair_up(trained, positive)
    sample = sample_classes(pairs, product_count, data, rng)

    labels = np.bincount(sample.records["label"].to_numpy(), minlength=len(Label))
    tally = collections.Counter({label.name.lower(): int(labels[label]) for label in Label})
    tally["held_out_rows"] = int(held_out["rows"].to_numpy().sum())
    tally["rows_without_positive"] = sample.rows_without_positive
    tally["rows_over_ratio"] = sample.rows_over_ratio

    chosen = pairs.filter(pc.field("positive") > 0).select(["query", "product", "positive"])
    chosen = _heaviest_first(chosen)
    queries = queries.filter(pc.is_in(queries["query"], chosen["query"].unique()))
    visitors = known_visitors(queries["visitors"].to_numpy())
    common = pa.table({"text": queries["query"], "visitors": visitors})
    summary = PairSummary(
        Event(pc.max(trained["event"]).as_py() or 0),
        tally,
        choose_queries([held_out]),
        top_choices(chosen),
        _first(chosen, _HEAVIEST_PAIRS),
        common.filter(visitors >= _MIN_VISITORS_OF_A_COMMON_QUERY),
    )
    history = pairs.filter(pc.field("positive") + pc.field("clicked") > 0)
    return Partition(sample.records, history, queries.rename_columns({"query": "text"}), summary)


def _heaviest_first(pairs: pa.Table) -> pa.Table:
    by_pair = [("query", "ascending"), ("product", "ascending")]
    return pairs.sort_by([("positive", "descending"), *by_pair])


def _first(table: pa.Table, rows: int) -> pa.Table:
    """A copy, since a slice would be pickled with the whole table."""
    return table.take(np.arange(min(rows, len(table))))
