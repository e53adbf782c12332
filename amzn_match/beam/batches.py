"""What all transforms share: the coder of their Arrow tables, and their small results."""

import pickle
from collections.abc import Callable, Iterable
from typing import Any

import apache_beam as beam
import pyarrow as pa

_MERGED_AT_ONCE = 8
PCollections = Any
"""A tuple of them. Beam warns of a type hint that says so."""


class TableCoder(beam.coders.Coder):
    """Arrow's IPC format, compressed with LZ4."""

    def encode(self, table: pa.Table) -> bytes:
        return serialize(table).to_pybytes()

    def decode(self, encoded: bytes | pa.Buffer) -> pa.Table:
        options = pa.ipc.IpcReadOptions(use_threads=False)
        return pa.ipc.open_stream(encoded, options=options).read_all()

    def estimate_size(self, table: pa.Table) -> int:
        return table.nbytes

    def to_type_hint(self) -> type:
        return pa.Table


beam.coders.registry.register_coder(pa.Table, TableCoder)


def serialize(table: pa.Table) -> pa.Buffer:
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="lz4")
    options.use_threads = False
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue()


class _TableOrOther:
    """The type hint of a step's outputs, before they are told apart."""


class _TableOrOtherCoder(beam.coders.Coder):
    """Runners fuse the steps that it would lie between, and only ask it for sizes."""

    def encode(self, element: Any) -> bytes:
        return pickle.dumps(element)

    def decode(self, encoded: bytes) -> Any:
        return pickle.loads(encoded)

    def estimate_size(self, element: Any) -> int:
        return getattr(element, "nbytes", 1)


beam.coders.registry.register_coder(_TableOrOther, _TableOrOtherCoder)


class Outputs(beam.PTransform):
    """Applies a FlatMap or ParDo, and gives a PCollection for each kind of thing that it yields.

    Tagged outputs would do this, but DaskRunner has none.
    """

    def __init__(self, step: beam.PTransform, *kinds: type) -> None:
        super().__init__()
        self._step, self._kinds = step, kinds

    def expand(self, inputs: beam.PCollection) -> PCollections:
        elements, outputs = inputs | self._step.with_output_types(_TableOrOther), []
        for kind in self._kinds:
            # Beam would take our other types for rows with a schema.
            take = beam.FlatMap(_if_of, kind).with_output_types(kind if kind is pa.Table else Any)
            outputs.append(elements | f"Take{kind.__name__}" >> take)
        return tuple(outputs)


def _if_of(element: Any, kind: type) -> list[Any]:
    return [element] if isinstance(element, kind) else []


def count(name: str, amount: int) -> None:
    """Adds to one of the job's counters."""
    beam.metrics.Metrics.counter("amzn_match", name).inc(amount)


_Held = list[tuple[int, Any]]


class MergeFn(beam.CombineFn):
    """Combines values with a function that merges a list of them, such as `Audit.merged`.

    It merges in a tree, so that a result which grows is not copied for each new value.
    """

    def __init__(self, merge: Callable[[list[Any]], Any]) -> None:
        self._merge = merge

    def create_accumulator(self) -> _Held:
        """Values, each with the number of merges that made it."""
        return []

    def add_input(self, held: _Held, value: Any) -> _Held:
        held.append((0, value))
        while len(held) >= _MERGED_AT_ONCE and held[-_MERGED_AT_ONCE][0] == held[-1][0]:
            merged = self.extract_output(held[-_MERGED_AT_ONCE:])
            held[-_MERGED_AT_ONCE:] = [(held[-1][0] + 1, merged)]
        return held

    def merge_accumulators(self, accumulators: Iterable[_Held]) -> _Held:
        merged = self.create_accumulator()
        for _, value in (entry for held in accumulators for entry in held):
            merged = self.add_input(merged, value)
        return merged

    def compact(self, held: _Held) -> _Held:
        return [(0, self.extract_output(held))] if len(held) > 1 else held

    def extract_output(self, held: _Held) -> Any:
        return self._merge([value for _, value in held])


def merge_all(merge: Callable[[list[Any]], Any]) -> beam.PTransform:
    """Gives one value, or none for an empty PCollection."""
    return beam.CombineGlobally(MergeFn(merge)).without_defaults()
