"""Products by the hash of a text, so that the text itself need not be stored."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from amzn_match.hashing import hash_texts


class Lookup:
    """A table of numbers with `key` and `product` columns, sorted by both."""

    def __init__(self, table: pa.Table) -> None:
        self.columns = {name: table[name].to_numpy() for name in table.column_names}

    @classmethod
    def of(cls, rows: pa.Table) -> "Lookup":
        return cls(rows.take(np.lexsort((rows["product"].to_numpy(), rows["key"].to_numpy()))))

    def merged(self, later: "Lookup", count: int, rows: np.ndarray) -> "Lookup":
        """These rows of this one's `count` products followed by the later one's."""
        place = np.full(count + len(rows), -1, np.int32)
        place[rows] = np.arange(len(rows))
        products = place[np.append(self.columns["product"], later.columns["product"] + count)]
        keys = np.append(self.columns["key"], later.columns["key"])
        return Lookup.of(pa.table({"key": keys, "product": products}).filter(products >= 0))

    def save(self, path: Path) -> None:
        pq.write_table(pa.table(self.columns), path, use_dictionary=False)

    @classmethod
    def load(cls, path: Path) -> "Lookup":
        return cls(pq.ParquetFile(path).read())

    def find(self, text: str) -> dict[str, np.ndarray]:
        keys, (key,) = self.columns["key"], hash_texts([text])
        rows = slice(np.searchsorted(keys, key), np.searchsorted(keys, key, side="right"))
        return {name: column[rows] for name, column in self.columns.items()}
