"""Catalogues of any layout, as one row for each product, with its variants folded in."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.config import InputSettings, name_pairs
from amzn_match.errors import UserError
from amzn_match.readers.attributes import attribute_labels
from amzn_match.readers.audit import EMPTY_ROW, Audit, Sieve
from amzn_match.readers.batches import Batch, Columns, spelling_key
from amzn_match.readers.catalog_layouts import LAYOUTS, PLAIN, Cells, Layout
from amzn_match.readers.cells import first_filled, is_blank, single_spaced, trimmed
from amzn_match.readers.files import Piece
from amzn_match.readers.markup import strip_html
from amzn_match.readers.tables import find_layout, read_batches

_TEXT = pa.large_string()  # A column may pass 2 GB.
_SPACE = pa.scalar(" ", _TEXT)
# A product takes these from its first variant, and the other columns from all of them.
_LONG_TEXTS = ("title", "description", "features")
_REPEATED = "product_id is repeated"


def read_catalog(
    paths: Sequence[str],
    settings: InputSettings,
    text_columns: Sequence[str] = (),
    catalog_columns: Sequence[str] = (),
) -> tuple[pa.Table, Audit]:
    """Reads product_id, title, text, variants (their ids) and attributes (labels to filter by).

    A product's text is its title, and then `text_columns` or its layout's own choice. Of rows
    that share an id, the first counts.
    """
    renamed = name_pairs(catalog_columns)
    layouts = {name: layout.columns.renamed(renamed) for name, layout in LAYOUTS.items()}
    name = find_layout(Piece(paths[0]), layouts, settings) or PLAIN
    batches = [b for path in paths for b in read_batches(Piece(path), layouts[name], settings)]
    cells = _join_batches(batches, paths[0])
    is_grouped = "parent_id" in layouts[name].spellings and "parent_id" in cells
    own_ids = cells.get("product_id", _blank(len(cells["title"])))
    ids = first_filled(cells.pop("parent_id"), own_ids) if is_grouped else own_ids
    cells = LAYOUTS[name].adapt(cells, _first_rows(ids))
    names = _text_names(cells, layouts[name], LAYOUTS[name], text_columns, paths[0])

    no_text = np.logical_and.reduce([is_blank(cells[column]) for column in names])
    reasons = [
        (EMPTY_ROW, is_blank(ids) & no_text, None),
        ("no product_id", is_blank(ids), "title"),
        (
            "no title or attributes",
            no_text[_first_rows(ids)] if is_grouped else no_text,
            "product_id",
        ),
    ]
    if name == "shopify":
        reasons.append(("draft or archived", ~is_blank(cells.pop("withdrawn")), "parent_id"))
    if settings.locale and name == "esci" and "locale" in cells:
        reasons.append(("another locale", _differs(cells["locale"], settings.locale), "locale"))
    usable = ~np.logical_or.reduce([where for _, where, _ in reasons])
    keys = pc.binary_join_element_wise(ids, own_ids, _SPACE) if is_grouped else ids
    repeated = _first_rows(pc.if_else(usable, keys, None)) != np.arange(len(ids))
    kept, audit = _sift(
        batches, [*reasons, (_REPEATED, repeated & ~is_blank(own_ids), "product_id")]
    )
    if not audit.used:
        causes = "".join(f" {audit.describe(reason)}." for reason in audit.dropped)
        raise UserError(f"{paths[0]} has no product with an id and a title.{causes}")

    cells = {column: values.filter(kept) for column, values in cells.items()}
    return _products(cells, ids.filter(kept), own_ids.filter(kept), names), audit


def read_ids(paths: Sequence[str], settings: InputSettings) -> pa.Array:
    """Reads the `product_id` or `id` column."""
    columns = Columns(("product_id",), (), {"product_id": ("product_id", "id", "Handle")})
    batches = [b for path in paths for b in read_batches(Piece(path), columns, settings)]
    ids = _join_batches(batches, paths[0])["product_id"] if batches else _blank(0)
    return ids.filter(~is_blank(ids)).cast(pa.string())


def _join_batches(batches: Sequence[Batch], path: str) -> Cells:
    for batch in batches:
        if batch.malformed:
            raise UserError(
                f"{batch.path}, row {min(batch.malformed)} does not fit the file's columns. "
                "Put quotes around a cell that holds the separator, or remove the row."
            )
    if not batches:
        raise UserError(f"{path} has no product with an id and a title.")
    table = pa.concat_tables([batch.table for batch in batches], promote_options="default")
    return {name: trimmed(table[name].cast(_TEXT)) for name in table.column_names}


def _text_names(
    cells: Cells, columns: Columns, layout: Layout, text_columns: Sequence[str], path: str
) -> list[str]:
    by_key = {spelling_key(name): name for name in cells}
    if text_columns:
        keys = [spelling_key(columns.select([name]).get(name, name)) for name in text_columns]
        if missing := [n for n, key in zip(text_columns, keys, strict=True) if key not in by_key]:
            raise UserError(
                f"{path} has no {missing[0]} column (found: {', '.join(cells)}). "
                "Check --text_columns."
            )
        names = [by_key[key] for key in keys]
    elif layout.text is None:
        names = [name for name in cells if name != "product_id"]
    else:
        names = [by_key[name] for name in layout.text if name in by_key]
    return list(dict.fromkeys(["title", *names]))


def _sift(
    batches: Sequence[Batch], reasons: Sequence[tuple[str, np.ndarray, str | None]]
) -> tuple[np.ndarray, Audit]:
    sieves, start = list(map(Sieve, batches)), 0
    for sieve in sieves:
        for reason, where, shown_column in reasons:
            sieve.drop(reason, where[start : start + len(sieve.kept)], shown_column)
        start += len(sieve.kept)
    return np.concatenate([s.kept for s in sieves]), Audit.merged(s.audit for s in sieves)


def _products(cells: Cells, ids: pa.Array, own_ids: pa.Array, text_names: list[str]) -> pa.Table:
    first_rows, owner = np.unique(_first_rows(ids), return_inverse=True)
    count, parts = len(first_rows), []
    for name in text_names:
        values = cells[name]
        if count < len(ids) and spelling_key(name) in _LONG_TEXTS:
            values = pc.list_slice(_lists(values, owner, count), 0, 1)
        elif count < len(ids):
            values = _lists(values, owner, count)
        values = pc.binary_join(values, _SPACE) if count < len(ids) else values
        parts.append(strip_html(values) if spelling_key(name) == "description" else values)
    texts = single_spaced(pc.binary_join_element_wise(*parts, _SPACE))
    described = {
        n: v for n, v in cells.items() if spelling_key(n) not in (*_LONG_TEXTS, "productid")
    }
    return pa.table(
        {
            "product_id": ids.take(first_rows).cast(pa.string()),
            "title": single_spaced(parts[0]) if len(parts) > 1 else texts,
            "text": texts,
            "variants": _lists(pc.if_else(pc.equal(ids, own_ids), "", own_ids), owner, count),
            "attributes": _lists(*attribute_labels(described, owner), count),
        }
    )


def _lists(values: pa.Array, owner: np.ndarray, count: int) -> pa.Array:
    """Each product's distinct values that are not blank, in the file's order."""
    filled = ~is_blank(values)
    encoded, owner = values.filter(filled).dictionary_encode(), owner[filled]
    keys = owner * len(encoded.dictionary) + encoded.indices.to_numpy()
    rows = np.sort(np.unique(keys, return_index=True)[1])
    rows = rows[np.argsort(owner[rows], kind="stable")]
    offsets = np.append(0, np.cumsum(np.bincount(owner[rows], minlength=count)))
    return pa.LargeListArray.from_arrays(offsets, encoded.take(rows).dictionary_decode())


def _first_rows(keys: pa.Array) -> np.ndarray:
    """For each row, the first that has its key."""
    return pc.index_in(keys, keys).to_numpy()


def _differs(cells: pa.Array, value: str) -> np.ndarray:
    return pc.not_equal(cells, value).to_numpy(zero_copy_only=False)


def _blank(length: int) -> pa.Array:
    return pa.repeat(pa.scalar("", _TEXT), length)
