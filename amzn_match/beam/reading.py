"""Transforms that read and check logs, and give tables of events."""

import dataclasses
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from amzn_match.beam.batches import Outputs, PCollections, count
from amzn_match.beam.scratch import StagedCatalog
from amzn_match.errors import UserError
from amzn_match.readers.audit import Audit
from amzn_match.readers.formats.files import Piece
from amzn_match.readers.logs.events import clean_events
from amzn_match.readers.logs.reader import LogReader
from amzn_match.readers.logs.schema import LogSchema

_ROWS_PER_BATCH = 1 << 16
_ORIGIN = b"origin"


class Report(NamedTuple):
    """How a piece of a log, or a batch of rows, was read."""

    audit: Audit
    schema: LogSchema | None
    rows: int = 0
    error: str | None = None
    """Sent as data, since a runner would bury a raised message in its own traceback."""
    piece: int = 0

    @classmethod
    def merged(cls, reports: Sequence[Report]) -> Report:
        return cls(Audit.merged(report.audit for report in reports), reports[0].schema)


def origin(events: pa.Table) -> tuple[int, int] | None:
    """The number of the piece that `ReadLogs` read a table from, and the table's within it."""
    noted = (events.schema.metadata or {}).get(_ORIGIN)
    return noted and tuple(orjson.loads(noted))


class ReadLogs(beam.PTransform):
    """Reads pieces of files. Gives tables of events, and a `Report` for each piece.

    A piece comes with its file's schema, unless it is the whole file.
    """

    def __init__(
        self,
        pieces: Sequence[tuple[Piece, LogSchema | None]],
        catalog: StagedCatalog,
        reader: LogReader,
    ) -> None:
        super().__init__()
        self._pieces, self._catalog, self._reader = pieces, catalog, reader

    def expand(self, begin: beam.pvalue.PBegin) -> PCollections:
        pieces = begin | beam.Create([(n, *piece) for n, piece in enumerate(self._pieces)])
        read = beam.FlatMap(_read_piece, self._catalog, self._reader)
        return pieces | "Read" >> Outputs(read, pa.Table, Report)


class CleanEvents(beam.PTransform):
    """From a log's rows to tables of events, and a `Report` for each batch.

    The rows are dicts, as `ReadFromBigQuery` gives them, or Arrow tables. They may have any layout
    that a log file may, and get the same checks.
    """

    def __init__(
        self, catalog: StagedCatalog, reader: LogReader | None = None, source: str = "the source"
    ) -> None:
        super().__init__()
        self._catalog, self._source, reader = catalog, source, reader or LogReader()
        inputs = dataclasses.replace(reader.inputs, encoding="utf-8")
        self._reader = dataclasses.replace(reader, inputs=inputs)

    def expand(self, rows: beam.PCollection) -> PCollections:
        batches = rows | beam.BatchElements(
            _ROWS_PER_BATCH,
            _ROWS_PER_BATCH,
            element_size_fn=lambda row: len(row) if isinstance(row, pa.Table) else 1,
        )
        clean = beam.FlatMap(_read_rows, self._catalog, self._reader, self._source)
        return batches | "Clean" >> Outputs(clean, pa.Table, Report)


def _read_piece(
    task: tuple[int, Piece, LogSchema | None], catalog: StagedCatalog, reader: LogReader
) -> Iterator[Any]:
    number, piece, schema = task
    audit, rows, failure = Audit(), 0, None
    try:
        products, schema = catalog.load().ids, schema or reader.schema(piece)
        actions = reader.actions(schema.layout)
        for part, batch in enumerate(reader.read(piece, schema)):
            events, of_batch = clean_events(batch, products, actions, schema)
            audit, rows = Audit.merged([audit, of_batch]), max(rows, batch.last_row)
            count("rows read", of_batch.rows)
            count_dropped(of_batch)
            if len(events):
                yield events.replace_schema_metadata({_ORIGIN: orjson.dumps([number, part])})
    except UserError as error:
        failure = str(error)
    yield Report(audit, schema, rows, failure, number)


def count_dropped(audit: Audit) -> None:
    for reason, rows in audit.dropped.items():
        count(f"rows dropped: {reason}", rows)


def _read_rows(
    rows: Sequence[pa.Table | Mapping[str, Any]],
    catalog: StagedCatalog,
    reader: LogReader,
    source: str,
) -> Iterator[Any]:
    """Through a file on the worker's own disk, so that there is only one reader of each layout."""
    with tempfile.TemporaryDirectory() as folder:
        location = os.path.join(folder, "rows")
        if isinstance(rows[0], pa.Table):
            suffix = ".parquet"
            pq.write_table(pa.concat_tables(rows), location)
        else:
            suffix = ".jsonl"
            with open(location, "wb") as file:
                file.writelines(orjson.dumps(row, default=str) + b"\n" for row in rows)
        piece = Piece(f"a batch from {source}", location=location, format=suffix)
        for found in _read_piece((0, piece, None), catalog, reader):
            if isinstance(found, Report) and found.error:
                raise UserError(found.error)
            yield found if isinstance(found, Report) else found.replace_schema_metadata()
