"""The transform that credits each event to a search, first by query id and then by visitor."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.beam.batches import Outputs, PCollections
from amzn_match.beam.reading import count_dropped
from amzn_match.beam.shuffle import Group, GroupInRunner, Shuffle, concatenated, with_partitions
from amzn_match.config import DataSettings
from amzn_match.preprocessing.attribution import ORPHAN_REASONS, REPEAT
from amzn_match.preprocessing.attribution.pages import as_pages, page_sizes
from amzn_match.preprocessing.attribution.query_ids import (
    by_query_id,
    choices_among_hits,
    without_query_id,
)
from amzn_match.preprocessing.attribution.visitors import by_visitor
from amzn_match.preprocessing.same_query import with_one_spelling
from amzn_match.readers.audit import Audit
from amzn_match.readers.logs.events import NO_ID, needs_attribution
from amzn_match.schema import Event

EVENTS_PER_PARTITION = 1 << 20

Locate = Callable[[int], tuple[str, int, str]]


class AttributeEvents(beam.PTransform):
    """Gives tables of credited events, which have no visitor ids, and audits of what it dropped.

    A partition should have about EVENTS_PER_PARTITION events. `locate` turns an event's `row` into
    the audit's example, and `checks_hits` tallies whether what shoppers chose had been shown.
    """

    def __init__(
        self,
        partitions: int,
        data: DataSettings = DataSettings(),
        group: Group = GroupInRunner,
        locate: Locate | None = None,
        checks_hits: bool = False,
    ) -> None:
        super().__init__()
        self._partitions, self._days, self._group = partitions, data.attribution_days, group
        self._locate, self._checks_hits = locate, checks_hits

    def expand(self, events: beam.PCollection) -> PCollections:
        partitions, days, locate = self._partitions, self._days, self._locate
        waiting = events | "AsPages" >> beam.Map(lambda table: as_pages(_with_ids(table)))
        with_id = waiting | "KeyByQueryId" >> beam.Map(_with_query_id, partitions)
        without_id = waiting | "KeyByVisitor" >> beam.Map(_without_query_id, partitions)

        join = beam.FlatMap(_join_query_ids, partitions, self._checks_hits)
        joined, repeats = (
            (with_id,)
            | "ShuffleByQueryId" >> Shuffle(partitions, self._group)
            | "JoinQueryIds" >> Outputs(join, pa.Table, Audit)
        )
        follow = beam.FlatMap(_follow_visitors, days, locate)
        credited, orphans = (
            (joined, without_id)
            | "ShuffleByVisitor" >> Shuffle(partitions, self._group)
            | "FollowVisitors" >> Outputs(follow, pa.Table, Audit)
        )
        return credited, (repeats, orphans) | "AllAudits" >> beam.Flatten()


def _with_ids(events: pa.Table) -> pa.Table:
    if needs_attribution(events):
        return events
    for name in ("visitor", "search", "order"):
        events = events.append_column(name, [np.full(len(events), NO_ID, np.uint64)])
    return events.append_column("row", pa.arange(0, len(events)))


def _with_query_id(events: pa.Table, partitions: int) -> pa.Table:
    events = _where(events, events["search"].to_numpy() != NO_ID)
    return with_partitions(events, events["search"].to_numpy(), partitions)


def _without_query_id(events: pa.Table, partitions: int) -> pa.Table:
    events = _where(events, events["search"].to_numpy() == NO_ID)
    return _by_visitor(without_query_id(events), partitions)


def _where(events: pa.Table, is_kept: np.ndarray) -> pa.Table:
    return events if is_kept.all() else events.filter(is_kept)


def _by_visitor(events: pa.Table, partitions: int) -> pa.Table:
    """Without a visitor, the events of one order must still meet, to be counted once."""
    keys = events["row"].to_numpy().astype(np.uint64)
    for ids in (events["order"].to_numpy(), events["visitor"].to_numpy()):
        keys = np.where(ids == NO_ID, keys, ids)
    return with_partitions(events, keys, partitions)


def _join_query_ids(
    partition: tuple[int, Iterable[pa.Table]], partitions: int, checks_hits: bool
) -> Iterator[Any]:
    events = concatenated(partition[1])
    joined, audit = by_query_id(events), Audit()
    audit.drop(REPEAT, int(page_sizes(events).sum() - page_sizes(joined).sum()))
    if checks_hits:
        audit.tally["choices"], audit.tally["shown choices"] = choices_among_hits(events)
    count_dropped(audit)
    yield audit
    yield _by_visitor(joined, partitions)


def _follow_visitors(
    partition: tuple[int, Iterable[pa.Table]], window_days: float, locate: Locate | None
) -> Iterator[Any]:
    pages, audit = concatenated(partition[1]), Audit()
    sizes = page_sizes(pages)
    credited, orphans = by_visitor(with_one_spelling(pages, sizes), window_days)
    on_products = int(sizes[pages["event"].to_numpy() <= Event.PURCHASE].sum())
    audit.drop(REPEAT, on_products - len(credited) - len(orphans))
    for is_matched, reason in ORPHAN_REASONS.items():
        rows = np.sort(orphans.filter(pc.field("is_matched") == is_matched)["row"])
        audit.drop(reason, len(rows), map(locate, rows[:3].tolist()) if locate else ())
    kinds = np.bincount(orphans["event"].to_numpy(), minlength=len(Event))
    audit.tally.update({f"orphan {kind.name}": int(kinds[kind]) for kind in Event})
    count_dropped(audit)
    yield audit
    if len(credited):
        yield credited
