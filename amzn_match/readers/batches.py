"""What every file format is read into: batches of text columns under canonical names."""

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from amzn_match.errors import UserError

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

    def renamed(self, pairs: Iterable[tuple[str, str]]) -> "Columns":
        """Also takes the user's own names, given as (canonical, theirs)."""
        spellings = dict(self.spellings)
        for name, theirs in pairs:
            spellings[name] = (theirs, *spellings.get(name, (name,)))
        return dataclasses.replace(self, spellings=spellings)

    def select(self, names: Iterable[str]) -> dict[str, str]:
        """Maps a file's names to canonical ones: `Product ID` and `productId` to `product_id`."""
        keys = {name: spelling_key(name) for name in names}
        wanted = dict.fromkeys([*self.spellings, *self.required, *(self.optional or ())])
        known: dict[str, str] = {}
        for name in wanted:
            options = map(spelling_key, self.spellings.get(name, (name,)))
            found = [key for key in options if key in keys.values() and key not in known]
            known |= dict.fromkeys(found[:1], name)
        taken = set(map(spelling_key, known.values()))
        return {
            name: known.get(key, name.strip())
            for name, key in keys.items()
            if key in known or (self.optional is None and name.strip() and key not in taken)
        }

    def missing(self, names: Iterable[str]) -> list[str]:
        present = set(self.select(names).values())
        return [n for n in self.required if present.isdisjoint([n, *self.stand_ins.get(n, ())])]

    def check(self, path: str, names: Sequence[str]) -> None:
        if missing := self.missing(names):
            found = ", ".join(names)[:200]
            remedy = f", or --{self.flag}={missing[0]}=YOURS" if self.flag else ""
            raise UserError(
                f"{path} has no {' or '.join(missing)} column (found: {found!r}). "
                f"It needs columns named {', '.join(self.required)}{remedy}."
            )
        selected = self.select(names)
        canonical = [selected[name] for name in names if name in selected]
        if repeated := [name for name in canonical if canonical.count(name) > 1]:
            raise UserError(f"{path} has two {repeated[0]} columns. Remove or rename one.")


def spelling_key(name: str) -> str:
    """Google's feeds write their names with and without `g:`."""
    return re.sub(r"^\s*g:|[\W_]", "", name.casefold())
