"""Brings together the rows of each partition."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from amzn_match.beam.batches import PCollections
from amzn_match.beam.scratch import Scratch

PARTITION = "partition"
MAX_FAN_OUT = 128
_ROWS_PER_ELEMENT = 1 << 16

_Keyed = tuple[int, pa.Table]
Group = Callable[[], beam.PTransform]
"""Makes a transform from PCollections of (key, table) to one of (key, its tables)."""


class GroupInRunner(beam.PTransform):
    """The runner's own GroupByKey."""

    def expand(self, inputs: PCollections) -> beam.PCollection:
        return inputs | beam.Flatten() | beam.GroupByKey()


class GroupThroughFiles(beam.PTransform):
    """Keeps the tables in scratch files, and has the runner group only their names.

    This is for the embedded runner and Dask, which hold all of a GroupByKey in memory.
    """

    def __init__(self, scratch: Scratch) -> None:
        super().__init__()
        self._scratch = scratch

    def expand(self, inputs: PCollections) -> beam.PCollection:
        scratch = self._scratch
        write = beam.MapTuple(lambda key, table: (key, scratch.write(table)))
        write = write.with_output_types(tuple[int, str])
        names = [tables | f"Write{number}" >> write for number, tables in enumerate(inputs)]
        read = beam.MapTuple(lambda key, own: (key, _Files(scratch, list(own))))
        return tuple(names) | GroupInRunner() | "Read" >> read.with_output_types(Any)


@dataclasses.dataclass(frozen=True)
class _Files:
    scratch: Scratch
    names: list[str]

    def __iter__(self) -> Iterator[pa.Table]:
        return map(self.scratch.read, self.names)


def with_partitions(table: pa.Table, keys: np.ndarray, partitions: int) -> pa.Table:
    """Readies a table for `Shuffle`, given a hash for each of its rows."""
    return table.append_column(PARTITION, [(keys % partitions).astype(np.int32)])


class Shuffle(beam.PTransform):
    """From a tuple of PCollections of tables `with_partitions` to (partition, its tables).

    If each table were cut into a piece for each partition, the pieces would grow with the square
    of the data. So a table is cut into MAX_FAN_OUT at most, and more partitions take more rounds.
    Each round settles one digit of the partition, as in a butterfly network.
    """

    def __init__(self, partitions: int, group: Group = GroupInRunner) -> None:
        super().__init__()
        self._group, self._rounds = group, max(math.ceil(math.log(partitions, MAX_FAN_OUT)), 1)
        self._fan_out = math.ceil(partitions ** (1 / self._rounds))
        self._fan_out += self._fan_out**self._rounds < partitions  # After a rounding error.

    def expand(self, inputs: PCollections) -> beam.PCollection:
        for left in reversed(range(self._rounds)):
            cut = beam.FlatMap(_cut, self._fan_out**left).with_output_types(_Keyed)
            pieces = [tables | f"Cut{left}.{n}" >> cut for n, tables in enumerate(inputs)]
            grouped = tuple(pieces) | f"Group{left}" >> self._group()
            if left:
                join = beam.MapTuple(lambda _, tables: concatenated(tables))
                inputs = [grouped | f"Join{left}" >> join.with_output_types(pa.Table)]
        return grouped


def concatenated(tables: Iterable[pa.Table]) -> pa.Table:
    """One table, from some whose columns may be in different orders."""
    return pa.concat_tables(tables, promote_options="permissive").combine_chunks()


def _cut(table: pa.Table, span: int) -> Iterator[_Keyed]:
    """Keys each run of `span` partitions by one of them. Other tables choose others."""
    if not len(table):
        return
    partitions = table[PARTITION].to_numpy()
    choice, runs = int(partitions.sum()) % span, partitions // span
    if span == 1:
        table = table.drop_columns(PARTITION)
    first = int(runs.min())
    digits = (runs - first).astype(np.uint8)  # For NumPy's radix sort.
    table, start = table.take(np.argsort(digits, kind="stable")), 0
    for digit, stop in enumerate(np.cumsum(np.bincount(digits)).tolist()):
        for at in range(start, stop, _ROWS_PER_ELEMENT):
            piece = table[at : min(at + _ROWS_PER_ELEMENT, stop)]
            yield (first + digit) * span + choice, _with_own_dictionaries(piece)
        start = stop


def _with_own_dictionaries(table: pa.Table) -> pa.Table:
    """A slice would otherwise be sent with all of the whole table's texts."""
    for place, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):
            whole = table[place].combine_chunks()
            used = whole.indices.dictionary_encode()
            own = pa.DictionaryArray.from_arrays(
                used.indices, whole.dictionary.take(used.dictionary), safe=False
            )
            table = table.set_column(place, field.name, own)
    return table
