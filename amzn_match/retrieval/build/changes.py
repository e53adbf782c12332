"""An index's catalogue after additions, changes and deletions."""

import logging
import operator
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from amzn_match.errors import UserError
from amzn_match.readers.cells import contiguous
from amzn_match.retrieval.build.catalog import contents, members

_UPDATED_FILE = "updated.parquet"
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
    return pa.concat_tables(table.select(schema.names).cast(schema) for table in (kept, changes))


def count_changes(before: pa.Table, after: pa.Table) -> int:
    """How many products search would read differently, or are new or gone."""
    earlier = contents(before).take(pc.index_in(after["product_id"], before["product_id"]))
    return max(len(before), len(after)) - contiguous(pc.equal(earlier, contents(after))).true_count


def write_updated(ids: Sequence[pa.Array], folder: Path) -> None:
    """Notes which products `update` has touched since the index was built from a catalogue."""
    pq.write_table(pa.table({"product_id": pa.concat_arrays(ids).unique()}), folder / _UPDATED_FILE)


def read_updated(folder: Path) -> pa.Array:
    if not (folder / _UPDATED_FILE).exists():
        return pa.array([], pa.string())
    return pq.ParquetFile(folder / _UPDATED_FILE).read()["product_id"].combine_chunks()


def warn_of_undone(updated: pa.Array, live: pa.Table, catalog: pa.Table, path: str) -> None:
    """Says so if the catalogue lacks what `update` did to these products of the live index."""
    before, after = (
        table.take(pc.index_in(updated, table["product_id"])) for table in (live, catalog)
    )
    differs = pc.not_equal(contents(before).fill_null(""), contents(after).fill_null(""))
    differs = pc.or_(
        differs, pa.array(map(operator.ne, _fields(before), _fields(after)), pa.bool_())
    )
    if len(undone := updated.filter(differs)):
        _log.warning(
            "This undoes the update of %s products, such as %r, which %s lacks. Run `amzn-match "
            "update` again to keep it.",
            *(f"{len(undone):,}", undone[0].as_py(), path),
        )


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
