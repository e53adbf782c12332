"""The offers that pass some filters, and what they have in common."""

import functools
import math
from collections.abc import Callable

import numpy as np

from amzn_match.kernels import kernel
from amzn_match.retrieval.offers.fields import Field

Bounds = dict[str, float]
"""`min` and `max`."""
_PRODUCTS_ORDERED = 240


class Selection:
    """It remembers what it has worked out, since every visit of a category's page asks again."""

    def __init__(self, offers: np.ndarray, owners: np.ndarray) -> None:
        """The offers ascend, and `owners` holds each one's product.

        In a catalogue without variants they are one array, which halves the work.
        """
        self.offers, self.owners = offers, owners
        self.products = owners if owners is offers else owners[self.starts[:-1]]
        self._counts: dict[Field, dict[str, int]] = {}
        self._bounds: dict[Field, tuple[float, float]] = {}
        self._orders: dict[object, np.ndarray] = {}

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """The i-th product has the offers from `starts[i]` to `starts[i + 1]`."""
        return _run_starts(self.owners)

    def where(self, passes: np.ndarray) -> Selection:
        places = passes.nonzero()[0]
        offers = self.offers[places]
        return Selection(offers, offers if self.owners is self.offers else self.owners[places])

    def count(self, field: Field) -> dict[str, int]:
        """How many products have each value, the commonest first."""
        if field not in self._counts:
            self._counts[field] = field.count(self.offers, self.owners)
        return self._counts[field].copy()

    def bounds(self, field: Field) -> Bounds | None:
        if field not in self._bounds:
            numbers = field.numbers(self.offers)
            self._bounds[field] = (
                np.fmin.reduce(numbers, initial=np.nan),
                np.fmax.reduce(numbers, initial=np.nan),
            )
        lowest, highest = map(float, self._bounds[field])
        return None if math.isnan(lowest) else {"min": lowest, "max": highest}

    def first(self, order: object, count: int, find: Callable[[int], np.ndarray]) -> np.ndarray:
        """So many products in this order. `find` gives the first n, and is asked only once."""
        known = self._orders.get(order)
        if known is None or len(known) < min(count, len(self.products)):
            known = self._orders[order] = find(max(count, _PRODUCTS_ORDERED))
        return known[:count]

    def lowest(self, keys: np.ndarray) -> np.ndarray:
        """For each product, the lowest of its offers' keys. NaN counts as the highest."""
        if self.owners is self.offers:
            return np.fmin(keys, np.inf)
        return _lowest(keys, self.starts)


@kernel
def _lowest(keys: np.ndarray, starts: np.ndarray) -> np.ndarray:
    result = np.full(len(starts) - 1, np.inf)
    for run in range(len(result)):
        for at in range(starts[run], starts[run + 1]):
            if keys[at] < result[run]:
                result[run] = keys[at]
    return result


@kernel
def _run_starts(owners: np.ndarray) -> np.ndarray:
    """Where each owner's run starts, and where the last one stops."""
    starts, count = np.empty(len(owners) + 1, np.int64), 0
    for at in range(len(owners)):
        starts[count] = at
        count += at == 0 or owners[at] != owners[at - 1]
    starts[count] = len(owners)
    return starts[: count + 1]
