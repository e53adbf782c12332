"""What a step learns of the events that it writes, for the audit and the split."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from amzn_match.beam.scratch import Scratch, ShuffleBlock
from amzn_match.beam.split import TimeHistogram
from amzn_match.readers.audit import Audit


class EventFile(NamedTuple):
    block: ShuffleBlock
    size: int
    needs_attribution: bool
    path: str = ""
    """The log that the events came from."""
    rows_before: int = 0


@dataclasses.dataclass(frozen=True)
class Survey:
    audit: Audit
    times: TimeHistogram
    """Of the events that need no more attribution."""
    files: list[EventFile]

    @classmethod
    def write(
        cls, scratch: Scratch, name: str, events: pa.Table, audit: Audit, path: str = ""
    ) -> "Survey":
        needs_attribution, histogram = "search" in events.column_names, TimeHistogram.merged([])
        if not needs_attribution:
            histogram = TimeHistogram.of(events["time"].to_numpy())
        blocks = [scratch.write(name, events)] if len(events) else []
        files = [EventFile(block, len(events), needs_attribution, path) for block in blocks]
        return cls(audit, histogram, files)

    @classmethod
    def merged(cls, surveys: Iterable["Survey"]) -> "Survey":
        surveys = list(surveys)
        return cls(
            Audit.merged(survey.audit for survey in surveys),
            TimeHistogram.merged(survey.times for survey in surveys),
            [file for survey in surveys for file in survey.files],
        )

    def after(self, rows: int) -> "Survey":
        """The survey of a piece of a log that has this many rows before it."""
        files = [file._replace(rows_before=rows) for file in self.files]
        return Survey(self.audit.after(rows), self.times, files)


def in_groups(files: Iterable[EventFile], events: int) -> list[list[EventFile]]:
    """Neighbouring files, about so many events at a time."""
    groups: list[list[EventFile]] = []
    room = 0
    for file in files:
        if room <= 0:
            groups.append([])
            room = events
        groups[-1].append(file)
        room -= file.size
    return groups
