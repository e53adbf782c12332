"""The account of every row that was read: used, or dropped and why."""

import collections
import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from amzn_match.readers.batches import Batch

EMPTY_ROW = "empty row"
TOTAL_ROW = "a row of totals"
MALFORMED_ROW = "cannot be split into the file's columns"
_SAMPLES_PER_REASON = 3
_SAMPLE_CHARACTERS = 80


@dataclasses.dataclass
class Audit:
    rows: int = 0
    dropped: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    samples: dict[str, list[tuple[str, int, str]]] = dataclasses.field(default_factory=dict)
    """For each reason, the first few places: file, row and the offending cell."""
    notes: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    """Rows that were kept, by what was not understood or was changed in them."""
    tally: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    """Counts from which the audit's rates are worked out."""
    extreme_times: tuple[int, ...] = ()
    """The first and the last time of the usable rows, if they have times."""

    @classmethod
    def merged(cls, audits: Iterable[Audit]) -> Audit:
        total = cls()
        for audit in audits:
            total.rows += audit.rows
            total.dropped.update(audit.dropped)
            total.notes.update(audit.notes)
            total.tally.update(audit.tally)
            times = sorted([*total.extreme_times, *audit.extreme_times])
            total.extreme_times = (*times[:1], *times[-1:])
            for reason, samples in audit.samples.items():
                total._add_samples(reason, samples)
        return total

    def after(self, rows: int) -> Audit:
        """The audit of a piece of a file that has this many rows before it."""
        samples = {
            reason: [(path, row + rows, cell) for path, row, cell in places]
            for reason, places in self.samples.items()
        }
        return dataclasses.replace(self, samples=samples)

    def drop(self, reason: str, count: int, samples: Iterable[tuple[str, int, str]] = ()) -> None:
        if count:
            self.dropped[reason] += count
            self._add_samples(reason, samples)

    def _add_samples(self, reason: str, samples: Iterable[tuple[str, int, str]]) -> None:
        self.samples[reason] = sorted([*self.samples.get(reason, []), *samples])[
            :_SAMPLES_PER_REASON
        ]

    @property
    def used(self) -> int:
        return self.rows - self.dropped.total()

    def describe(self, reason: str) -> str:
        """Such as: unknown event (log.csv, row 7: 'buy')."""
        return reason + "".join(_place(*sample) for sample in self.samples.get(reason, [])[:1])

    def as_json(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "used": self.used,
            "dropped": dict(sorted(self.dropped.items())),
            "notes": dict(sorted((+self.notes).items())),
            "samples": {
                reason: [{"file": path, "row": row, "value": cell} for path, row, cell in samples]
                for reason, samples in sorted(self.samples.items())
                if samples
            },
        }


class Sieve:
    """Drops a batch's rows reason by reason. A row counts under the first reason that it meets."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self.kept = np.ones(len(batch.rows), bool)
        self.audit = Audit(rows=len(batch.rows) + len(batch.malformed))
        places = [(batch.path, row, "") for row in batch.malformed]
        self.audit.drop(MALFORMED_ROW, len(places), places)

    def drop(self, reason: str, where: np.ndarray, shown_column: str | None = None) -> None:
        if not where.any():
            return
        dropped = np.flatnonzero(where & self.kept)
        self.kept[dropped] = False
        first = dropped[:_SAMPLES_PER_REASON].tolist()
        self.audit.drop(reason, len(dropped), [self._sample(at, shown_column) for at in first])

    def _sample(self, position: int, column: str | None) -> tuple[str, int, str]:
        table: pa.Table = self._batch.table
        cell = table[column][position].as_py() if column in table.column_names else None
        return self._batch.path, int(self._batch.rows[position]), (cell or "")[:_SAMPLE_CHARACTERS]


def summarize(name: str, audit: dict[str, Any], schemas: Iterable[str]) -> str:
    """The printed form of `Audit.as_json`, after the descriptions of how the files were read."""
    lines = [f"{name}: {audit['rows']:,} rows, {audit['used']:,} used"]
    lines += [f"  {schema}" for schema in schemas]
    for reason, count in audit["dropped"].items():
        first = [_place(*sample.values()) for sample in audit["samples"].get(reason, [])[:1]]
        lines.append(f"  {count:,} dropped: {reason}{''.join(first)}")
    lines += [f"  {count:,} kept: {note}" for note, count in audit["notes"].items()]
    return "\n".join(lines)


def _place(path: str, row: int, cell: str) -> str:
    return f" ({path}, row {row}{f': {cell!r}' if cell else ''})"
