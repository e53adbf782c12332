"""Tells the kinds of log apart, and reads each into the plain log's columns."""

import contextlib
import dataclasses
import itertools
from collections.abc import Generator, Mapping, Sequence

import pyarrow as pa

from amzn_match.config import DataSettings, InputSettings
from amzn_match.errors import UserError
from amzn_match.readers.batches import Batch, Columns
from amzn_match.readers.formats.files import Piece
from amzn_match.readers.formats.tables import (
    allows_nesting,
    find_layout,
    read_batches,
    read_headers,
    split_file,
)
from amzn_match.readers.judgments import graded, trec
from amzn_match.readers.logs import ga4, ubi
from amzn_match.readers.logs.events import ACTIONS, IGNORED, UNKNOWN, Actions, timestamps
from amzn_match.readers.logs.schema import VISITOR_COLUMNS, LogSchema, is_client_a_service
from amzn_match.readers.logs.times import TimeFormat
from amzn_match.schema import spelling_key
from amzn_match.settings import name_pairs

_PLAIN = Columns(
    required=("query", "product_id", "event"),
    optional=("count", "timestamp", *VISITOR_COLUMNS, "query_id", "order_id"),
    spellings={"order_id": ("order_id", "transaction_id")},
    stand_ins={"query": ("query_id", *VISITOR_COLUMNS)},
    flag="log_columns",
)
_NESTED = {"ga4": ga4.COLUMNS, "ubi": ubi.COLUMNS}
EVENT_LAYOUTS = {"plain": "a plain log", "ga4": "GA4's export", "ubi": "UBI"}
"""Those of logs, with their titles. The others are of judgments."""
_EVENT_NAMES: dict[str, Mapping[str, tuple[str, ...]]] = {
    "ga4": ga4.EVENT_NAMES,
    "ubi": ubi.EVENT_NAMES,
}
_SEARCH_RESPONSE = Columns(("hits", "took"))


@dataclasses.dataclass(frozen=True)
class LogReader:
    inputs: InputSettings = InputSettings()
    data: DataSettings = DataSettings()
    judged_queries: str | None = None

    def layout(self, file: Piece) -> tuple[str, Sequence[str]]:
        """A file's layout, and the header that shows it."""
        headers, wanted = read_headers(file, self.inputs), self.inputs.log_layout
        layouts = {"plain": self._plain, **(_NESTED if allows_nesting(file) else {})}
        if wanted in _NESTED and wanted not in layouts:
            raise UserError(f"{file.path} is not JSON Lines or Parquet. Check --log_layout.")
        found = find_layout(headers, {k: v for k, v in layouts.items() if wanted in (k, "auto")})
        if found or wanted != "auto":
            return found or (wanted, ())
        if find_layout(headers, {"response": _SEARCH_RESPONSE}):
            raise UserError(
                f"{file.path} is a search response. Write one hit a line, as "
                "`jq -c '.hits.hits[]'` does."
            )
        if not self.data.log_columns and (layout := graded.find_judgments(file, headers)):
            return layout, ()
        is_trec = not allows_nesting(file) and trec.is_qrels(file, self.inputs.encoding)
        return "trec" if is_trec else "plain", ()

    def schema(self, file: Piece) -> LogSchema:
        """Settles how a file is read, from its header and its first rows."""
        layout, header = self.layout(file)
        if layout not in EVENT_LAYOUTS:
            _, rule = graded.read_grades(file, layout, self.judged_queries, self.inputs, False)
            return LogSchema(layout, rule)
        schema = LogSchema(layout, EVENT_LAYOUTS[layout])
        if layout == "plain":
            found = self._plain.select(header)
            ignored = tuple(name for name in header if name.strip() and name not in found)
            columns = {ours: theirs for theirs, ours in found.items()}
            schema = dataclasses.replace(schema, columns=columns, ignored=ignored)
            if header and "event" not in columns:
                title = f"{schema.title} of {self.data.default_event} events"
                schema = dataclasses.replace(schema, title=title)
        with contextlib.closing(self.read(file, schema)) as batches:
            if (first := next((batch for batch in batches if len(batch.rows)), None)) is None:
                return schema
            cells = (timestamps(batch)[:2] for batch in itertools.chain([first], batches))
            times = TimeFormat.infer(file.path, cells, self.inputs)
        visitors = self._visitor_columns(layout, first.table)
        return dataclasses.replace(schema, visitors=visitors, times=times)

    def _visitor_columns(self, layout: str, sample: pa.Table) -> tuple[str, ...]:
        if named := dict(name_pairs(self.data.log_columns)).get("visitor_id"):
            return (named if layout == "ubi" and named in VISITOR_COLUMNS else "visitor_id",)
        unusable = ["client_id"] if is_client_a_service(sample) else []
        return tuple(name for name in VISITOR_COLUMNS if name not in unusable)

    def companions(self, path: str) -> list[str]:
        """The other files that reading this one depends on."""
        sibling = graded.queries_beside(path)
        return list(filter(None, [self.judged_queries or sibling]))

    def split(self, file: Piece, piece_bytes: int) -> list[Piece]:
        is_log = self.layout(file)[0] in EVENT_LAYOUTS
        return split_file(file, self.inputs, piece_bytes) if is_log else [file]

    def read(self, piece: Piece, schema: LogSchema) -> Generator[Batch]:
        match schema.layout:
            case "plain":
                columns = self._plain.pinned(schema.columns.values())
                yield from map(self._with_event, read_batches(piece, columns, self.inputs))
            case "ubi":
                yield from ubi.read(piece, self.inputs, with_hits=self.data.ubi_hits is not False)
            case "ga4":
                yield from ga4.read(piece, self.inputs, self.data.search_lists)
            case layout:
                queries = self.judged_queries
                batches, _ = graded.read_grades(piece, layout, queries, self.inputs, is_test=False)
                yield from map(graded.as_log, batches)

    def actions(self, layout: str) -> Actions:
        """An analytics export, or a log with names of its own, also has events of no interest."""
        standard = [(a, n) for a, names in _EVENT_NAMES.get(layout, {}).items() for n in names]
        pairs = [*((name, name) for name in ACTIONS), *standard, *name_pairs(self.data.event_names)]
        has_others = layout in _NESTED or self.data.event_names
        by_name = {spelling_key(name): ACTIONS[action] for action, name in pairs}
        return Actions(by_name, IGNORED if has_others else UNKNOWN)

    def _with_event(self, batch: Batch) -> Batch:
        if "event" in batch.table.column_names:
            return batch
        events = pa.repeat(self.data.default_event, len(batch.rows))
        return dataclasses.replace(batch, table=batch.table.append_column("event", events))

    @property
    def _plain(self) -> Columns:
        columns = _PLAIN.renamed(name_pairs(self.data.log_columns))
        if self.data.default_event == "none":
            return columns
        optional = ("event", *(columns.optional or ()))
        return dataclasses.replace(columns, required=("query", "product_id"), optional=optional)
