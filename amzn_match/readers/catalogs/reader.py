"""Reads a catalogue's files, and accounts for every row."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.config import DataSettings, InputSettings
from amzn_match.errors import UserError
from amzn_match.readers.audit import EMPTY_ROW, TOTAL_ROW, Audit, Sieve, summarize
from amzn_match.readers.batches import Batch, Columns
from amzn_match.readers.catalogs.layout import TEXT, Rows
from amzn_match.readers.catalogs.layouts import LAYOUTS, choose_layout
from amzn_match.readers.catalogs.markup import unescape_entities
from amzn_match.readers.catalogs.products import PRODUCTS, fold_variants
from amzn_match.readers.catalogs.schema import CatalogSchema, resolve_columns
from amzn_match.readers.cells import (
    NULL,
    TOTAL,
    blanked,
    contiguous,
    first_filled,
    first_rows,
    is_blank,
    matching,
    trimmed,
    where_filled,
)
from amzn_match.readers.formats.files import Piece
from amzn_match.readers.formats.tables import is_empty, read_batches, refuse_malformed
from amzn_match.schema import NO_ID_PATTERN
from amzn_match.settings import name_pairs

_HIDDEN = "a draft, or archived, unlisted or unpublished"
_IDS = ("product_id", "parent_id")
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Catalog:
    products: pa.Table
    """As `PRODUCTS` describes it."""
    audit: Audit
    schema: CatalogSchema | None
    """None for files without rows."""
    hidden_ids: pa.Array
    """Of the products and variants that the files list, but the shop does not show."""

    def refuse_if_unusable(self, path: str) -> None:
        causes = "".join(f" {self.audit.describe(reason)}." for reason in self.audit.dropped)
        if not len(self.products):
            raise UserError(f"{path} has no product with an id and a title.{causes}")

    @property
    def has_faults(self) -> bool:
        return bool(self.audit.dropped.keys() - {EMPTY_ROW, TOTAL_ROW, _HIDDEN})

    def as_json(self) -> dict[str, Any]:
        return self.audit.as_json() | {"schema": self.schema and dataclasses.asdict(self.schema)}


def summarize_catalog(name: str, audit: dict[str, Any]) -> str:
    """The printed form of `Catalog.as_json`."""
    schema = [CatalogSchema(**audit["schema"]).describe()] if audit["schema"] else []
    return summarize(name, audit, schema)


def read_catalog(
    paths: Sequence[str],
    inputs: InputSettings = InputSettings(),
    data: DataSettings = DataSettings(),
    earlier: CatalogSchema | None = None,
) -> Catalog:
    """Reads a whole catalogue, which must have a product."""
    _log.info("Reading %s%s.", paths[0], " and others" if len(paths) > 1 else "")
    catalog = read_products(paths, inputs, data, earlier)
    catalog.refuse_if_unusable(paths[0])
    return catalog


def read_products(
    paths: Sequence[str], inputs: InputSettings, data: DataSettings, earlier: CatalogSchema | None
) -> Catalog:
    """Reads any number of products. Of rows that share an id, the first counts."""
    nothing = Catalog(PRODUCTS.empty_table(), Audit(), None, pa.array([], pa.string()))
    if not (files := [file for file in map(Piece, paths) if not is_empty(file)]):
        return nothing
    renamed = name_pairs(data.catalog_columns)
    known = (earlier.layout, earlier.header) if earlier else None
    name, header = choose_layout(files, inputs, renamed, known)
    layout = LAYOUTS[name]
    columns = layout.columns.renamed(renamed).pinned(header)
    batches = [batch for file in files for batch in read_batches(file, columns, inputs)]
    if not (rows := join_batches(batches)).count:
        return nothing

    is_grouped = "parent_id" in columns.spellings and "parent_id" in rows.cells
    if is_grouped:
        parents = rows.get("parent_id")
        rows.cells["parent_id"] = blanked(parents, matching(parents, f"{NO_ID_PATTERN}|0"))
    layout.adapt(rows)
    own_ids = rows.get("product_id")
    ids = own_ids
    if is_grouped:
        parents = rows.pop("parent_id")
        ids = first_filled(parents, own_ids)
        rows.is_parent = is_blank(parents) & pc.is_in(own_ids, parents).to_numpy(False)

    theirs = {ours: their_name for their_name, ours in columns.select(header).items()}
    others = {column: cells for column, cells in rows.cells.items() if column != "title"}
    schema = CatalogSchema(
        name,
        list(header),
        ", else ".join(theirs[column] for column in _IDS[::-1] if column in theirs),
        theirs.get("title", "title"),
        *resolve_columns(paths[0], others, layout, columns, data, earlier),
    )
    kept, audit = _sift(batches, _reasons_to_drop(rows, ids, schema, inputs))
    products = PRODUCTS.empty_table()
    if kept.any():
        products = fold_variants(rows.filter(kept), ids.filter(kept), schema, data.title_weight)

    audit.notes += rows.notes
    audit.notes["no title"] = int(is_blank(products["title"].combine_chunks()).sum())
    all_ids = (ids, own_ids, rows.aliases)
    hidden = pa.concat_arrays([each.filter(rows.hidden) for each in all_ids])
    shown = pa.concat_arrays([*(each.filter(kept) for each in all_ids), pa.array([""], TEXT)])
    hidden = hidden.filter(pc.invert(pc.is_in(hidden, shown))).unique()
    return Catalog(products, audit, schema, hidden.cast(pa.string()))


def read_ids(paths: Sequence[str], inputs: InputSettings, data: DataSettings) -> pa.Array:
    """Reads a list of products."""
    names = ("product_id", "id", "Handle", "URL handle")
    columns = Columns(("product_id",), (), {"product_id": names})
    columns = columns.renamed(p for p in name_pairs(data.catalog_columns) if p[0] == "product_id")
    files = (file for file in map(Piece, paths) if not is_empty(file))
    batches = [batch for file in files for batch in read_batches(file, columns, inputs)]
    ids = join_batches(batches).get("product_id")
    return ids.filter(~is_blank(ids)).cast(pa.string())


def join_batches(batches: Sequence[Batch]) -> Rows:
    """Ids stay as they are. In other cells, NULL is blank and `&amp;` is `&`."""
    if not batches:
        return Rows({}, 0)
    tables = [refuse_malformed(batch).table for batch in batches]
    table = pa.concat_tables(tables, promote_options="default")
    cells = {
        name: where_filled(
            trimmed if name in _IDS else _cleaned, contiguous(column.cast(TEXT)).fill_null("")
        )
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    return Rows(cells, len(table))


def _cleaned(cells: pa.Array) -> pa.Array:
    cells = trimmed(cells)
    return unescape_entities(blanked(cells, matching(cells, NULL)))


def _reasons_to_drop(
    rows: Rows, ids: pa.Array, schema: CatalogSchema, inputs: InputSettings
) -> list[tuple[str, np.ndarray, str | None]]:
    """Each reason, its rows, and the column to show of them."""
    own_ids, titles, owner = rows.get("product_id"), rows.get("title"), first_rows(ids)
    no_text = rows.all_blank(["title", *schema.searched])
    no_id = is_blank(ids) | matching(ids, r"\\N")
    is_total = matching(ids, TOTAL) & matching(titles, rf"[\d.,' ]*|{TOTAL}")
    reasons = [
        (EMPTY_ROW, no_id & no_text, None),
        (TOTAL_ROW, is_total | (no_id & matching(titles, TOTAL)), None),
        ("no product_id, or no parent in the file", no_id, "title"),
        (_HIDDEN, rows.hidden, "title"),
        ("no title or attributes", np.bincount(owner, ~no_text)[owner] == 0, "product_id"),
    ]
    if inputs.locale and schema.layout == "esci" and "locale" in rows.cells:
        elsewhere = pc.not_equal(rows.get("locale"), inputs.locale).to_numpy(False)
        reasons.append(("another locale", elsewhere, "locale"))
    usable = ~np.logical_or.reduce([where for _, where, _ in reasons])
    keys = ids if ids is own_ids else pc.binary_join_element_wise(ids, own_ids, rows.constant(" "))
    is_repeated = first_rows(pc.if_else(usable, keys, None)) != np.arange(len(ids))
    return [*reasons, ("product_id is repeated", is_repeated & ~is_blank(own_ids), "product_id")]


def _sift(
    batches: Sequence[Batch], reasons: Sequence[tuple[str, np.ndarray, str | None]]
) -> tuple[np.ndarray, Audit]:
    sieves, start = list(map(Sieve, batches)), 0
    for sieve in sieves:
        for reason, where, shown_column in reasons:
            sieve.drop(reason, where[start : start + len(sieve.kept)], shown_column)
        start += len(sieve.kept)
    return np.concatenate([s.kept for s in sieves]), Audit.merged(s.audit for s in sieves)
