"""An index's catalogue after additions, changes and deletions."""

import logging
import operator
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from amzn_match.errors import UserError
from amzn_match.readers.cells import contiguous
from amzn_match.retrieval.build.catalog import contents, members

_UPDATED_FILE = "updated.parquet"
_UPDATED = pa.schema({"product_id": pa.string(), "time": pa.float64()})
_log = logging.getLogger(__name__)


def apply_changes(
    products: pa.Table, changes: pa.Table, deleted: pa.Array, hidden: pa.Array
) -> tuple[pa.Table, pa.Array]:
    """The new catalogue, and the ids of the products that were added, replaced or removed.

    A change replaces a whole product. A product goes if it is `deleted` or has become `hidden`,
    even if it is changed too. No variant goes unless it, or its product, is named.
    """
    ids, gone = products["product_id"], pa.concat_arrays([deleted, hidden])
    named = pa.concat_arrays([ids.combine_chunks(), changes["product_id"].combine_chunks()])
    changes = changes.filter(pc.invert(pc.is_in(changes["product_id"], gone)))
    is_replaced, is_removed = pc.is_in(ids, changes["product_id"]), pc.is_in(ids, gone)
    kept = products.filter(pc.invert(pc.or_(is_replaced, is_removed)))
    result = _appended(kept, changes)
    if not len(result):
        raise UserError("This would remove every product. Keep at least one.")

    variants = _variants(result)
    if len(lost := _except(_variants(products.filter(is_replaced)), variants, gone)):
        raise UserError(
            f"--changes leaves out the variant {lost[0]}. Give all of a changed product's "
            "variants, or name the missing ones in --deletions."
        )
    joining = _except(_variants(changes), _variants(products))
    if len(doubled := joining.filter(pc.is_in(joining, kept["product_id"]))):
        raise UserError(
            f"--changes has {doubled[0]} as a variant, but the index has it as a product. Run "
            "`amzn-match index` with the whole catalogue."
        )
    unknown = _except(deleted, named)
    if len(staying := unknown.filter(pc.is_in(unknown, variants))):
        raise UserError(
            f"--deletions names the variant {staying[0]}. Give its product's other variants in "
            "--changes, or delete the whole product by its own id."
        )
    if len(unknown := _except(unknown, _variants(products))):
        _log.info("%d ids to delete are not there, such as %r.", len(unknown), unknown[0].as_py())
    if len(removed := ids.filter(is_removed).combine_chunks()):
        _log.info("Removing %s products, such as %r.", f"{len(removed):,}", removed[0].as_py())
    return result, pa.concat_arrays([changes["product_id"].combine_chunks(), removed])


def _appended(kept: pa.Table, changes: pa.Table) -> pa.Table:
    """Either may have fields that the other lacks. One that is text in either is text in both."""
    fields: dict[str, pa.DataType] = {}
    for table in (kept, changes):
        for field in table["offers"].type.value_type:
            is_other = fields.setdefault(field.name, field.type) != field.type
            fields[field.name] = pa.large_string() if is_other else field.type
    offers = pa.field("offers", pa.large_list(pa.struct(fields)))
    schema = kept.schema.set(kept.column_names.index("offers"), offers)
    tables = (table.select(schema.names).cast(schema) for table in (kept, changes))
    return pa.concat_tables(tables).combine_chunks()  # Or each later step would copy the offers.


def count_changes(before: pa.Table, after: pa.Table) -> int:
    """How many products search would read differently, or are new or gone."""
    earlier = contents(before).take(pc.index_in(after["product_id"], before["product_id"]))
    return max(len(before), len(after)) - contiguous(pc.equal(earlier, contents(after))).true_count


def same_text_rows(before: pa.Table, after: pa.Table) -> np.ndarray:
    """For each product, its earlier row if the model reads the same text there, and else -1."""
    rows = pc.index_in(after["product_id"], before["product_id"])
    is_same = pc.equal(before["text"].take(rows), after["text"])
    return pc.if_else(is_same, rows, None).fill_null(-1).to_numpy()


def write_updated(updated: pa.Table, folder: Path) -> None:
    pq.write_table(updated, folder / _UPDATED_FILE)


def read_updated(folder: Path) -> pa.Table:
    """The products that `update` has touched since a catalogue last spoke for them, and when."""
    path = folder / _UPDATED_FILE
    return pq.ParquetFile(path).read() if path.exists() else _UPDATED.empty_table()


def with_updated(updated: pa.Table, ids: pa.Array) -> pa.Table:
    """Adds these products, as touched now."""
    ids = ids.unique()
    others = updated.filter(pc.invert(pc.is_in(updated["product_id"], ids)))
    return pa.concat_tables([others, pa.table([ids, [time.time()] * len(ids)], schema=_UPDATED)])


def keep_later_updates(
    catalog: pa.Table, live: pa.Table, updated: pa.Table, saved_at: float, path: str
) -> pa.Table:
    """The later word on a product counts: that of `update`, or of the catalogue's file."""
    is_later = pc.greater(updated["time"], saved_at)
    kept, ended = (
        contiguous(updated["product_id"].filter(f)) for f in (is_later, pc.invert(is_later))
    )
    if len(undone := _differing(ended, live, catalog)):
        _log.info(
            "%s is newer than the update of %s products, such as %r, and replaces it.",
            *(path, f"{len(undone):,}", undone[0].as_py()),
        )
    if not len(kept := _differing(kept, live, catalog)):
        return catalog
    _log.info(
        "Keeping the update of %s products, such as %r, since it is newer than %s. To drop it, "
        "save that file again.",
        *(f"{len(kept):,}", kept[0].as_py(), path),
    )
    others = catalog.filter(pc.invert(pc.is_in(catalog["product_id"], kept)))
    return _appended(others, live.filter(pc.is_in(live["product_id"], kept)))


def _differing(ids: pa.Array, one: pa.Table, other: pa.Table) -> pa.Array:
    """Those of these products that the two catalogues do not have alike."""
    before, after = (table.take(pc.index_in(ids, table["product_id"])) for table in (one, other))
    in_words = pc.not_equal(contents(before).fill_null(""), contents(after).fill_null(""))
    in_fields = pa.array(map(operator.ne, _fields(before), _fields(after), strict=True), pa.bool_())
    return ids.filter(pc.or_(in_words, in_fields))


def _fields(products: pa.Table) -> Iterator[list[dict[str, object]]]:
    """What each product's offers state, whichever fields the other products have."""
    for offers in products["offers"].to_pylist():
        yield [
            {
                name: value
                for name, value in offer.items()
                if value not in ("", None) and name[0] != ":"
            }
            for offer in offers or ()
        ]


def _variants(products: pa.Table) -> pa.Array:
    return members(products["variants"])[0].cast(pa.string())


def _except(ids: pa.Array, *others: pa.Array | pa.ChunkedArray) -> pa.Array:
    for other in others:
        ids = ids.filter(pc.invert(pc.is_in(ids, other)))
    return ids
