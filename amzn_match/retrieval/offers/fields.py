"""One field of all offers, to filter, count and sort by. Offers are rows, as int64 arrays."""

import functools
import math
import operator
import re
from collections.abc import Callable, Sequence

import numpy as np

from amzn_match.amounts import format_number, parse_amount
from amzn_match.errors import UserError
from amzn_match.filters import Condition, unknown_filter_error
from amzn_match.kernels import kernel, read_only
from amzn_match.readers.catalogs import stock
from amzn_match.retrieval.offers.store import Labels, label_key

Test = Callable[[np.ndarray], np.ndarray]
"""Gives, for each of some offers, whether it passes."""

MAX_FACET_VALUES = 1000
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
# A value may look like this, as `<1 kg` does. If no product has it, an operator was meant.
_OPERATOR = re.compile(r"^[=<>!~\[]|\d\.\.|\.\.\d|[*|]|,[^,]*[<>]|\s(AND|OR|TO)\s")


class NumberField:
    kind, has_numbers = "number", True

    def __init__(self, name: str, column: Callable[[], np.ndarray]) -> None:
        self.name, self.column = name, column

    def numbers(self, offers: np.ndarray) -> np.ndarray:
        return self.column()[offers]

    def test(self, sign: str, texts: Sequence[str]) -> Test:
        """`=` takes any of several values, and the other signs take one."""
        wanted = list(map(self._parse, texts))
        if len(wanted) > 1:
            return lambda offers: np.isin(self.numbers(offers), wanted)
        compare = (_COMPARISONS | {"=": operator.eq, "!=": operator.ne})[sign]
        return lambda offers: compare(self.numbers(offers), wanted[0])

    def count(self, offers: np.ndarray, owners: np.ndarray) -> dict[str, int]:
        """How many products have each value, the commonest first."""
        values, cells, rows = self._cells(offers)
        own = read_only(np.arange(len(values) + 1))
        counts = _count(read_only(cells), rows, owners, own, own, 0, len(values))
        counts[np.isnan(values)] = 0
        best = _commonest(counts)
        return dict(
            zip(map(self._spell, values[best].tolist()), counts[best].tolist(), strict=True)
        )

    @staticmethod
    def shown(value: float) -> object:
        return int(value) if value.is_integer() and abs(value) < 2**53 else value

    def _cells(self, offers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct values, a column of places among them, and each offer's row in it."""
        values, cells = np.unique(self.numbers(offers), return_inverse=True)
        return values, cells.astype(np.int32), np.arange(len(offers))

    def _parse(self, text: str) -> float:
        return _amount(self.name, text)

    def _spell(self, value: float) -> str:
        return format_number(value)


class StockField(NumberField):
    """1 for in stock, and 0 for sold out."""

    kind, has_numbers = "flag", False

    @staticmethod
    def shown(value: float) -> object:
        return bool(value)

    def _cells(self, offers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return np.array([0, 1, np.nan]), self._states, offers

    @functools.cached_property
    def _states(self) -> np.ndarray:
        return np.fmin(self.column(), 2).astype(np.int32)

    def _parse(self, text: str) -> float:
        if (state := stock.stock_state(text)) == stock.UNKNOWN:
            raise UserError(f"in_stock is true or false, not {text[:80]!r}.")
        return float(state == stock.IN_STOCK)

    def _spell(self, value: float) -> str:
        return "true" if value else "false"


class LabelField:
    kind = "text"

    def __init__(self, name: str, labels: Labels, row: int, offer_count: int) -> None:
        self.name, self._labels = name, labels
        self.column = labels.cells.reader(row, offer_count, blank=0)
        self._first, stop = labels.value_offsets[row : row + 2].tolist()
        self._numbers = labels.numbers[self._first : stop]
        self._table = labels.cell_offsets, labels.cell_values, self._first

    def __len__(self) -> int:
        return len(self._numbers)

    def spellings(self) -> list[str]:
        return self._labels.spellings.take(self._first + np.arange(len(self)))

    @functools.cached_property
    def has_numbers(self) -> bool:
        return not np.isnan(self._numbers).all()

    def numbers(self, offers: np.ndarray) -> np.ndarray:
        """Of each offer's first value."""
        cells, labels = self.column()[offers], self._labels
        return np.where(
            cells, labels.numbers[labels.cell_values[labels.cell_offsets[cells]]], np.nan
        )

    def test(self, sign: str, texts: Sequence[str]) -> Test:
        if sign in _COMPARISONS:
            wanted = _COMPARISONS[sign](self._numbers, _amount(self.name, texts[0]))
        else:
            wanted = np.zeros(len(self._numbers), bool)
            for text in texts:
                if not len(found := self.find(text)) and _OPERATOR.search(text):
                    raise unknown_filter_error(str(Condition(self.name, sign, text)))
                wanted[found] = True
        has_to = sign != "!="
        return lambda offers: _has_any(self.column()[offers], *self._table, wanted) == has_to

    def find(self, text: str) -> np.ndarray:
        """The value's place among this field's, or nothing."""
        found = self._labels.by_key.find(label_key(self.name, text)) - self._first
        return found[(found >= 0) & (found < len(self._numbers))]

    def count(self, offers: np.ndarray, owners: np.ndarray) -> dict[str, int]:
        counts = _count(read_only(self.column()), offers, owners, *self._table, len(self))
        best = _commonest(counts)
        spellings = self._labels.spellings.take(best + self._first)
        return dict(zip(spellings, counts[best].tolist(), strict=True))


Field = NumberField | LabelField


def _amount(name: str, text: str) -> float:
    if math.isnan(number := parse_amount(text)):
        raise UserError(f"A filter compares {name} with a number, not with {text[:80]!r}.")
    return number


def _commonest(counts: np.ndarray) -> np.ndarray:
    present = counts.nonzero()[0]
    return present[(-counts[present]).argsort(kind="stable")[:MAX_FACET_VALUES]]


@kernel
def _has_any(
    cells: np.ndarray, offsets: np.ndarray, values: np.ndarray, first: int, wanted: np.ndarray
) -> np.ndarray:
    result = np.zeros(len(cells), np.bool_)
    for place, cell in enumerate(cells):
        for at in range(offsets[cell], offsets[cell + 1]):
            result[place] |= wanted[values[at] - first]
    return result


@kernel
def _count(
    cells: np.ndarray,
    offers: np.ndarray,
    owners: np.ndarray,
    offsets: np.ndarray,
    values: np.ndarray,
    first: int,
    size: int,
) -> np.ndarray:
    """A product's offers are neighbours, so it counts once if it was not the value's last owner."""
    counts, last_owner = np.zeros(size, np.int64), np.full(size, -1, np.int64)
    # Unsigned indices need no check for a negative one, and a short `while` needs no unrolling.
    for place, owner in enumerate(owners):
        cell = cells[np.uint64(offers[place])]
        at, stop = offsets[np.uint64(cell)], offsets[np.uint64(cell + 1)]
        while at < stop:
            value = np.uint64(values[np.uint64(at)] - first)
            counts[value] += last_owner[value] != owner
            last_owner[value] = owner
            at += 1
    return counts
