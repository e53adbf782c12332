"""Builds the store of offers, and notes since when the catalogue has had each price and stock."""

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.amounts import parse_amount
from amzn_match.artifacts.arrays import Strings
from amzn_match.hashing import hash_texts
from amzn_match.readers.cells import VALUE_SEPARATOR, distinct, first_filled, is_blank
from amzn_match.retrieval.build.catalog import as_strings, members
from amzn_match.retrieval.lookup import Lookup
from amzn_match.retrieval.offers.store import Labels, OfferStore, label_key, stated_at
from amzn_match.schema import IMAGE, IN_STOCK, OFFER_ALIAS, OFFER_ID, PRICE, URL

_MAX_CHARACTERS = 200
_TEXT = pa.large_string()


def build_offers(catalog: pa.Table) -> OfferStore:
    offers, owners = members(catalog["offers"])
    columns, counts = _columns(offers), np.bincount(owners, minlength=len(catalog))
    product_ids = catalog["product_id"].combine_chunks().cast(_TEXT)
    ids = columns.pop(OFFER_ID).fill_null("")
    aliases = columns.pop(OFFER_ALIAS, pa.nulls(len(ids), _TEXT)).fill_null("")
    is_plain = pc.equal(ids, product_ids.take(owners)).to_numpy(False) & (counts[owners] == 1)
    ids = pc.if_else(is_plain, pa.scalar("", _TEXT), ids)
    texts = {name: values for name, values in columns.items() if values.type == _TEXT}
    numbers = {
        name: values.cast(pa.float64()).to_numpy(False)
        for name, values in columns.items()
        if name not in texts and values.null_count < len(values)
    }
    return OfferStore(
        np.append(0, np.cumsum(counts)),
        as_strings(ids),
        _by_id(product_ids, owners, [ids, aliases]),
        Strings.of(numbers),
        np.reshape(list(numbers.values()), (len(numbers), len(ids))),
        _labels(texts, len(ids)),
    )


def with_stated_times(catalog: pa.Table, earlier: pa.Table | None, saved_at: float) -> pa.Table:
    """A value is as old as the catalogue's file, unless the `earlier` catalogue had it too.

    So a nightly export that still has yesterday's price does not undo today's change of it.
    """
    lists = catalog["offers"].combine_chunks()
    columns, before = _columns(lists.flatten()), {}
    names = [name for name in (PRICE, IN_STOCK) if name in columns]
    if earlier is not None and names:
        rows = pc.index_in(_offer_keys(catalog), _offer_keys(earlier))
        before = _columns(members(earlier["offers"])[0].take(rows))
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
    places = pa.array(np.arange(len(owners)) - owners.searchsorted(owners)).cast(_TEXT)
    products = catalog["product_id"].combine_chunks().cast(_TEXT).take(owners)
    ids = first_filled(offers.field(OFFER_ID), places)
    return pc.binary_join_element_wise(products, ids, pa.scalar("\0", _TEXT))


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


def _labels(columns: dict[str, pa.Array], count: int) -> Labels:
    names, cells, cell_json, lengths, cell_values = [], [], [""], [0, 0], []
    spellings: list[str] = []
    keys: list[str] = []
    value_offsets = [0]
    for name, column in columns.items():
        texts, cell_of_offer = distinct(column)
        split = [_split(name, text) for text in texts.to_pylist()]
        if not any(shown for shown, _ in split):
            continue
        is_list = any(len(shown) > 1 for shown, _ in split)
        cell_numbers = np.zeros(len(split), np.int32)
        places: dict[str, int] = {}
        # The commonest cell comes first, so that its spelling of a value is the one kept.
        for cell in np.argsort(-np.bincount(cell_of_offer), kind="stable").tolist():
            shown, values = split[cell]
            if not shown:
                continue
            own = {label_key(name, value): value for value in reversed(values)}
            for key in reversed(own):
                if key not in places:
                    places[key] = len(spellings)
                    spellings.append(own[key])
                cell_values.append(places[key])
            cell_numbers[cell] = len(cell_json)
            cell_json.append(
                orjson.dumps({name: shown if is_list else shown[0]}).decode()[1:-1] + ","
            )
            lengths.append(len(own))
        names.append(name)
        cells.append(cell_numbers[cell_of_offer])
        keys += places
        value_offsets.append(len(spellings))
    return Labels(
        Strings.of(names),
        np.reshape(cells, (len(names), count)).astype(np.int32),
        Strings.of(cell_json),
        np.cumsum(lengths),
        np.array([*cell_values, 0], np.int64),  # So that a last cell without values has a first.
        np.array(value_offsets),
        Strings.of(spellings),
        np.array(list(map(parse_amount, spellings)), np.float64),
        Lookup.of(hash_texts(keys), np.arange(len(keys))),
    )


def _split(name: str, cell: str) -> tuple[list[str], list[str]]:
    """What a hit shows of a cell, and the values that a filter finds it by."""
    if name in (IMAGE, URL):
        return [cell] if cell else [], []
    parts = cell.replace(",", VALUE_SEPARATOR) if name == "tags" else cell
    shown = [value for part in parts.split(VALUE_SEPARATOR) if (value := " ".join(part.split()))]
    levels = [level.strip() for path in shown if name == "category" for level in path.split(">")]
    return shown, [value for value in (*shown, *levels) if 0 < len(value) <= _MAX_CHARACTERS]
