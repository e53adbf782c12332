"""Reads the events of an online test: the server's own, or a plain log with an `arm` column."""

import dataclasses
import json
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.errors import UserError
from amzn_match.readers.audit import EMPTY_ROW, Audit, Sieve
from amzn_match.readers.batches import Batch, Columns
from amzn_match.readers.catalogs.prices import parse_prices
from amzn_match.readers.cells import (
    NULL,
    blanked,
    contiguous,
    distinct,
    folded,
    is_blank,
    matching,
    trimmed,
)
from amzn_match.readers.formats.files import Piece
from amzn_match.readers.formats.tables import (
    allows_nesting,
    find_layout,
    is_empty,
    read_batches,
    read_headers,
    read_nested,
)
from amzn_match.readers.logs import ubi
from amzn_match.readers.logs.events import ACTIONS, OTHER_EVENT, SEARCH, UNKNOWN, UNKNOWN_EVENT
from amzn_match.readers.logs.nested import TEXT, texts
from amzn_match.readers.logs.reader import LogReader
from amzn_match.readers.logs.schema import VISITOR_COLUMNS
from amzn_match.schema import NO_ID_PATTERN, spelling_key
from amzn_match.settings import name_pairs

_PLAIN = Columns(
    ("visitor_id", "arm", "event"),
    ("query", "query_id", "product_id", "order_id", "revenue", "results", "count"),
    {
        "visitor_id": VISITOR_COLUMNS,
        "order_id": ("order_id", "transaction_id"),
        "results": ("results", "result_count", "total"),
    },
    flag="log_columns",
)
_OF_AN_EVENT = ("revenue", "order_id", "parent_id")
_LIST = pa.list_(TEXT)
_OURS = pa.struct(
    {
        **texts("action_name", "query_id", "client_id", "timestamp"),
        "query_response_hit_ids": _LIST,
        "query_attributes": pa.struct({**texts("test", "arm", "total"), "teams": _LIST}),
        "event_attributes": pa.struct(
            {"object": pa.struct(texts("object_id")), **texts(*_OF_AN_EVENT)}
        ),
    }
)
_RENAMED = {
    "visitor": "visitor_id",
    "search": "query_id",
    "order": "order_id",
    "product": "product_id",
    "parent": "parent_id",
}


@dataclasses.dataclass(frozen=True)
class OnlineTest:
    """As the server notes it with each search."""

    name: str
    arms: list[str]
    share: float
    is_interleaved: bool


@dataclasses.dataclass(frozen=True)
class ArmLog:
    events: pa.Table
    """As `_cleaned` names them. A text that is not known is blank."""
    test: OnlineTest | None
    """None for a shop's own log."""
    audit: Audit
    other_tests: list[str]


def read_arm_log(paths: Sequence[str], reader: LogReader, wanted_test: str | None) -> ArmLog:
    """Of the server's events, it takes the latest test's, unless another is named."""
    tables, audits = [], []
    for file in (file for file in map(Piece, paths) if not is_empty(file)):
        for batch in _batches(file, reader):
            table, audit = _cleaned(batch, reader)
            tables.append(table)
            audits.append(audit)
    if not tables:
        raise UserError(f"{paths[0]} has no events. Check --logs.")
    events, audit = pa.concat_tables(tables), Audit.merged(audits)
    latest = events.group_by("test").aggregate([("time", "max")]).sort_by("time_max")
    tests = {text: OnlineTest(**json.loads(text)) for text in latest["test"].to_pylist() if text}
    chosen = [text for text, test in tests.items() if wanted_test in (None, test.name)][-1:]
    if wanted_test and not chosen:
        names = ", ".join({test.name: 0 for test in tests.values()}) or "none"
        raise UserError(f"The events have no test {wanted_test!r}. They have: {names}.")
    if not chosen:
        return ArmLog(events, None, audit, [])
    # A search outside the test, such as one with a mode of its own, says nothing about its arms.
    events = events.filter((pc.field("event") != "search") | (pc.field("test") == chosen[0]))
    events = events.drop_columns("test")
    others = [test.name for text, test in tests.items() if text != chosen[0]]
    return ArmLog(events, tests[chosen[0]], audit, others)


