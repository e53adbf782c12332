"""The job's files between steps. Beam carries only their names, so no runner holds the data."""

import dataclasses
import pickle
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from amzn_match import storage

_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class ShuffleBlock(NamedTuple):
    """One key's rows in a file that `scatter` wrote."""

    name: str
    batch: int


@dataclasses.dataclass(frozen=True)
class Scratch:
    """A name depends on the task alone, so a task that runs twice leaves one result."""

    folder: str

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def names(self, pattern: str) -> list[str]:
        return storage.list_folder(self.folder, pattern)

    def clear(self) -> None:
        storage.delete_folder(self.folder)

    def save(self, name: str, value: Any) -> None:
        with storage.creating(self.path(name)) as file:
            pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)

    def load(self, name: str) -> Any:
        with storage.open_file(self.path(name)) as file:
            return pickle.load(file)

    def write(self, name: str, table: pa.Table) -> ShuffleBlock:
        self._write(name, table.schema, [table])
        return ShuffleBlock(name, 0)

    def scatter(
        self, name: str, keys: np.ndarray, table: pa.Table
    ) -> list[tuple[int, ShuffleBlock]]:
        """Writes the rows by key, which is below 65,536, and returns each key's block."""
        keys = keys.astype(np.uint16)  # For NumPy's radix sort.
        order, sizes = np.argsort(keys, kind="stable"), np.bincount(keys)
        present, table = np.flatnonzero(sizes), table.combine_chunks()
        parts = np.split(order, np.cumsum(sizes[present]))[:-1]
        self._write(name, table.schema, map(table.take, parts))
        return [(key, ShuffleBlock(name, batch)) for batch, key in enumerate(present.tolist())]

    def read(self, block: ShuffleBlock) -> pa.Table:
        with storage.open_file(self.path(block.name)) as file:
            options = pa.ipc.IpcReadOptions(use_threads=False)
            return pa.table(pa.ipc.open_file(file, options=options).get_batch(block.batch))

    def gather(self, blocks: Iterable[ShuffleBlock]) -> Iterator[pa.Table]:
        return map(self.read, sorted(blocks))

    def _write(self, name: str, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        with (
            storage.creating(self.path(name)) as file,
            pa.ipc.new_file(file, schema, options=_OPTIONS) as writer,
        ):
            for table in tables:
                columns = [column.combine_chunks() for column in table.columns]
                writer.write_batch(pa.record_batch(columns, schema))
