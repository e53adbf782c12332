"""Flattens logs whose rows list several products into the plain log's columns."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.readers.batches import Batch

TEXT = pa.string()


def texts(*names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names, TEXT)


def flatten(lists: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The members of all lists, and the row of each."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return lists.flatten(), np.repeat(np.arange(len(lists)), lengths)


def spread(
    batch: Batch,
    shared: Mapping[str, pa.Array],
    *parts: tuple[np.ndarray, pa.Array | str, pa.Array | None],
) -> Batch:
    """Makes events from parts, each of source rows, their event names and their product ids.

    The `shared` columns have a cell for each source row, which is not copied for each event.
    """
    owners, events, products = [], [], []
    for rows, event, ids in parts:
        owners.append(rows)
        events.append(pa.repeat(event, len(rows)) if isinstance(event, str) else event)
        products.append(pa.nulls(len(rows), TEXT) if ids is None else ids)
    owner = np.concatenate(owners).astype(np.int32)
    columns = {name: pa.DictionaryArray.from_arrays(owner, cells) for name, cells in shared.items()}
    columns |= {"event": pa.concat_arrays(events), "product_id": pa.concat_arrays(products)}
    return Batch(batch.path, pa.table(columns), batch.rows[owner], batch.malformed, batch.last_row)
