"""How a catalogue is read: its layout, and what each column is used for."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from amzn_match.config import DataSettings
from amzn_match.errors import UserError
from amzn_match.readers.batches import Columns
from amzn_match.readers.catalogs.kinds import (
    NOT_FILTERED,
    OPTION,
    POPULAR,
    SEARCHED,
    Kind,
    address_columns,
    infer_kind,
)
from amzn_match.readers.catalogs.layout import Layout
from amzn_match.readers.catalogs.layouts import LAYOUTS
from amzn_match.readers.catalogs.prices import price_columns
from amzn_match.schema import spelling_key
from amzn_match.settings import name_pairs

_NAMES_SHOWN = 12


@dataclasses.dataclass(frozen=True)
class CatalogSchema:
    """Manifests store it, so that later files of the same shop are read alike."""

    layout: str
    header: list[str]
    id_column: str
    title_column: str
    kinds: dict[str, str]
    """Of every other column that has values."""
    searched: list[str]
    filters: list[str]

    @classmethod
    def stored_in(cls, facts: Mapping[str, Any]) -> CatalogSchema | None:
        return cls(**facts["catalog_schema"]) if "catalog_schema" in facts else None

    def describe(self) -> str:
        popularity = [n for n, k in self.kinds.items() if k in POPULAR][:1]
        paid = list(filter(None, price_columns(self.kinds)))
        images, pages = address_columns(self.kinds)
        used = {*self.searched, *self.filters, *popularity, *paid, *images, *pages}
        unused = [name for name in self.kinds if name not in used]
        unused.sort(key=lambda name: self.kinds[name] != Kind.PRIVATE)
        lists = {
            "Searched": [self.title_column, *self.searched],
            "Filters": list(map(self._with_kind, self.filters)),
            "Price": [", else ".join(paid)] if paid else [],
            "Popularity": popularity,
            "Picture and link": images[:1] + pages[:1],
            "Ignored": list(map(self._with_kind, unused)),
        }
        parts = [f"{role}: {_shortened(names)}." for role, names in lists.items() if names]
        start = f"Read as {LAYOUTS[self.layout].title}, with the id in {self.id_column}."
        return "\n  ".join([f"{start} {parts[0]}", *filter(None, [" ".join(parts[1:])])])

    def _with_kind(self, name: str) -> str:
        kind = self.kinds.get(name, Kind.CATEGORY)
        return (
            name
            if kind == Kind.CATEGORY
            else f"{name} ({'in_stock' if kind == Kind.STOCK else kind})"
        )


def _shortened(names: Sequence[str]) -> str:
    shown = ", ".join(name.removeprefix(OPTION) for name in names[:_NAMES_SHOWN])
    return shown + (f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else "")


def resolve_columns(
    path: str,
    cells: Mapping[str, pa.Array],
    layout: Layout,
    columns: Columns,
    data: DataSettings,
    earlier: CatalogSchema | None,
) -> tuple[dict[str, str], list[str], list[str]]:
    """The columns' kinds, the searched columns in order, and the filter columns.

    A flag comes first, then what the `earlier` catalogue's column was, and then its name and
    values: a file of two changes is too little to go by.
    """
    by_key = {spelling_key(name.removeprefix(OPTION)): name for name in cells}

    def named(flag: str, names: Sequence[str]) -> list[str]:
        keys = {name: spelling_key(columns.select([name]).get(name, name)) for name in names}
        missing = [name for name, key in keys.items() if key not in (*by_key, "title")]
        if missing and not earlier:
            found = ", ".join(cells)[:300]
            raise UserError(f"{path} has no {missing[0]} column (found: {found}). Check --{flag}.")
        return [by_key[key] for key in keys.values() if key in by_key]

    given = {spelling_key(name): kind for name, kind in (earlier.kinds if earlier else {}).items()}
    for name, kind in name_pairs(data.column_kinds):
        if kind not in list(Kind):
            raise UserError(f"--column_kinds takes COLUMN=KIND, with one of {', '.join(Kind)}.")
        given |= {spelling_key(found): kind for found in named("column_kinds", [name])}
    kinds = {}
    for name, values in cells.items():
        if name != "product_id" and (inferred := infer_kind(name, values)):
            is_private = re.fullmatch(layout.private, spelling_key(name))
            kinds[name] = given.get(spelling_key(name), Kind.PRIVATE if is_private else inferred)

    searched = named("text_columns", data.text_columns)
    filters = named("filter_columns", data.filter_columns)
    if not data.text_columns:
        searched = [name for name in _text_order(kinds, layout) if kinds[name] in SEARCHED]
    if not data.filter_columns:
        filters = [name for name, kind in kinds.items() if kind not in NOT_FILTERED]
    return {name: str(kind) for name, kind in kinds.items()}, searched, filters


def _text_order(names: Mapping[str, str], layout: Layout) -> list[str]:
    first = [
        name
        for wanted in layout.text
        for name in names
        if (
            name.startswith(OPTION)
            if wanted == OPTION
            else spelling_key(name) == spelling_key(wanted)
        )
    ]
    others = [name for name in names if not re.fullmatch(layout.not_searched, spelling_key(name))]
    return list(dict.fromkeys([*first, *others]))
