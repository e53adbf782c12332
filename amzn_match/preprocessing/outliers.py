"""Keeps a bot without a visitor id, or one absurd count, from outweighing real shoppers."""

import numpy as np
import pyarrow.compute as pc

from amzn_match.readers.logs.times import DAY, HOUR, MINUTE, NO_TIME

BURST = "part of a burst of identical events without a visitor"
HUGE_COUNT = "a count far above all others, which is lowered to the next highest"

# Something is an outlier if it is far above the third highest of its kind.
_REFERENCE_RANK = 3
_MIN_BURST_ROWS, _BURST_FACTOR = 20, 5
_MIN_HOURS = 20
_MIN_DISTINCT_TIMES = 3
_MIN_HUGE_COUNT, _HUGE_FACTOR, _MIN_ROWS_TO_JUDGE = 1000, 100, 20
_CELL_BITS = 22


def cap_counts(counts: np.ndarray, events: np.ndarray) -> np.ndarray:
    """Lowers a count above 1,000 that is also 100 times the third highest of its event."""
    capped = counts
    for event in np.unique(events[counts > _MIN_HUGE_COUNT]):
        own = counts[events == event]
        if len(own) >= _MIN_ROWS_TO_JUDGE:
            reference = np.partition(own, -_REFERENCE_RANK)[-_REFERENCE_RANK]
            limit = own[own <= max(_HUGE_FACTOR * reference, _MIN_HUGE_COUNT)].max()
            capped = np.where(events == event, capped.clip(max=limit), capped)
    return capped


def burst_rows(groups: np.ndarray, times: np.ndarray, is_anonymous: np.ndarray) -> np.ndarray:
    """The rows to drop, so that a burst counts like its group's third busiest hour, or as 1.

    A group is one (query, product, event). A burst is an hour with over 20 of its rows, and over 5
    times those of that third hour: hours of 5,000, 4, 3 and 1 rows become 3, 4, 3 and 1. A log of
    a few hours goes by minutes.
    """
    if not is_anonymous.any():
        return np.arange(0)
    rows, windows = _windows(times, is_anonymous & (times != NO_TIME))
    # Counting hashed cells is far cheaper than sorting, and leaves few groups to look at.
    cells = groups[rows].astype(np.uint64) * np.uint64(1 << 20 | 7) + windows.astype(np.uint64)
    cells = (cells * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - _CELL_BITS)).astype(np.int32)
    is_crowded = np.bincount(cells) > _MIN_BURST_ROWS
    if not is_crowded.any():
        return rows[:0]
    suspects = pc.unique(groups[rows[is_crowded[cells]]])
    is_suspect = pc.is_in(groups[rows], suspects).to_numpy(zero_copy_only=False)
    rows, windows = rows[is_suspect], windows[is_suspect]

    order = np.lexsort((times[rows], windows, groups[rows]))
    rows, windows = rows[order], windows[order]
    starts = np.flatnonzero(np.append(True, (np.diff(groups[rows]) != 0) | (np.diff(windows) != 0)))
    sizes, cell_groups = np.diff(starts, append=len(rows)), groups[rows[starts]]
    busiest_first = np.append(sizes[np.lexsort((-sizes, cell_groups))], [0] * _REFERENCE_RANK)
    third = np.searchsorted(cell_groups, cell_groups) + _REFERENCE_RANK - 1
    has_third = third < np.searchsorted(cell_groups, cell_groups, side="right")
    usual = np.where(has_third, busiest_first[third], 1)
    allowed = np.where(sizes > np.maximum(_MIN_BURST_ROWS, _BURST_FACTOR * usual), usual, sizes)
    return rows[np.arange(len(rows)) >= np.repeat(starts + allowed, sizes)]


def _windows(times: np.ndarray, is_wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The wanted rows whose time says enough to tell a burst, and the hour or minute of each."""
    rows, known = np.flatnonzero(is_wanted), times[times != NO_TIME]
    if np.count_nonzero(np.bincount(known // HOUR)) >= _MIN_HOURS:
        return rows, times[rows] // HOUR
    if len(np.unique(known)) < _MIN_DISTINCT_TIMES:
        return rows[:0], rows[:0]
    rows = rows[times[rows] % DAY != 0]  # A date without a time stands for a whole day.
    return rows, times[rows] // MINUTE
