"""Tells the kinds of log apart, and reads each into the plain log's columns."""

import dataclasses
from collections.abc import Iterator, Mapping

from amzn_match.config import DataSettings, InputSettings, name_pairs
from amzn_match.readers import ga4, judgments, trec, ubi
from amzn_match.readers.batches import Batch, Columns, spelling_key
from amzn_match.readers.events import ACTIONS, IGNORED, UNKNOWN, Actions
from amzn_match.readers.files import Piece
from amzn_match.readers.tables import allows_nesting, find_layout, read_batches, split_file

_PLAIN = Columns(
    required=("query", "product_id", "event"),
    optional=("count", "timestamp", "visitor_id", "query_id", "order_id"),
    spellings={
        "visitor_id": ("visitor_id", "client_id", "user_id", "session_id"),
        "order_id": ("order_id", "transaction_id"),
    },
    stand_ins={"query": ("query_id", "visitor_id")},
    flag="log_columns",
)
_NESTED = {"ga4": ga4.COLUMNS, "ubi": ubi.COLUMNS}
_EVENT_NAMES: dict[str, Mapping[str, tuple[str, ...]]] = {
    "ga4": ga4.EVENT_NAMES,
    "ubi": ubi.EVENT_NAMES,
}


@dataclasses.dataclass(frozen=True)
class LogReader:
    inputs: InputSettings = InputSettings()
    data: DataSettings = DataSettings()
    judged_queries: str | None = None

    def layout(self, file: Piece) -> str:
        layouts = {"plain": self._plain, **(_NESTED if allows_nesting(file) else {})}
        found = find_layout(file, layouts | judgments.LAYOUTS, self.inputs)
        is_trec = not (found or allows_nesting(file)) and trec.is_qrels(file, self.inputs.encoding)
        return found or ("trec" if is_trec else "plain")

    def companions(self, path: str) -> list[str]:
        """The other files that reading this one depends on."""
        beside = judgments.queries_beside(path)
        return list(filter(None, [self.judged_queries or beside]))

    def split(self, file: Piece, layout: str, piece_bytes: int) -> list[Piece]:
        is_log = layout == "plain" or layout in _NESTED
        return split_file(file, self.inputs, piece_bytes) if is_log else [file]

    def read(self, piece: Piece, layout: str) -> Iterator[Batch]:
        match layout:
            case "plain":
                return read_batches(piece, self._plain, self.inputs)
            case "ubi":
                return ubi.read(piece, self.inputs)
            case "ga4":
                return ga4.read(piece, self.inputs, self.data.search_lists)
            case _:
                return judgments.read_as_log(piece, layout, self.judged_queries, self.inputs)

    def actions(self, layout: str) -> Actions:
        """An analytics export, or a log with names of its own, also has events of no interest."""
        standard = [(a, n) for a, names in _EVENT_NAMES.get(layout, {}).items() for n in names]
        pairs = [*((name, name) for name in ACTIONS), *standard, *name_pairs(self.data.event_names)]
        has_others = layout in _NESTED or self.data.event_names
        by_name = {spelling_key(name): ACTIONS[action] for action, name in pairs}
        return Actions(by_name, IGNORED if has_others else UNKNOWN)

    @property
    def _plain(self) -> Columns:
        return _PLAIN.renamed(name_pairs(self.data.log_columns))
