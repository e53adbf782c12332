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
    """Consecutive rows of one file, with canonical column names."""

    path: str
    table: pa.Table
    rows: np.ndarray
    """Each row's number in the file, from 1, as a spreadsheet would show it."""
    malformed: Mapping[int, str] = dataclasses.field(default_factory=dict)
    """The rows that could not be split into columns, by number."""


@dataclasses.dataclass(frozen=True)
class Columns:
    """The columns that a reader needs. All others are kept too if `optional` is None."""

    required: Sequence[str]
    optional: Sequence[str] | None = None

    def select(self, names: Iterable[str]) -> dict[str, str]:
        """Maps a file's names to canonical ones: `Product ID` and `productId` to `product_id`."""
        known = {spelling_key(name): name for name in (*self.required, *(self.optional or ()))}
        return {
            name: known.get(spelling_key(name), name.strip())
            for name in names
            if spelling_key(name) in known or (self.optional is None and name.strip())
        }

    def missing(self, names: Iterable[str]) -> list[str]:
        present = self.select(names).values()
        return [name for name in self.required if name not in present]

    def check(self, path: str, names: Sequence[str]) -> None:
        if missing := self.missing(names):
            found = ", ".join(names)[:200]
            raise UserError(
                f"{path} has no {' or '.join(missing)} column (found: {found!r}). "
                f"It needs columns named {', '.join(self.required)}."
            )
        selected = self.select(names)
        canonical = [selected[name] for name in names if name in selected]
        if repeated := [name for name in canonical if canonical.count(name) > 1]:
            raise UserError(f"{path} has two {repeated[0]} columns. Remove or rename one.")


def spelling_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
