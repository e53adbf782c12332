"""Generates searches over a real catalogue, and writes the same events in each log format."""

import sys
from pathlib import Path

import duckdb

from experiments.processes import run_module

QUERIES, HITS = 150_000, 10
_FILES = 4
_EVENTS_PER_SEARCH = HITS * (1 + 0.08 + 0.02 + 0.01)

# Every draw is a hash of its row, so that each format gets the same events.
_TABLES = f"""
CREATE MACRO draw(a, b) AS hash(a * 1000003 + b) / 2.0 ** 64;
CREATE TABLE products AS
    SELECT row_number() OVER () - 1 AS product, product_id, string_split(title, ' ') AS words
    FROM read_csv(getvariable('catalog'), all_varchar = true);
SET VARIABLE size = (SELECT count(*) FROM products);
CREATE TABLE queries AS
    SELECT q, array_to_string(words[1 + q % 3 : 3 + q % 3] || [words[-1], (q // 3 % 50)::TEXT], ' ')
        AS query
    FROM range({QUERIES}) t(q) JOIN products ON product = q // 3 % getvariable('size');
CREATE TABLE hits AS
    SELECT q, list(product_id ORDER BY rank) AS ids
    FROM range({QUERIES}) t(q), range({HITS}) r(rank), products
    WHERE product = (q // 3 + rank * (1 + q % 97)) % getvariable('size') GROUP BY q;
CREATE VIEW searches AS
    SELECT s, query, ids, md5((s // 4)::TEXT) AS visitor, md5('q' || s) AS query_id,
        make_timestamp(1704067200000000 + s * 2000000) AS time
    FROM (SELECT s, floor(draw(s, 99) ** 3 * {QUERIES})::BIGINT AS q
          FROM range(getvariable('first'), getvariable('last')) t(s))
    JOIN queries USING (q) JOIN hits USING (q);
CREATE VIEW responses AS
    SELECT s, query, visitor, query_id, ids[rank + 1] AS product_id, event,
        time + to_milliseconds(delay) AS time
    FROM searches, range({HITS}) r(rank),
        (VALUES ('click', 0.08, 500), ('add_to_cart', 0.02, 1000), ('purchase', 0.01, 86400000))
        e(event, chance, delay)
    WHERE draw(s, rank) < chance;
"""
_PLAIN = """
SELECT query, product_id, event, strftime(time, '%Y-%m-%dT%H:%M:%SZ') AS timestamp FROM (
    SELECT query, unnest(ids) AS product_id, 'impression' AS event, time FROM searches
    UNION ALL SELECT query, product_id, event, time FROM responses
) ORDER BY time, hash(product_id)
"""
_UBI_QUERIES = """
SELECT 'shop' AS application, query_id, visitor AS client_id, query AS user_query,
    strftime(time, '%Y-%m-%dT%H:%M:%S.%gZ') AS timestamp, ids AS query_response_hit_ids
FROM searches
"""
_UBI_EVENTS = """
SELECT 'shop' AS application, event AS action_name, if(event = 'purchase', NULL, query_id) query_id,
    visitor AS client_id, visitor AS session_id, strftime(time, '%Y-%m-%dT%H:%M:%S.%gZ') timestamp,
    {object: {object_id: product_id, object_id_field: 'sku'}, position: {ordinal: 1}}
        AS event_attributes
FROM responses
"""
_GA4 = """
SELECT strftime(time, '%Y%m%d') AS event_date, epoch_us(time) AS event_timestamp, event_name,
    [{key: 'ga_session_id', value: {string_value: NULL::TEXT, int_value: s // 4}},
     {key: 'page_title', value: {string_value: 'Shop', int_value: NULL}},
     {key: if(query IS NULL, 'currency', 'search_term'),
      value: {string_value: coalesce(query, 'USD'), int_value: NULL}}] AS event_params,
    visitor AS user_pseudo_id, {category: 'mobile', language: 'en-us'} AS device,
    {transaction_id: if(event_name = 'purchase', 'T' || s, NULL)} AS ecommerce,
    [{item_id: id, item_list_name: if(event_name = 'view_item_list', 'Search', '(not set)'),
      price: 9.99} FOR id IN ids] AS items
FROM (
    SELECT s, visitor, time, 'view_search_results' AS event_name, query, [] AS ids FROM searches
    UNION ALL SELECT s, visitor, time, 'view_item_list', NULL, ids FROM searches
    UNION ALL SELECT s, visitor, time, replace(event, 'click', 'select_item'), NULL, [product_id]
    FROM responses
)
"""
_ARMS = """
SELECT visitor AS visitor_id, if(hash(visitor) % 2, 'new', 'control') AS arm, query_id, event FROM (
    SELECT visitor, query_id, 'search' AS event FROM searches
    UNION ALL SELECT visitor, query_id, event FROM responses
)
"""
FORMATS = {
    "arms": {"events.csv": _ARMS},
    "plain": {"events.csv": _PLAIN},
    "ubi": {"queries.jsonl": _UBI_QUERIES, "events.jsonl": _UBI_EVENTS},
    "ga4_json": {"events.jsonl": _GA4},
    "ga4_parquet": {"events.parquet": _GA4},
}


def generate(catalog: str, work_dir: Path, name: str, events: int) -> str:
    """Writes about so many events in one of FORMATS, unless they are there. Returns their glob."""
    folder = work_dir / f"{name}-{events}"
    if not folder.exists():
        # In a process of its own, so that its memory counts for no later measurement.
        run_module(__name__, catalog, folder.with_suffix(".partial"), name, events)
        folder.with_suffix(".partial").rename(folder)
    return str(folder / "*")


def with_ten_times_the_queries(logs: str) -> str:
    """Ten copies of a plain log, each with one more word in its queries. Returns their glob."""
    folder = Path(logs).parent.with_suffix(".tenfold")
    if not folder.exists():
        run_module(__name__, logs, folder.with_suffix(".partial"))
        folder.with_suffix(".partial").rename(folder)
    return str(folder / "*")


def _write_copies(logs: str, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    database, first = duckdb.connect(), folder / "first"
    database.execute("SET enable_progress_bar = false")
    database.execute(
        f"COPY (FROM read_csv('{logs}', all_varchar = true)) TO '{first}' (FORMAT parquet)"
    )
    for word in ("red", "big", "new", "old", "kit", "set", "pro", "mini", "blue", "cheap"):
        rows = f"SELECT * REPLACE (query || ' {word}' AS query) FROM read_parquet('{first}')"
        database.execute(f"COPY ({rows}) TO '{folder / word}.parquet'")
    first.unlink()


def _write(catalog: str, folder: Path, name: str, events: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    searches, database = round(events / _EVENTS_PER_SEARCH / _FILES), duckdb.connect()
    database.execute("SET enable_progress_bar = false")
    database.execute("SET VARIABLE catalog = ?", [catalog])
    database.execute("SET VARIABLE first = 0; SET VARIABLE last = 0;" + _TABLES)
    for part in range(_FILES):
        database.execute(f"SET VARIABLE first = {part * searches}")
        database.execute(f"SET VARIABLE last = {(part + 1) * searches}")
        for file, query in FORMATS[name].items():
            database.execute(f"COPY ({query}) TO '{folder / f'{part}-{file}'}'")


if __name__ == "__main__":
    match sys.argv[1:]:
        case [logs, folder]:
            _write_copies(logs, Path(folder))
        case [catalog, folder, name, events]:
            _write(catalog, Path(folder), name, int(events))
