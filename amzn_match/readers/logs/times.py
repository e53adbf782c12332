"""Times in the spellings that exports and spreadsheets use, as microseconds since 1970 in UTC."""

import contextlib
import dataclasses
import datetime
import warnings
from collections.abc import Iterable

import dateutil.parser
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.config import InputSettings
from amzn_match.errors import UserError
from amzn_match.readers.cells import is_blank, matching, trimmed

NO_TIME = np.iinfo(np.int64).min
SECOND, MINUTE, HOUR, DAY = (seconds * 1_000_000 for seconds in (1, 60, 3600, 86_400))
# A time outside these years stands for "never" or "unknown", as 0 and 9999-12-31 do.
FIRST_YEAR, LAST_YEAR = 1990, 2100
_EARLIEST, _LATEST = (round((year - 1970) * 365.25) * DAY for year in (FIRST_YEAR, LAST_YEAR))
_SPREADSHEET_DAYS_BEFORE_1970 = 25_569
# Each unit's length, and the number below which a date has that unit.
_UNITS = {
    "spreadsheet_days": (DAY, 1e5),
    "seconds": (SECOND, 1e11),
    "milliseconds": (1000, 1e14),
    "microseconds": (1, 1e17),
    "nanoseconds": (1e-3, np.inf),
}
_MAX_CONTRARY_SHARE = 0.05
_SAMPLED_CELLS = 10_000
_NUMBER = r"\d{1,19}(?:\.\d+)?"
_COMPACT_DATE = r"20\d{6}(?:\d{6})?"
_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)?"
_ISO_WITH_ZONE = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:Z|[+-]\d\d(?::?\d\d)?)"
_SINCE_1970 = r"1\d{9}(?:\d{3}){0,3}"
_YEAR_LAST = r"^(?P<first>\d\d?)[./-](?P<second>\d\d?)[./-]\d\d(?:\d\d)?\b"


@dataclasses.dataclass(frozen=True)
class TimeFormat:
    """How one file spells its times."""

    unit: str = "auto"
    """Of the times that are numbers. With `auto`, a number's size gives it away."""
    date_order: str = "auto"
    """It stays `auto` in a file without dates such as 01/02/2024."""
    description: str = ""

    @classmethod
    def infer(
        cls, path: str, batches: Iterable[tuple[pa.Array, np.ndarray]], settings: InputSettings
    ) -> TimeFormat:
        """Goes by the first batch of (cells, rows), and reads on only to settle the date order."""
        unit, order, spellings, doubt = settings.time_unit, settings.date_order, None, None
        for cells, rows in batches:
            cells = trimmed(cells)
            if spellings is None:
                unit, spellings = _spellings(cells, unit)
            if order == "auto":
                order = _date_order(cells)
                doubt = doubt or _first_ambiguous(cells, path, rows)
            if order != "auto" or not doubt:
                break
        if doubt and order == "auto":
            raise doubt
        parts = [*(spellings or ()), *([] if order == "auto" else [order])]
        return cls(unit, order, ", ".join(parts).replace("_", " "))

    def parse(self, cells: pa.Array, path: str, rows: np.ndarray) -> np.ndarray:
        """A time without a zone is UTC. An unreadable or implausible one is NO_TIME."""
        times = self._parse(cells.fill_null(""), path, rows)
        earliest = _EARLIEST if self.unit == "auto" else 0
        return np.where((times >= earliest) & (times < _LATEST), times, NO_TIME)

    def _parse(self, cells: pa.Array, path: str, rows: np.ndarray) -> np.ndarray:
        with contextlib.suppress(pa.ArrowInvalid):  # Most logs keep to one simple spelling.
            if not matching(cells[:1], _SINCE_1970).any():
                return _cast(cells, "UTC" if matching(cells[:1], _ISO_WITH_ZONE).any() else None)
            if len(pc.unique(pc.binary_length(cells))) == 1:
                return _from_numbers(cells.cast(pa.int64()).to_numpy(), self.unit)

        times = np.full(len(cells), NO_TIME)
        cells = pc.replace_substring_regex(trimmed(cells), " UTC$", "")
        numeric = _is_number(cells)
        times[numeric] = _from_numbers(_numbers(cells.filter(numeric)), self.unit)
        for pattern, zone in ((_ISO, None), (_ISO_WITH_ZONE, "UTC")):
            found = matching(cells, pattern)
            with contextlib.suppress(pa.ArrowInvalid):
                times[found] = _cast(cells.filter(found), zone)

        others = (times == NO_TIME) & ~numeric
        spelt, day_first = cells.filter(others), self.date_order == "day_first"
        if self.date_order == "auto" and (doubt := _first_ambiguous(spelt, path, rows[others])):
            raise doubt
        encoded = spelt.dictionary_encode()
        texts = encoded.dictionary.to_pylist()
        parsed = np.array([_from_any_spelling(text, day_first) for text in texts], np.int64)
        if self.date_order != "auto":  # The parser would swap the day and the month of these.
            parsed[_day_and_month(encoded.dictionary)[int(day_first)] > 12] = NO_TIME
        times[others] = parsed[encoded.indices.to_numpy()]
        return times