def _batches(file: Piece, reader: LogReader) -> Iterator[Batch]:
    plain = _PLAIN.renamed(name_pairs(reader.data.log_columns))
    layouts = {"plain": plain, **({"ubi": ubi.COLUMNS} if allows_nesting(file) else {})}
    if (find_layout(read_headers(file, reader.inputs), layouts) or ("plain",))[0] == "plain":
        yield from read_batches(file, plain, reader.inputs)
        return
    for batch in read_nested(file, _OURS, reader.inputs):
        record = {name: contiguous(batch.table[name]) for name in batch.table.column_names}
        search, event = record["query_attributes"], record["event_attributes"]
        is_interleaved = pc.struct_field(search, "teams").is_valid()
        columns = {
            "visitor_id": record["client_id"],
            "event": record["action_name"].fill_null("search"),
            "query_id": record["query_id"],
            "time": record["timestamp"],
            "shown": pc.if_else(is_interleaved, record["query_response_hit_ids"], None),
            "results": pc.struct_field(search, "total"),
            "product_id": pc.struct_field(event, ["object", "object_id"]),
            **{name: pc.struct_field(search, name) for name in ("test", "arm", "teams")},
            **{name: pc.struct_field(event, name) for name in _OF_AN_EVENT},
        }
        yield dataclasses.replace(batch, table=pa.table(columns))


def _cleaned(batch: Batch, reader: LogReader) -> tuple[pa.Table, Audit]:
    table, size = batch.table, len(batch.rows)

    def column(name: str, blank: str = NULL) -> pa.Array:
        cells = trimmed(
            table[name].cast(TEXT) if name in table.column_names else pa.nulls(size, TEXT)
        )
        return blanked(cells, matching(cells, blank))

    if not matching(column("count"), r"1?|1[.,]0*").all():
        raise UserError(f"{batch.path} has counts. A test needs a row for each event.")
    actions, (names, name_of_row) = reader.actions("plain"), distinct(column("event"))
    codes = [actions.by_name.get(spelling_key(name), actions.other) for name in names.to_pylist()]
    spelt = {code: name for name, code in ACTIONS.items()}
    event = np.array(codes, int)[name_of_row]
    columns = {ours: column(theirs, NO_ID_PATTERN) for ours, theirs in _RENAMED.items()}
    columns |= {"arm": folded(column("arm")), "query": folded(column("query"))}
    columns |= {name: column(name) for name in ("time", "test")}
    columns["event"] = pa.array([spelt.get(code, "") for code in codes], TEXT).take(name_of_row)

    sieve = Sieve(batch)
    sieve.drop(EMPTY_ROW, is_blank(column("event")) & is_blank(columns["visitor"]))
    sieve.drop(UNKNOWN_EVENT, event == UNKNOWN, "event")
    sieve.drop(OTHER_EVENT, (event < 0) | (event > SEARCH), "event")
    sieve.drop("no visitor or query id", is_blank(columns["visitor"]) & is_blank(columns["search"]))
    for name in ("revenue", "results"):
        numbers = parse_prices(cells := column(name), ".")[0] if size else np.zeros(0)
        if size and len(wrong := np.flatnonzero(np.isnan(numbers) & ~is_blank(cells) & sieve.kept)):
            raise UserError(
                f"{batch.path}, row {batch.rows[wrong[0]]}: the {name} "
                f"{cells[wrong[0]].as_py()[:80]!r} is no number. Correct it, or leave it blank."
            )
        columns[name] = pa.array(numbers, from_pandas=True)
    for name in ("shown", "teams"):
        columns[name] = (
            table[name].cast(_LIST) if name in table.column_names else pa.nulls(size, _LIST)
        )
    return pa.table(columns).filter(sieve.kept), sieve.audit
