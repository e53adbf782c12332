"""Keeps the events between two pipelines, and surveys them so that the next one can be sized."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.beam.batches import merge_all
from amzn_match.beam.reading import origin
from amzn_match.beam.scratch import Scratch
from amzn_match.beam.shuffle import concatenated
from amzn_match.preprocessing.aggregation import with_visitors
from amzn_match.preprocessing.attribution.pages import as_pages
from amzn_match.preprocessing.split import TimeHistogram
from amzn_match.readers.logs.events import needs_attribution
from amzn_match.schema import Event


class EventFile(NamedTuple):
    """Files sort in the same order in every run."""

    piece: int
    batch: int
    size: int
    needs_attribution: bool
    name: str
    first_row: int = 0
    """Is added to the events' `row`, which counts from the start of their piece."""


@dataclasses.dataclass(frozen=True)
class Survey:
    files: list[EventFile]
    times: TimeHistogram
    """Of the events that need no more attribution, as `kinds` is."""
    kinds: collections.Counter[Event]

    @classmethod
    def merged(cls, surveys: Sequence[Survey]) -> Survey:
        return cls(
            sorted(file for survey in surveys for file in survey.files),
            TimeHistogram.merged(survey.times for survey in surveys),
            sum((survey.kinds for survey in surveys), collections.Counter()),
        )


class SaveEvents(beam.PTransform):
    """Gives one `Survey`. A table that has no `origin` counts as part of `piece`."""

    def __init__(self, scratch: Scratch, piece: int = 0) -> None:
        super().__init__()
        self._scratch, self._piece = scratch, piece

    def expand(self, events: beam.PCollection) -> beam.PCollection:
        surveys = events | "Write" >> beam.Map(_save, self._scratch, self._piece)
        return surveys | "Survey" >> merge_all(Survey.merged)


def _save(events: pa.Table, scratch: Scratch, piece: int) -> Any:
    checksum = sum(int(events[name].to_numpy().sum()) for name in ("time", "product"))
    place, waits = origin(events) or (piece, checksum), needs_attribution(events)
    stored = (as_pages(events) if waits else events).replace_schema_metadata()
    file = EventFile(*place, len(events), waits, scratch.write(stored))
    finished = events[:0] if waits else events
    counts = np.bincount(finished["event"].to_numpy(), minlength=len(Event))
    kinds = collections.Counter({kind: int(counts[kind]) for kind in Event})
    return Survey([file], TimeHistogram.of(finished["time"].to_numpy()), kinds)


class LoadEvents(beam.PTransform):
    """Reads neighbouring files as one table, of about so many events."""

    def __init__(self, scratch: Scratch, files: Iterable[EventFile], events: int) -> None:
        super().__init__()
        self._scratch, room = scratch, 0
        self._groups: list[list[tuple[str, int]]] = []
        for file in files:
            if room <= 0:
                self._groups.append([])
                room = events
            self._groups[-1].append((file.name, file.first_row))
            room -= file.size

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        return begin | beam.Create(self._groups) | "Read" >> beam.Map(_load, self._scratch)


def _load(files: list[tuple[str, int]], scratch: Scratch) -> pa.Table:
    def read(name: str, first_row: int) -> pa.Table:
        events = scratch.read(name)
        if not needs_attribution(events):
            return with_visitors(events)
        return events.drop_columns("row").append_column("row", pc.add(events["row"], first_row))

    return concatenated(read(*file) for file in files)
