"""What the reader must know of one kind of catalogue."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.readers.batches import Columns
from amzn_match.readers.catalogs.kinds import OPTION
from amzn_match.readers.cells import first_filled, is_blank
from amzn_match.schema import spelling_key

TEXT = pa.large_string()  # A column may pass 2 GB.
_NAMED_VALUES = 5


@dataclasses.dataclass
class Rows:
    """A catalogue's rows, which a layout brings into the plain layout's shape."""

    cells: dict[str, pa.Array]
    count: int
    hidden: np.ndarray = dataclasses.field(init=False)
    """The rows that the shop itself does not show in its search."""
    aliases: pa.Array = dataclasses.field(init=False)
    """A second id of each row, which a log may use."""
    is_parent: np.ndarray = dataclasses.field(init=False)
    """The rows that are no variants, but hold what their product's variants share."""
    urls: pa.Array | None = None
    """Each product's page, where the layout implies it."""
    notes: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)

    def __post_init__(self) -> None:
        self.hidden, self.aliases = np.zeros(self.count, bool), self.get("")
        self.is_parent = np.zeros(self.count, bool)

    def filter(self, kept: np.ndarray) -> Rows:
        """These rows alone. Notes on them are added to this one's."""
        if kept.all():
            return self
        cells = {name: values.filter(kept) for name, values in self.cells.items()}
        urls = None if self.urls is None else self.urls.filter(kept)
        rows = Rows(cells, int(kept.sum()), urls, self.notes)
        rows.aliases, rows.is_parent = self.aliases.filter(kept), self.is_parent[kept]
        return rows

    def get(self, name: str) -> pa.Array:
        """A column, or blanks if there is none."""
        return self.cells[name] if name in self.cells else self.constant("")

    def pop(self, name: str) -> pa.Array:
        return self.cells.pop(name) if name in self.cells else self.constant("")

    def all_blank(self, names: Iterable[str]) -> np.ndarray:
        """For each row, whether it has none of these cells."""
        return functools.reduce(np.logical_and, (is_blank(self.get(name)) for name in names))

    def constant(self, text: str) -> pa.Array:
        return pa.repeat(pa.scalar(text, TEXT), self.count)

    def add_options(self, names: pa.Array, values: pa.Array) -> None:
        """Makes a column for each option, from a column of names and one of their values."""
        columns = {spelling_key(name): name for name in self.cells if name.startswith(OPTION)}
        for name in names.filter(~is_blank(values) & ~is_blank(names)).unique().to_pylist():
            column = columns.setdefault(spelling_key(OPTION + name), OPTION + name)
            own = pc.if_else(pc.equal(names, name), values, self.constant(""))
            self.cells[column] = first_filled(own, self.get(column))

    def note_unknown(self, name: str, cells: pa.Array, is_known: np.ndarray, effect: str) -> None:
        """Counts and names the values that are not understood."""
        values = collections.Counter(cells.filter(~is_known & ~is_blank(cells)).to_pylist())
        for place, (value, count) in enumerate(values.most_common()):
            shown = repr(value[:40]) if place < _NAMED_VALUES else "another value that"
            self.notes[f"{name} {shown} is not understood, so {effect}"] += count


@dataclasses.dataclass(frozen=True)
class Layout:
    title: str
    """What users call it."""
    columns: Columns
    text: tuple[str, ...] = ()
    """The columns that come first in a product's text, in order."""
    not_searched: str = ".*"
    """A pattern for the spelling keys of other columns that are not searched, whatever they are."""
    adapt: Callable[[Rows], None] = lambda rows: None
    private: str = ""
    """A pattern for the spelling keys of columns that are private, whatever they hold."""
