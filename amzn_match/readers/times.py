"""Times in the spellings that exports and spreadsheets use, as microseconds since 1970 in UTC."""

import contextlib
import datetime
import warnings

import dateutil.parser
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.errors import UserError
from amzn_match.readers.cells import matching, trimmed

NO_TIME = np.iinfo(np.int64).min
_MICROSECONDS_A_DAY = 86_400_000_000
_SPREADSHEET_DAYS_BEFORE_1970 = 25_569
_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)?"
_ISO_WITH_ZONE = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:Z|[+-]\d\d(?::?\d\d)?)"
_SINCE_1970 = r"1\d{9}(?:\d{3}){0,3}"
_YEAR_LAST = r"^(?P<first>\d\d?)(?P<mark>[./-])(?P<second>\d\d?)[./-]\d\d(?:\d\d)?\b"


def parse_times(cells: pa.Array, date_order: str, path: str, rows: np.ndarray) -> np.ndarray:
    """A time without a zone is UTC, and an unreadable one is NO_TIME."""
    cells = cells.fill_null("")
    with contextlib.suppress(pa.ArrowInvalid):  # Most logs keep to one simple spelling.
        if not matching(cells[:1], _SINCE_1970).any():
            return _cast(cells, zone="UTC" if matching(cells[:1], _ISO_WITH_ZONE).any() else None)
        if len(pc.unique(pc.binary_length(cells))) == 1:
            return _from_numbers(cells.cast(pa.int64()).to_numpy())

    times = np.full(len(cells), NO_TIME)
    cells = pc.replace_substring_regex(trimmed(cells), " UTC$", "")
    numeric = matching(cells, r"\d{1,19}(?:\.\d+)?") & ~matching(cells, r"20\d{6}(?:\d{6})?")
    times[numeric] = _from_numbers(cells.filter(numeric).cast(pa.float64()).to_numpy())
    for pattern, zone in ((_ISO, None), (_ISO_WITH_ZONE, "UTC")):
        found = matching(cells, pattern)
        with contextlib.suppress(pa.ArrowInvalid):
            times[found] = _cast(cells.filter(found), zone)

    others = (times == NO_TIME) & ~numeric
    spelt = cells.filter(others)
    day_first = _is_day_first(spelt, date_order, path, rows[others])
    encoded = spelt.dictionary_encode()
    parsed = [_from_any_spelling(text, day_first) for text in encoded.dictionary.to_pylist()]
    times[others] = np.array(parsed, np.int64)[encoded.indices.to_numpy()]
    return times


def _cast(cells: pa.Array, zone: str | None) -> np.ndarray:
    return cells.cast(pa.timestamp("ns", zone)).cast(pa.int64()).to_numpy() // 1000


def _from_numbers(numbers: np.ndarray) -> np.ndarray:
    """For dates since 1973, a number's size gives its unit away."""
    if ((numbers > 30_000) & (numbers < 80_000)).all():
        microseconds = np.round((numbers - _SPREADSHEET_DAYS_BEFORE_1970) * _MICROSECONDS_A_DAY, -3)
    else:
        units = np.select([numbers < 1e11, numbers < 1e14, numbers < 1e17], [1e6, 1e3, 1], 1e-3)
        microseconds = numbers * units
    return np.round(microseconds).astype(np.int64)


def _is_day_first(cells: pa.Array, date_order: str, path: str, rows: np.ndarray) -> bool:
    parts = pc.extract_regex(cells, _YEAR_LAST)
    found = np.flatnonzero(parts.is_valid().to_numpy(zero_copy_only=False))
    if date_order != "auto" or not len(found):
        return date_order == "day_first"
    parts = parts.take(found)
    first, second = (parts.field(name).cast(pa.int8()).to_numpy() for name in ("first", "second"))
    day_first = (first > 12).any() or matching(parts.field("mark"), r"\.").all()
    if day_first == (second > 12).any() and (first != second).any():
        unclear = found[np.argmax(first != second)]
        raise UserError(
            f"{path}, row {rows[unclear]}: {cells[unclear].as_py()!r} could have the day or the "
            "month first. Pass --date_order=day_first or --date_order=month_first."
        )
    return bool(day_first)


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
    except (ValueError, OverflowError):
        return NO_TIME
