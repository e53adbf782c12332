"""Which products a search's filters allow."""

import collections
import dataclasses
import functools
import re
import unicodedata

import numpy as np

from amzn_match.artifacts.arrays import Arrays, Strings
from amzn_match.config import filter_pairs, unknown_filter_error
from amzn_match.errors import UserError
from amzn_match.readers.catalogs import stock
from amzn_match.retrieval.stores.lookup import Lookup
from amzn_match.schema import spelling_key

_MASKS_KEPT = 32
# A value may look like this, as `<1 kg` does. If no product has it, an operator was meant.
_OPERATOR = re.compile(r"^[=<>!~\[]|\d\.\.|\.\.\d|[*|]|,[^,]*[<>]|\s(AND|OR|TO)\s")


def fold_label(label: str) -> str:
    """The spelling under which labels that differ in case or spacing are one."""
    return " ".join(unicodedata.normalize("NFC", label).replace("İ", "i").casefold().split())


@dataclasses.dataclass(frozen=True)
class Attributes(Arrays):
    labels: Lookup
    """The products of each label, such as `brand=acme`."""
    names: Strings
    _masks: dict[tuple[str, ...], np.ndarray] = dataclasses.field(default_factory=dict, init=False)

    def allowed(self, filters: tuple[str, ...], product_count: int) -> np.ndarray | None:
        """For each product, whether it has one of the wanted values of every name."""
        if not filters:
            return None
        if (mask := self._masks.get(filters)) is None:
            if len(self._masks) >= _MASKS_KEPT:
                self._masks.clear()
            mask = self._masks[filters] = self._mask(filters, product_count)
        return mask

    def _mask(self, filters: tuple[str, ...], count: int) -> np.ndarray:
        having: dict[str, np.ndarray] = collections.defaultdict(lambda: np.zeros(count, bool))
        names = self.names.to_list()
        for name, value in filter_pairs(filters):
            if (key := spelling_key(name)) not in names:
                known = ", ".join(names)[:300] or "none. Index a catalogue that has some"
                raise UserError(f"The index has no attribute {name[:80]!r}. It has: {known}.")
            wanted = _stock_value(value) if key == stock.FILTER_NAME else value
            products = self.labels.find(fold_label(f"{key}={wanted}"))
            if not len(products) and _OPERATOR.search(value):
                raise unknown_filter_error(f"{name}={value}")
            having[key][products] = True
        return functools.reduce(np.logical_and, having.values())


def _stock_value(value: str) -> str:
    if (state := stock.stock_state(value)) == stock.UNKNOWN:
        raise UserError(f"in_stock is true or false, not {value[:80]!r}.")
    return "true" if state == stock.IN_STOCK else "false"