def _cast(cells: pa.Array, zone: str | None) -> np.ndarray:
    return cells.cast(pa.timestamp("ns", zone)).cast(pa.int64()).to_numpy() // 1000


def _is_number(cells: pa.Array) -> np.ndarray:
    return matching(cells, _NUMBER) & ~matching(cells, _COMPACT_DATE)


def _numbers(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64()).to_numpy()


def _units_of(numbers: np.ndarray) -> np.ndarray:
    return np.searchsorted([below for _, below in _UNITS.values()], numbers, side="right")


def _from_numbers(numbers: np.ndarray, unit: str) -> np.ndarray:
    units = _units_of(numbers) if unit == "auto" else list(_UNITS).index(unit)
    microseconds = numbers * np.array([length for length, _ in _UNITS.values()])[units]
    as_days = np.round(microseconds - _SPREADSHEET_DAYS_BEFORE_1970 * DAY, -3)
    return np.round(np.where(units == 0, as_days, microseconds).clip(-1, _LATEST)).astype(np.int64)


def _spellings(cells: pa.Array, unit: str) -> tuple[str, list[str]]:
    """The unit to read numbers in, and the names of the spellings that the cells have."""
    cells = cells.filter(~is_blank(cells))[:_SAMPLED_CELLS]
    numeric = _is_number(cells)
    written, numbers = [] if numeric.all() else ["written dates"], _numbers(cells.filter(numeric))
    if unit != "auto":
        return unit, written + [unit] * numeric.any().item()
    times = _from_numbers(numbers, unit)
    dates = numbers[(times >= _EARLIEST) & (times < _LATEST)]
    if len(numbers) and not len(dates) and not written:  # The log counts from its own start.
        return "seconds", ["seconds"]
    return unit, written + [list(_UNITS)[place] for place in np.unique(_units_of(dates))]


def _day_and_month(cells: pa.Array) -> np.ndarray:
    """The first and the second number of dates such as 01/02/2024, and 0 for other cells."""
    parts = pc.extract_regex(cells, _YEAR_LAST)
    fields = (pc.struct_field(parts, name).fill_null("0") for name in ("first", "second"))
    return np.array([field.cast(pa.int8()).to_numpy() for field in fields])


def _date_order(cells: pa.Array) -> str:
    """By the numbers above 12, of which a few may be contrary. Dates with points start by day."""
    days_first, days_second = np.count_nonzero(_day_and_month(cells) > 12, axis=1)
    if days_first or days_second:
        if min(days_first, days_second) > _MAX_CONTRARY_SHARE * max(days_first, days_second):
            return "auto"
        return "day_first" if days_first > days_second else "month_first"
    return "day_first" if matching(cells, r"\d\d?\.\d\d?\.\d\d.*").any() else "auto"


def _first_ambiguous(cells: pa.Array, path: str, rows: np.ndarray) -> UserError | None:
    first, second = _day_and_month(cells)
    if not (unclear := (first != second) & (first <= 12) & (second <= 12)).any():
        return None
    at = int(np.argmax(unclear))
    return UserError(
        f"{path}, row {rows[at]}: {cells[at].as_py()!r} could have the day or the month first. "
        "Pass --date_order=day_first or --date_order=month_first."
    )


def _from_any_spelling(text: str, day_first: bool) -> int:
    # The parser takes missing fields from a default. Two defaults expose a cell that has no date.
    defaults = (datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 3))
    day_first = day_first and not text[:4].isdigit()
    try:
        with warnings.catch_warnings(action="ignore"):
            time, check = (
                dateutil.parser.parse(text[:64], default=default, dayfirst=day_first)
                for default in defaults
            )
        if time != check:
            return NO_TIME
        return round(time.replace(tzinfo=time.tzinfo or datetime.UTC).timestamp() * 1e6)
    except ValueError, OverflowError:
        return NO_TIME
