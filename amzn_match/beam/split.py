"""Splits events into the early, validation and hold-out periods, before anything is counted."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from amzn_match.schema import Period

_MAX_BUCKETS = 1 << 20
_MIN_DISTINCT_TIMES = 3


@dataclasses.dataclass(frozen=True)
class TimeHistogram:
    """Events by time, at the finest resolution that fits a fixed number of buckets.

    That resolution depends on the events alone, so any batching gives the same histogram.
    """

    buckets: np.ndarray
    """Sorted times, shifted right by `shift` bits."""
    counts: np.ndarray
    shift: int = 0

    @classmethod
    def of(cls, times: np.ndarray, counts: np.ndarray, shift: int = 0) -> "TimeHistogram":
        if not len(times):
            return cls(times, counts, shift)
        first, last, extra = int(times.min()), int(times.max()), 0
        # Bounds the span, not the occupied buckets, so that counting needs no sort.
        while (last >> extra) - (first >> extra) >= _MAX_BUCKETS:
            extra += 1
        totals = np.bincount((times >> extra) - (first >> extra), counts)
        occupied = np.flatnonzero(totals)
        return cls(occupied + (first >> extra), totals[occupied], shift + extra)

    @classmethod
    def merged(cls, parts: Iterable["TimeHistogram"]) -> "TimeHistogram":
        parts = [cls(np.arange(0), np.arange(0)), *parts]
        shift = max(part.shift for part in parts)
        buckets = np.concatenate([part.buckets >> (shift - part.shift) for part in parts])
        return cls.of(buckets, np.concatenate([part.counts for part in parts]), shift)

    def start_of_latest(self, share: float) -> int:
        """The time from which on the events come nearest to this share, with some on each side."""
        later = np.cumsum(self.counts[::-1])[::-1] / self.counts.sum()
        return int(self.buckets[1 + np.argmin(np.abs(later[1:] - share))]) << self.shift


@dataclasses.dataclass(frozen=True)
class Split:
    """Where the later periods start: at a time, or else at a point of the queries' hash range."""

    by_time: bool
    validation_start: float
    holdout_start: float

    @classmethod
    def choose(cls, times: TimeHistogram, holdout: float, validation: float) -> "Split":
        shares = (holdout + (1 - holdout) * validation, holdout)
        if len(times.buckets) < _MIN_DISTINCT_TIMES:
            return cls(False, *(1 - share if share else np.inf for share in shares))
        return cls(True, *(times.start_of_latest(share) if share else np.inf for share in shares))

    def periods(self, times: np.ndarray, query_hashes: np.ndarray) -> np.ndarray:
        """Each event's period. In a log with times, an event without one counts as early."""
        position = times if self.by_time else query_hashes / 2.0**64
        periods = np.full(len(position), Period.EARLY, np.int8)
        periods[position >= self.validation_start] = Period.VALIDATION
        periods[position >= self.holdout_start] = Period.HOLDOUT
        return periods
