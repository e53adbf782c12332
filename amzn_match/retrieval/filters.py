"""Which products a search's filters allow."""

import collections
import functools
import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.artifacts import write_json
from amzn_match.config import filter_pairs, unknown_filter_error
from amzn_match.errors import UserError
from amzn_match.hashing import hash_texts
from amzn_match.readers.catalogs.attributes import label
from amzn_match.retrieval.lookup import Lookup
from amzn_match.retrieval.products import members

_LABELS_FILE, _NAMES_FILE = "attributes.parquet", "attributes.json"
_MASKS_KEPT = 32
# A value may look like this, as `<1 kg` does. If no product has it, an operator was meant.
_OPERATOR = re.compile(r"^[=<>!~\[]|\d\.\.|\.\.\d|[*|]|,[^,]*[<>]|\s(AND|OR|TO)\s")


class Attributes:
    def __init__(self, labels: Lookup, names: Sequence[str], product_count: int) -> None:
        self._labels, self.names = labels, list(names)
        mask = functools.partial(_mask, labels, self.names, product_count)
        self._mask = functools.lru_cache(_MASKS_KEPT)(mask)

    @classmethod
    def build(cls, catalog: pa.Table) -> "Attributes":
        labels, products = members(catalog["attributes"])
        encoded = labels.dictionary_encode()
        keys = hash_texts(encoded.dictionary.to_pylist())[encoded.indices.to_numpy()]
        names = pc.list_element(pc.split_pattern(encoded.dictionary, "=", max_splits=1), 0)
        lookup = Lookup.of(pa.table({"key": keys, "product": products}))
        return cls(lookup, sorted(names.unique().to_pylist()), len(catalog))

    def save(self, folder: Path) -> None:
        self._labels.save(folder / _LABELS_FILE)
        write_json(folder / _NAMES_FILE, self.names)

    @classmethod
    def load(cls, folder: Path, products: pa.Table) -> "Attributes":
        names = json.loads((folder / _NAMES_FILE).read_bytes())
        return cls(Lookup.load(folder / _LABELS_FILE), names, len(products))

    def allowed(self, filters: tuple[str, ...]) -> np.ndarray | None:
        """For each product, whether it has one of the wanted values of every name."""
        return self._mask(filters) if filters else None


def _mask(labels: Lookup, names: list[str], count: int, filters: tuple[str, ...]) -> np.ndarray:
    having: dict[str, np.ndarray] = collections.defaultdict(lambda: np.zeros(count, bool))
    for name, value in filter_pairs(filters):
        wanted = label(name, value)
        if (key := wanted.partition("=")[0]) not in names:
            known = ", ".join(names)[:300] or "none. Index a catalogue that has some"
            raise UserError(f"The index has no attribute {name[:80]!r}. It has: {known}.")
        products = labels.find(wanted)["product"]
        if not len(products) and _OPERATOR.search(value):
            raise unknown_filter_error(f"{name}={value}")
        having[key][products] = True
    return functools.reduce(np.logical_and, having.values())
