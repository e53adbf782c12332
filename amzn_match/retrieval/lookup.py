"""Products by the hash of a text, so that the text itself need not be stored."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from amzn_match.hashing import hash_texts


class Lookup:
    """A table of numbers with `key` and `product` columns, sorted by both."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table.sort_by([("key", "ascending"), ("product", "ascending")])
        self.columns = {name: self.table[name].to_numpy() for name in table.column_names}

    def save(self, path: Path) -> None:
        pq.write_table(self.table, path)

    @classmethod
    def load(cls, path: Path) -> "Lookup":
        return cls(pq.ParquetFile(path).read())

    def find(self, text: str) -> dict[str, np.ndarray]:
        keys, (key,) = self.columns["key"], hash_texts([text])
        rows = slice(np.searchsorted(keys, key), np.searchsorted(keys, key, side="right"))
        return {name: column[rows] for name, column in self.columns.items()}
