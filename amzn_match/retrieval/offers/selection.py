"""The offers that pass some filters, and what they have in common."""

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
        """The offers ascend, and `owners` holds each one's product."""
        self.offers, self.owners = offers, owners
        self.products, self.starts = _runs(owners)
        """The i-th product has the offers from `starts[i]` to `starts[i + 1]`."""
        self._counts: dict[Field, dict[str, int]] = {}
        self._bounds: dict[Field, tuple[float, float]] = {}
        self._orders: dict[object, np.ndarray] = {}

    def where(self, passes: np.ndarray) -> Selection:
        places = passes.nonzero()[0]
        return Selection(self.offers[places], self.owners[places])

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
def _runs(owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each run's owner, and where the runs start and the last one stops."""
    starts, count = np.empty(len(owners) + 1, np.int64), 0
    for at in range(len(owners)):
        starts[count] = at
        count += at == 0 or owners[at] != owners[at - 1]
    starts[count] = len(owners)
    return owners[starts[:count]], starts[: count + 1]
