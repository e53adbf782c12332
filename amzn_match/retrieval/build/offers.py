"""Builds the store of offers, and notes since when the catalogue has had each price and stock."""

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.artifacts.arrays import Strings
from amzn_match.hashing import hash_texts
from amzn_match.readers.catalogs.layout import TEXT
from amzn_match.readers.cells import contiguous, first_filled, grouped, is_blank
from amzn_match.retrieval.build.catalog import as_strings, members
from amzn_match.retrieval.build.labels import build_labels, is_filled, split_cell
from amzn_match.retrieval.lookup import Lookup
from amzn_match.retrieval.offers.fields import NumberField
from amzn_match.retrieval.offers.store import CHANGEABLE, Columns, OfferStore, stated_at
from amzn_match.schema import HIDDEN_PREFIX, IMAGE, OFFER_ALIAS, OFFER_ID, URL


def build_offers(catalog: pa.Table) -> OfferStore:
    offers, owners = members(catalog["offers"])
    columns, counts = _columns(offers), np.bincount(owners, minlength=len(catalog))
    product_ids = catalog["product_id"].combine_chunks().cast(TEXT)
    ids = columns.pop(OFFER_ID).fill_null("")
    aliases = columns.pop(OFFER_ALIAS, pa.nulls(len(ids), TEXT)).fill_null("")
    is_plain = pc.equal(ids, product_ids.take(owners)).to_numpy(False) & (counts[owners] == 1)
    ids = pc.if_else(is_plain, pa.scalar("", TEXT), ids)
    texts = {name: values for name, values in columns.items() if values.type == TEXT}
    numbers = {
        name: values
        for name, values in columns.items()
        if name not in texts and values.null_count < len(values)
    }
    return OfferStore(
        np.append(0, np.cumsum(counts)),
        as_strings(ids),
        _by_id(product_ids, owners, [ids, aliases]),
        _shown(texts | numbers, len(ids)),
        Columns.of(
            (
                (name, values.cast(pa.float64()).to_numpy(False), ~_is_null(values))
                for name, values in numbers.items()
            ),
            np.float64,
        ),
        build_labels({name: texts[name] for name in texts if name not in (IMAGE, URL)}),
    )


def with_stated_times(catalog: pa.Table, earlier: pa.Table | None, saved_at: float) -> pa.Table:
    """A value is as old as the catalogue's file, unless the `earlier` catalogue had it too.

    So a nightly export that still has yesterday's price does not undo today's change of it.
    """
    lists = contiguous(catalog["offers"])
    columns, before = _columns(lists.flatten()), {}
    names = [name for name in CHANGEABLE if name in columns]
    if earlier is not None and names:
        rows = pc.index_in(_offer_keys(catalog), _offer_keys(earlier))
        wanted = {*names, *map(stated_at, names)}
        stored = _columns(members(earlier["offers"])[0])
        before = {name: stored[name].take(rows) for name in wanted & stored.keys()}
    for name in names:
        times = pa.array(np.full(len(columns[name]), saved_at), mask=_is_null(columns[name]))
        if name in before:
            is_same = pc.equal(columns[name], before[name]).fill_null(False)
            times = pc.if_else(is_same, before.get(stated_at(name), 0.0), times)
        columns[stated_at(name)] = times
    offers = pa.StructArray.from_arrays(list(columns.values()), list(columns))
    offsets = lists.offsets.to_numpy()
    dated = pa.LargeListArray.from_arrays(offsets - offsets[0], offers)
    return catalog.set_column(catalog.column_names.index("offers"), "offers", dated)


def _is_null(values: pa.Array) -> np.ndarray:
    return values.is_null().to_numpy(False)


def _columns(offers: pa.StructArray) -> dict[str, pa.Array]:
    return dict(zip(offers.type.names, offers.flatten(), strict=True))


def _offer_keys(catalog: pa.Table) -> pa.Array:
    """A variant without an id goes by its place in its product."""
    offers, owners = members(catalog["offers"])
    places = pa.array(np.arange(len(owners)) - owners.searchsorted(owners)).cast(TEXT)
    products = catalog["product_id"].combine_chunks().cast(TEXT).take(owners)
    ids = first_filled(offers.field(OFFER_ID), places)
    return pc.binary_join_element_wise(products, ids, pa.scalar("\0", TEXT))


def _by_id(product_ids: pa.Array, owners: np.ndarray, variant_ids: list[pa.Array]) -> Lookup:
    """An id that a product shares with one of its own variants means that variant."""
    keys, offers, is_shared = [], [], np.zeros(len(product_ids), bool)
    for ids in variant_ids:
        namesakes = pc.index_in(ids, product_ids).fill_null(-1).to_numpy()
        is_shared[owners[namesakes == owners]] = True
        offers.append(np.flatnonzero(~is_blank(ids) & ((namesakes < 0) | (namesakes == owners))))
        keys.append(hash_texts(ids.take(offers[-1]).to_pylist()))
    offers.append(np.flatnonzero(~is_shared[owners]))
    keys.append(hash_texts(product_ids.to_pylist())[owners[offers[-1]]])
    return Lookup.of(np.concatenate(keys), np.concatenate(offers))


def _shown(columns: dict[str, pa.Array], count: int) -> Strings:
    """Each offer's public fields, as the members of a JSON object."""
    parts, offers = [pa.array([], TEXT)], [np.arange(0)]
    for name, column in columns.items():
        if name.startswith((HIDDEN_PREFIX, ":")) or name in CHANGEABLE:
            continue
        encoded = column.filter(filled := is_filled(column)).dictionary_encode()
        values = encoded.dictionary.to_pylist()
        if column.type != TEXT:
            values = list(map(NumberField.shown, values))
        elif name not in (IMAGE, URL):
            values = [split_cell(name, cell) or None for cell in values]
            if not any(len(each or ()) > 1 for each in values):
                values = [each and each[0] for each in values]
        texts = [None if each is None else orjson.dumps({name: each})[1:-1] for each in values]
        own = pa.array(texts, TEXT).take(encoded.indices)
        parts.append(own.drop_null())
        offers.append(np.flatnonzero(filled)[~_is_null(own)])
    lists = grouped(pa.concat_arrays(parts), np.concatenate(offers), count)
    return as_strings(pc.binary_join(lists, pa.scalar(",", TEXT)))
