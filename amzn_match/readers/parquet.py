"""Parquet files, whose typed columns are read as the text that a CSV export would hold."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from amzn_match.config import InputSettings
from amzn_match.readers.batches import BATCH_ROWS, Batch, Columns
from amzn_match.readers.json_lines import text_array


def read_parquet(path: str, columns: Columns, settings: InputSettings) -> Iterator[Batch]:
    del settings  # Parquet text is always UTF-8.
    file = pq.ParquetFile(path)
    columns.check(path, file.schema_arrow.names)
    selected = columns.select(file.schema_arrow.names)
    next_row = 1
    for records in file.iter_batches(BATCH_ROWS, columns=list(selected)):
        cells = {name: _as_text(records[key]) for key, name in selected.items()}
        yield Batch(path, pa.table(cells), np.arange(next_row, next_row + len(records)))
        next_row += len(records)


def _as_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_nested(cells.type):
        return text_array(cells.to_pylist())
    if pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.timestamp(cells.type.unit))  # The same instant in UTC.
    if pa.types.is_floating(cells.type):
        # A data frame stores whole numbers as floats once the column has a gap.
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        whole = pc.and_(pc.equal(cells, pc.floor(cells)), pc.less(pc.abs(cells), 2.0**63))
        if pc.all(whole).as_py():
            cells = cells.cast(pa.int64())
    return cells.cast(pa.string())
