"""The second pipeline: credits each event to a search, first by query id and then by visitor."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.beam.attribution_rules import (
    ORPHAN_REASONS,
    REPEAT,
    by_query_id,
    by_visitor,
    choices_among_hits,
)
from amzn_match.beam.log_audit import has_numeric_hits
from amzn_match.beam.runner import Runner
from amzn_match.beam.same_query import SameQuery
from amzn_match.beam.scratch import Scratch, ShuffleBlock
from amzn_match.beam.survey import EventFile, Survey, in_groups
from amzn_match.beam.visitor_sets import visitor_bits
from amzn_match.readers.audit import Audit
from amzn_match.readers.logs.events import NO_ID
from amzn_match.schema import Event

EVENTS_PER_PARTITION = 1 << 20
_MAX_PARTITIONS = 1 << 14
_ROW_BITS = 40

Keyed = Iterator[tuple[int, Any]]


def attribute(runner: Runner, survey: Survey, window_days: float) -> Survey:
    """Replaces the files that need attribution. No visitor id is in the new ones."""
    waiting = [file for file in survey.files if file.needs_attribution]
    events = sum(file.size for file in waiting)
    partitions = min(math.ceil(events / EVENTS_PER_PARTITION), _MAX_PARTITIONS)
    paths = tuple(dict.fromkeys(file.path for file in waiting))
    checks_hits = has_numeric_hits(survey.audit)
    job = _Attribution(runner.scratch, partitions, paths, window_days, checks_hits)
    tasks = in_groups(waiting, EVENTS_PER_PARTITION)
    surveys = runner.run("attribute", tasks, job.route, job.join_query_ids, job.follow_visitors)
    finished = [file for file in survey.files if not file.needs_attribution]
    return Survey.merged([dataclasses.replace(survey, files=finished), *surveys])


@dataclasses.dataclass(frozen=True)
class _Attribution:
    scratch: Scratch
    partitions: int
    paths: tuple[str, ...]
    window_days: float
    checks_hits: bool
    same_query: SameQuery = dataclasses.field(default_factory=SameQuery)

    def route(self, number: int, files: list[EventFile]) -> Keyed:
        """Events without a query id skip the next step, which passes their blocks on."""
        events = pa.concat_tables(map(self._with_places, files))
        has_id = events["search"].to_numpy() != NO_ID
        with_id = events.filter(has_id)
        keys = with_id["search"].to_numpy() % self.partitions
        yield from self.scratch.scatter(f"by_id-{number:06}", keys, with_id)
        others = events.filter(~has_id)
        others = others.append_column("searched", others["time"])
        others = others.append_column("is_matched", pa.repeat(True, len(others)))
        yield from self._to_visitors(f"by_visitor-{number:06}", others)

    def join_query_ids(self, partition: int, blocks: Iterable[ShuffleBlock]) -> Keyed:
        blocks = list(blocks)
        own = [block for block in blocks if block.name.startswith("by_id")]
        yield from ((partition, block) for block in set(blocks) - set(own))
        if own:
            events = pa.concat_tables(self.scratch.gather(own))
            joined, audit = by_query_id(events), Audit()
            audit.drop(REPEAT, len(events) - len(joined))
            if self.checks_hits:
                audit.tally["choices"], audit.tally["shown choices"] = choices_among_hits(events)
            yield partition, audit
            yield from self._to_visitors(f"joined-{partition:06}", joined)

    def follow_visitors(self, partition: int, values: Iterable[ShuffleBlock | Audit]) -> Keyed:
        values = list(values)
        audit = Audit.merged(value for value in values if isinstance(value, Audit))
        if not (blocks := [value for value in values if isinstance(value, ShuffleBlock)]):
            yield partition, dataclasses.replace(Survey.merged([]), audit=audit)
            return
        events = pa.concat_tables(self.scratch.gather(blocks), promote_options="permissive")
        credited, orphans = by_visitor(self.same_query.with_one_spelling(events), self.window_days)
        on_products = pc.sum(pc.less_equal(events["event"], Event.PURCHASE.value)).as_py()
        audit.drop(REPEAT, on_products - len(credited) - len(orphans))
        for is_matched, reason in ORPHAN_REASONS.items():
            places = np.sort(orphans.filter(pc.field("is_matched") == is_matched)["place"])
            audit.drop(reason, len(places), map(self._locate, places[:3].tolist()))
        for kind in Event:
            audit.tally[f"orphan {kind.name}"] = len(
                orphans.filter(pc.field("event") == kind.value)
            )
        queries = credited["query"].combine_chunks().cast(pa.string()).dictionary_encode()
        visitors = [visitor_bits(credited["visitor"].to_numpy())]
        credited = credited.set_column(0, "query", queries).drop_columns("visitor")
        credited = credited.append_column("visitors", visitors)
        yield partition, Survey.write(self.scratch, f"credited-{partition:06}", credited, audit)

    def _with_places(self, file: EventFile) -> pa.Table:
        """A place is a log's number and a row of it, for the audit."""
        events = self.scratch.read(file.block)
        first = (self.paths.index(file.path) << _ROW_BITS) + file.rows_before
        events = events.append_column("place", pc.add(events["row"], first)).drop_columns("row")
        return events.set_column(0, "query", events["query"].cast(pa.large_string()))

    def _locate(self, place: int) -> tuple[str, int, str]:
        path, row = divmod(place, 1 << _ROW_BITS)
        return self.paths[path], row, ""

    def _to_visitors(self, name: str, events: pa.Table) -> Keyed:
        """Without a visitor, the events of one order must still meet, to be counted once."""
        keys = events["place"].to_numpy().astype(np.uint64)
        for ids in (events["order"].to_numpy(), events["visitor"].to_numpy()):
            keys = np.where(ids == NO_ID, keys, ids)
        keys %= self.partitions
        yield from self.scratch.scatter(name, keys, events.drop_columns("search"))
