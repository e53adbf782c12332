"""Builds the store of the offers' text fields, which filters and facets read."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.amounts import parse_amount
from amzn_match.artifacts.arrays import Strings
from amzn_match.hashing import hash_texts
from amzn_match.readers.catalogs.layout import TEXT
from amzn_match.readers.cells import VALUE_SEPARATOR, distinct
from amzn_match.retrieval.lookup import Lookup
from amzn_match.retrieval.offers.store import Columns, Labels, label_key

_MAX_CHARACTERS = 200


def build_labels(columns: dict[str, pa.Array]) -> Labels:
    builder = _Builder()
    cells = Columns.of(builder.add(columns), np.int32)
    return Labels(
        cells,
        np.array(builder.cell_offsets),
        # One more, so that a last cell without values has a first.
        np.array([*builder.cell_values, 0], np.int64),
        np.array(builder.value_offsets),
        Strings.of(builder.spellings),
        np.array(list(map(parse_amount, builder.spellings)), np.float64),
        Lookup.of(hash_texts(key for _, key in builder.places), np.arange(len(builder.places))),
    )


def is_filled(column: pa.Array) -> np.ndarray:
    has_value = pc.not_equal(column, "") if column.type == TEXT else column.is_valid()
    return has_value.fill_null(False).to_numpy(False)


def split_cell(name: str, cell: str) -> list[str]:
    """A cell's values, as a hit shows them."""
    parts = cell.replace(",", VALUE_SEPARATOR) if name == "tags" else cell
    return [value for part in parts.split(VALUE_SEPARATOR) if (value := " ".join(part.split()))]


class _Builder:
    """Numbers the distinct cells and values of all fields, as `Labels` holds them."""

    def __init__(self) -> None:
        self.cell_offsets, self.value_offsets = [0, 0], [0]
        self.cell_values: list[int] = []
        self.spellings: list[str] = []
        self.places: dict[tuple[str, str], int] = {}

    def add(self, columns: dict[str, pa.Array]) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Yields what `Columns.of` takes, for each field that has a value."""
        for name, column in columns.items():
            filled = is_filled(column)
            distinct_texts, text_of_offer = distinct(column.filter(filled))
            texts, numbers = distinct_texts.to_pylist(), np.zeros(len(distinct_texts), np.int32)
            # The commonest cell comes first, so that its spelling of a value is the one kept.
            for place in np.argsort(-np.bincount(text_of_offer), kind="stable").tolist():
                numbers[place] = self._add_cell(name, texts[place])
            if numbers.any():
                cells = np.zeros(len(column), np.int32)
                cells[filled] = numbers[text_of_offer]
                self.value_offsets.append(len(self.spellings))
                yield name, cells, filled

    def _add_cell(self, name: str, text: str) -> int:
        """Returns its number. A filter also finds a category by each level of its path."""
        if not (shown := split_cell(name, text)):
            return 0
        levels = [each.strip() for path in shown if name == "category" for each in path.split(">")]
        places = []
        for value in (*shown, *levels):
            if 0 < len(value) <= _MAX_CHARACTERS:
                places.append(
                    self.places.setdefault((name, label_key(name, value)), len(self.places))
                )
                if len(self.places) > len(self.spellings):
                    self.spellings.append(value)
        self.cell_values += dict.fromkeys(places)
        self.cell_offsets.append(len(self.cell_values))
        return len(self.cell_offsets) - 2
