"""An index's catalogue after additions, changes and deletions."""

import logging

import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.errors import UserError
from amzn_match.retrieval.products import members

_log = logging.getLogger(__name__)


def apply_changes(products: pa.Table, changes: pa.Table, deleted: pa.Array) -> pa.Table:
    """A change replaces a whole product. No variant goes unless it, or its product, is named."""
    ids = products["product_id"]
    is_replaced = pc.is_in(ids, changes["product_id"])
    kept = products.filter(pc.invert(pc.or_(is_replaced, pc.is_in(ids, deleted))))
    result = pa.concat_tables([kept, changes.cast(kept.schema)])
    if not len(result):
        raise UserError("--deletions names every product. Keep at least one.")

    variants = _variants(result)
    if len(lost := _except(_variants(products.filter(is_replaced)), variants, deleted)):
        raise UserError(
            f"--changes leaves out the variant {lost[0]}. Give all of a changed product's "
            "variants, or name the missing ones in --deletions."
        )
    unknown = _except(deleted, ids)
    if len(staying := unknown.filter(pc.is_in(unknown, variants))):
        raise UserError(
            f"--deletions names the variant {staying[0]}. Give its product's other variants in "
            "--changes, or delete the whole product by its own id."
        )
    if len(unknown := _except(unknown, _variants(products))):
        _log.info("%d ids to delete are not there, such as %r.", len(unknown), unknown[0].as_py())
    return result


def _variants(products: pa.Table) -> pa.Array:
    return members(products["variants"])[0].cast(pa.string())


def _except(ids: pa.Array, *others: pa.Array | pa.ChunkedArray) -> pa.Array:
    for other in others:
        ids = ids.filter(pc.invert(pc.is_in(ids, other)))
    return ids
