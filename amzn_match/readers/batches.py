"""What every file format is read into: batches of text columns under canonical names."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from amzn_match.errors import UserError
from amzn_match.schema import spelling_key

BATCH_ROWS = 1 << 18


@dataclasses.dataclass(frozen=True)
class Batch:
    """Consecutive rows of one piece of a file, with canonical column names."""

    path: str
    table: pa.Table
    rows: np.ndarray
    """Each row's number in the piece, from 1, as a spreadsheet would show it."""
    malformed: Mapping[int, str] = dataclasses.field(default_factory=dict)
    """The rows that could not be split into columns, by number."""
    last_line: int = 0
    """Set by a reader that leaves out blank lines."""

    @property
    def last_row(self) -> int:
        return max([self.last_line, *self.rows[-1:].tolist(), *self.malformed])


@dataclasses.dataclass(frozen=True)
class Columns:
    """The columns that a reader needs. All others are kept too if `optional` is None."""

    required: Sequence[str]
    optional: Sequence[str] | None = None
    spellings: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    """The names that a column may have in place of its own. The first that a file has wins."""
    stand_ins: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    """The optional columns that each make a required one unnecessary."""
    flag: str = ""
    """The flag with which users name their own columns."""
    marks: Sequence[Sequence[str]] = ((),)
    """Distinctive columns. A file has this layout only if it has all of one of these groups."""

    def renamed(self, pairs: Iterable[tuple[str, str]]) -> Columns:
        """Takes the user's own names, given as (canonical, theirs), before the usual ones."""
        spellings = dict(self.spellings)
        for name, theirs in pairs:
            spellings[name] = (theirs, *spellings.get(name, (name,)))
        return dataclasses.replace(self, spellings=spellings)

    def pinned(self, header: Iterable[str]) -> Columns:
        """Keeps to the spellings that a file starts with, whatever keys its later rows have."""
        found = {name: (theirs,) for theirs, name in self.select(header).items()}
        spellings = {name: found.get(name, own) for name, own in self.spellings.items()}
        return dataclasses.replace(self, spellings=spellings)

    def select(self, names: Iterable[str]) -> dict[str, str]:
        """Maps a file's names to canonical ones: `Product ID` and `productId` to `product_id`."""
        keys = {name: spelling_key(name) for name in names}
        present = set(keys.values())
        known: dict[str, str] = {}
        for name in dict.fromkeys([*self.spellings, *self.required, *(self.optional or ())]):
            options = map(spelling_key, self.spellings.get(name, (name,)))
            found = [key for key in options if key in present and key not in known]
            known |= dict.fromkeys(found[:1], name)
        if self.optional is None:
            taken = set(map(spelling_key, known.values()))
            for name, key in keys.items():
                if name.strip() and key not in taken:
                    known.setdefault(key, name.strip().removeprefix("g:"))
        return {name: known[key] for name, key in keys.items() if key in known}

    def missing(self, names: Iterable[str]) -> list[str]:
        present = set(self.select(names).values())
        return [n for n in self.required if present.isdisjoint([n, *self.stand_ins.get(n, ())])]

    def unnests(self, name: str) -> bool:
        """Whether the fields of this column's objects become columns of their own."""
        return self.optional is None and name not in self.required

    def fits(self, names: Sequence[str]) -> bool:
        keys = set(map(spelling_key, names))
        is_marked = any(keys.issuperset(map(spelling_key, group)) for group in self.marks)
        return is_marked and not self.missing(names)

    def check(self, path: str, names: Sequence[str]) -> None:
        """Refuses a missing column, and a repeated one unless it is a catalogue's attribute."""
        if missing := self.missing(names):
            found = ", ".join(names)[:200]
            remedy = f", or --{self.flag}={missing[0]}=YOURS" if self.flag else ""
            if missing == ["event"]:
                remedy += ". If every row is a click, pass --default_event=click"
            raise UserError(
                f"{path} has no {' or '.join(missing)} column (found: {found!r}). "
                f"It needs columns named {', '.join(self.required)}{remedy}."
            )
        selected = self.select(names)
        counts = collections.Counter(selected[name] for name in names if name in selected)
        for name in (*self.required, *(self.optional or ("product_id", "parent_id"))):
            if counts[name] > 1:
                raise UserError(f"{path} has two {name} columns. Remove or rename one.")
