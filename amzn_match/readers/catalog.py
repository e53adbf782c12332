"""Plain catalogues: product_id, title, and any attribute columns."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.config import InputSettings
from amzn_match.errors import UserError
from amzn_match.readers.audit import EMPTY_ROW, Audit, Sieve
from amzn_match.readers.batches import Batch, Columns, spelling_key
from amzn_match.readers.cells import is_blank, single_spaced, trimmed
from amzn_match.readers.tables import read_batches

_COLUMNS = Columns(required=("product_id", "title"))


def read_catalog(
    paths: Sequence[str], settings: InputSettings, text_columns: Sequence[str] = ()
) -> tuple[pa.Table, Audit]:
    """Reads catalogue files into product_id, title and text, with an account of every row.

    A product's text is its title and attributes joined, in order: those in `text_columns`, or
    else all of them. Of rows that share an id, the first counts.
    """
    parts = [
        _clean(batch, text_columns)
        for path in paths
        for batch in read_batches(path, _COLUMNS, settings)
    ]
    audit = Audit.merged(part_audit for _, part_audit in parts)
    if not audit.used:
        causes = "".join(f" {audit.describe(reason)}." for reason in audit.dropped)
        raise UserError(f"{paths[0]} has no product with an id and a title.{causes}")
    products = pa.concat_tables(table for table, _ in parts)

    first_of_id = pc.index_in(products["product_id"], products["product_id"]).to_numpy()
    repeated = first_of_id != np.arange(len(products))
    places = products.filter(repeated)[:3].select(["file", "row", "product_id"]).to_pydict()
    audit.drop("product_id is repeated", int(repeated.sum()), zip(*places.values(), strict=True))
    return products.filter(~repeated).drop_columns(["file", "row"]).combine_chunks(), audit


def _clean(batch: Batch, text_columns: Sequence[str]) -> tuple[pa.Table, Audit]:
    if batch.malformed:
        raise UserError(
            f"{batch.path}, row {min(batch.malformed)} does not fit the file's columns. "
            "Put quotes around a cell that holds the separator, or remove the row."
        )
    ids, titles = trimmed(batch.table["product_id"]), single_spaced(batch.table["title"])
    attributes = [trimmed(batch.table[name]) for name in _attribute_names(batch, text_columns)]
    texts = titles
    if attributes:
        texts = single_spaced(pc.binary_join_element_wise(titles, *attributes, " "))

    sieve = Sieve(batch)
    sieve.drop(EMPTY_ROW, is_blank(ids) & is_blank(texts))
    sieve.drop("no product_id", is_blank(ids), "title")
    sieve.drop("no title or attributes", is_blank(texts), "product_id")
    files = pa.DictionaryArray.from_arrays(np.zeros(len(ids), np.int8), [batch.path])
    titles, texts = titles.cast(pa.large_string()), texts.cast(pa.large_string())  # Over 2 GB.
    columns = {"product_id": ids, "title": titles, "text": texts, "file": files, "row": batch.rows}
    return pa.table(columns).filter(sieve.kept), sieve.audit


def _attribute_names(batch: Batch, text_columns: Sequence[str]) -> list[str]:
    names = batch.table.column_names
    if not text_columns:
        return [name for name in names if name not in _COLUMNS.required]
    by_key = {spelling_key(name): name for name in names}
    if missing := [name for name in text_columns if spelling_key(name) not in by_key]:
        raise UserError(
            f"{batch.path} has no {missing[0]} column (found: {', '.join(names)}). "
            "Check --text_columns."
        )
    return [by_key[key] for key in map(spelling_key, text_columns) if key != "title"]
