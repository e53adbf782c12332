"""Splits events into the early, validation and hold-out periods, before anything is counted."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from amzn_match.readers.logs.times import HOUR, MINUTE, NO_TIME
from amzn_match.schema import Period

_MAX_BUCKETS = 1 << 16
_MIN_DISTINCT_TIMES = 3
_MIN_TIMED_SHARE = 0.1
# For the split, no hour counts for more than twice a busy one.
_MIN_WINDOWS, _BUSY_QUANTILE, _MAX_OVER_BUSY = 20, 0.9, 2


@dataclasses.dataclass(frozen=True)
class TimeHistogram:
    """Rows by time, at the finest resolution at which they occupy a fixed number of buckets.

    That resolution depends on the times alone, so any batching gives the same histogram. Empty
    buckets cost nothing, so a stray date does not make it coarse.
    """

    buckets: np.ndarray
    """Sorted times, shifted right by `shift` bits."""
    counts: np.ndarray
    shift: int = 0
    untimed: int = 0

    @classmethod
    def of(cls, times: np.ndarray) -> TimeHistogram:
        buckets, counts = np.unique(times[times != NO_TIME], return_counts=True)
        return cls(buckets, counts, 0, len(times) - int(counts.sum()))._coarsened()

    @classmethod
    def merged(cls, parts: Iterable[TimeHistogram]) -> TimeHistogram:
        parts = [cls(np.arange(0), np.arange(0)), *parts]
        shift = max(part.shift for part in parts)
        buckets = np.concatenate([part.buckets >> (shift - part.shift) for part in parts])
        order = np.argsort(buckets, kind="stable")
        counts = np.concatenate([part.counts for part in parts])[order]
        return cls(buckets[order], counts, shift, sum(part.untimed for part in parts))._coarsened()

    def _coarsened(self) -> TimeHistogram:
        if not len(self.buckets):
            return self
        # Two neighbours share a bucket once the highest bit in which they differ is shifted out.
        differences = self.buckets[1:] ^ self.buckets[:-1]
        extra = 0
        if len(differences) >= _MAX_BUCKETS:
            extra = int(np.partition(differences, -_MAX_BUCKETS)[-_MAX_BUCKETS]).bit_length()
        starts = np.flatnonzero(np.append(1, differences >> extra))
        counts = np.add.reduceat(self.counts, starts)
        return TimeHistogram(
            self.buckets[starts] >> extra, counts, self.shift + extra, self.untimed
        )

    @property
    def is_usable(self) -> bool:
        timed = self.counts.sum()
        has_enough = timed >= _MIN_TIMED_SHARE * (timed + self.untimed)
        return bool(has_enough) and len(self.buckets) >= _MIN_DISTINCT_TIMES

    def start_of_latest(self, share: float) -> int:
        """The time from which on the rows come nearest to this share, with some on each side."""
        weights = self._without_bursts()
        later = np.cumsum(weights[::-1])[::-1] / weights.sum()
        return int(self.buckets[1 + np.argmin(np.abs(later[1:] - share))]) << self.shift

    def _without_bursts(self) -> np.ndarray:
        """The counts, with a burst scaled down, which could otherwise fill the hold-out alone."""
        for length in (HOUR, MINUTE):
            _, window = np.unique((self.buckets << self.shift) // length, return_inverse=True)
            if len(totals := np.bincount(window, self.counts)) >= _MIN_WINDOWS:
                limit = _MAX_OVER_BUSY * np.quantile(totals, _BUSY_QUANTILE, method="lower")
                return self.counts * (limit / totals).clip(max=1)[window]
        return self.counts


@dataclasses.dataclass(frozen=True)
class Split:
    """Where the later periods start: at a time, or else at a point of the queries' hash range."""

    by_time: bool
    validation_start: float
    holdout_start: float

    @classmethod
    def choose(cls, times: TimeHistogram, holdout: float, validation: float) -> Split:
        shares = (holdout + (1 - holdout) * validation, holdout)
        if not times.is_usable:
            return cls(False, *(1 - share if share else np.inf for share in shares))
        return cls(True, *(times.start_of_latest(share) if share else np.inf for share in shares))

    def periods(self, times: np.ndarray, query_keys: np.ndarray) -> np.ndarray:
        """Each event's period. In a log with times, an event without one counts as early."""
        position = times if self.by_time else query_keys / 2.0**64
        periods = np.full(len(position), Period.EARLY, np.int8)
        periods[position >= self.validation_start] = Period.VALIDATION
        periods[position >= self.holdout_start] = Period.HOLDOUT
        return periods


NO_SPLIT = Split(False, np.inf, np.inf)
"""Puts every event into the early period."""
