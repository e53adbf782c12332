import collections
import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from amzn_match.config import DataSettings
from amzn_match.errors import UserError
from amzn_match.preprocessing.attribution import NO_SEARCH, REPEAT
from amzn_match.preprocessing.attribution.visitors import by_visitor
from amzn_match.readers.logs.events import BROWSE, SEARCH
from amzn_match.schema import Event, Label
from amzn_match.stages.preprocess import preprocess
from tests.beam.records import weights
from tests.beam.stories import DAY, MINUTE, ga4, plain, ubi, ubi_query

BOTH = {("tent", "100"): 1, ("socks", "200"): 1}
PLAIN_STORY = [
    plain(0, "search", "tent"),
    plain(10, "click", product="100"),
    plain(60, "search", "socks"),
    plain(70, "click", product="200"),
    *(plain(DAY + n, "purchase", product=p) for n in (0, 1) for p in ("100", "200")),
    plain(80, "click", product="300", visitor="another"),
]
GA4_STORY = [
    ga4(0, "view_search_results", search_term="tent"),
    ga4(5, "page_view"),
    ga4(10, "select_item", "100"),
    ga4(60, "view_search_results", search_term="socks"),
    ga4(70, "view_item", "200"),
    *(ga4(DAY + n, "purchase", "100", "200", order="T1") for n in (0, 1)),
    ga4(80, "select_item", "300", visitor="another"),
]
UBI_STORY = [
    ubi_query(0, "a", "tent"),
    ubi(10, "click_through", 100, query_id="a"),
    ubi_query(60, "b", "socks"),
    ubi(70, "click", "200", query_id="b"),
    *(ubi(DAY + n, "purchase", product) for n in (0, 1) for product in ("100", 200)),
    ubi(80, "click", "300", visitor="another"),
]


@pytest.mark.parametrize(
    ("records", "name"),
    [
        (PLAIN_STORY, "log.jsonl"),
        (GA4_STORY, "log.jsonl"),
        (json.loads(json.dumps(GA4_STORY), parse_int=str), "log.json"),
        (GA4_STORY, "log.parquet"),
        (UBI_STORY, "log.ndjson"),
        ([{"_id": "x", "_source": record} for record in UBI_STORY], "log.jsonl"),
    ],
    ids=["plain", "ga4", "ga4 with numbers as text", "ga4 parquet", "ubi", "ubi dump"],
)
def test_an_order_logged_twice_the_next_day_is_two_purchases(job, records, name):
    purchased, _, audit = job(records, name)
    assert purchased == BOTH
    assert (audit["dropped"][NO_SEARCH], audit["dropped"][REPEAT]) == (1, 2)
    assert (audit["catalog_join_rate"], audit["purchases_attributed"]) == (1, 1)
    assert audit["dates"] == ["2024-03-01 00:00:00 UTC", "2024-03-02 00:00:01 UTC"]


def test_the_audit_places_an_orphan(job, tmp_path):
    _, _, audit = job(PLAIN_STORY)
    (sample,) = audit["samples"][NO_SEARCH]
    assert "another" in (tmp_path / "log.jsonl").read_text().splitlines()[sample["row"] - 1]


def test_a_shops_own_names(job):
    names = {"query": "term", "product_id": "sku", "event": "type", "visitor_id": "cookie"}
    events = {"search": "Find", "click": "tap", "purchase": "order"}
    records = [
        {names.get(key, key): events.get(value, value) for key, value in record.items()}
        for record in [*PLAIN_STORY, plain(3, "page_view")]
    ]
    columns, event_names = ([f"{k}={v}" for k, v in each.items()] for each in (names, events))
    assert job(records, log_columns=columns, event_names=event_names)[0] == BOTH
    with pytest.raises(UserError, match="no purchase event. Check --event_names"):
        job(records, log_columns=columns, event_names=[*event_names[:2], "purchase=ordr"])
    with pytest.raises(UserError, match="--log_columns=query="):
        job(records)


@pytest.mark.parametrize("hits", ["query_response_hit_ids", "query_response_objects_ids"])
def test_a_hit_list_and_its_impression_events_count_once(job, hits):
    records = [
        ubi_query(0, "a", "tent", **{hits: ["100", 300]}),
        ubi(1, "impression", "300", visitor=None, query_id="a", session_id="other id"),
        ubi(30 * DAY, "purchase", "100", visitor=None, query_id="a"),
    ]
    assert job(records)[:2] == ({("tent", "100"): 1}, {("tent", "300"): 1})


def test_a_search_event_without_text_leaves_its_query_alone(job):
    events = [ubi(1, "on_search", None, query_id="a"), ubi(9, "purchase", "100", query_id="a")]
    assert job([ubi_query(0, "a", "tent"), *events])[0] == {("tent", "100"): 1}


def test_the_items_of_a_ga4_search_are_its_results(job):
    search = ga4(0, "view_search_results", "100", "300", search_term="tent")
    assert job([search, ga4(9, "purchase", "100")])[:2] == (
        {("tent", "100"): 1},
        {("tent", "300"): 1},
    )


def test_events_without_their_queries_name_the_cause(job):
    with pytest.raises(UserError, match="query_id matches no search"):
        job([ubi(n, "click", "100", query_id=str(n)) for n in range(5)])
    with pytest.raises(UserError, match="that follows a search"):
        job([ga4(0, "purchase", "100")])


def test_lists_outside_search_are_not_impressions(job):
    records = [
        ga4(0, "view_search_results", search_term=501),
        ga4(0, "view_item_list", "100", list_name="Search results"),
        ga4(20, "view_item_list", "200", "300", list_name="You may also like"),
        ga4(25, "view_item", "200"),
        ga4(40, "view_item_list", "300", page_location="https://shop.example/find?q=tent+peg"),
        ga4(90, "purchase", "100", "200", "300"),
    ]
    purchased, impressed, audit = job(records)
    assert (purchased, impressed) == ({("501", "100"): 1, ("tent peg", "300"): 1}, {})
    assert audit["purchases_attributed"] == pytest.approx(2 / 3)


def test_a_bot_counts_once_but_guests_do_not_merge(job):
    bot = [plain(n * DAY, "purchase", "tent", "100", order_id=str(n + 1)) for n in range(30)]
    guests = [plain(n, "purchase", "socks", "200", visitor="0") for n in range(3)]
    assert job([*bot, *guests])[0] == {("tent", "100"): 1, ("socks", "200"): 3}


def test_an_order_repeated_after_another_search_stays_with_the_first(job):
    records = [
        plain(0, "click", "tent", "100"),
        plain(10, "purchase", product="100", order_id="7"),
        plain(20, "click", "shelter", "100"),
        plain(30, "purchase", product="100", order_id="7"),
        plain(9 * DAY, "add_to_cart", product="100"),
    ]
    purchased, _, audit = job(records)
    assert (purchased, audit["orphans"]["add_to_cart"]) == ({("tent", "100"): 1}, 1)


def test_a_query_id_for_each_text_does_not_merge_its_searches(job):
    records = [plain(n, "purchase", "tent", "100", visitor="", query_id="1") for n in range(3)]
    assert job(records)[0] == {("tent", "100"): 3}


def attribute_one_by_one(events, window):
    """The documented rules, as a walk through each visitor's events."""
    credited, orphans = set(), 0
    for visitor in {event[0] for event in events}:
        own = sorted((t, kind, q, p) for v, t, kind, q, p in events if v == visitor)
        searches = [(t, q) for t, kind, q, _ in own if kind >= SEARCH]

        def current(time, searches=searches):
            recent = [search for search in searches if 0 <= time - search[0] <= 30 * MINUTE]
            return recent[-1] if recent and recent[-1][1] else None

        with_lists = {current(t) for t, kind, _, _ in own if kind == Event.IMPRESSION}
        touched = {}
        for time, kind, _, product in (event for event in own if event[1] < SEARCH):
            search = current(time)
            if kind == Event.IMPRESSION or (
                kind == Event.CLICK and search not in {*with_lists, None}
            ):
                touched[product] = search or touched.get(product)
            else:
                search = touched.get(product)
                search = search if search and time - search[0] <= window else None
            orphans += search is None
            credited |= {(visitor, search[1], product, kind)} if search else set()
    return collections.Counter(event[1:] for event in credited), orphans


STEPS = st.tuples(
    st.sampled_from([1, 2]),
    st.sampled_from([1, 1, 20 * MINUTE, 2 * 60 * MINUTE, DAY]),
    st.sampled_from([*map(int, Event), SEARCH, SEARCH, BROWSE]),
    st.sampled_from("ab"),
    st.integers(0, 1),
)


@given(st.lists(STEPS, min_size=4, max_size=25), st.randoms())
def test_attribution_equals_a_walk_through_the_events(steps, shuffler):
    events, time = [], 0
    for visitor, pause, kind, query, product in steps:
        time += pause
        events.append((visitor, time, kind, query if kind == SEARCH else "", product))
    shuffler.shuffle(events)
    visitor, time, kind, query, product = map(list, zip(*events, strict=True))
    times, size = [t * 1_000_000 for t in time], len(events)
    columns = {"visitor": np.uint64(visitor), "event": kind, "query": query, "product": product}
    columns |= {"time": times, "searched": times, "count": [1] * size, "order": [0] * size}
    table = pa.table(columns | {"row": range(size), "is_matched": [True] * size})
    credited, orphans = by_visitor(table, window_days=1)
    found = collections.Counter(
        (r["query"], r["product"], r["event"]) for r in credited.to_pylist()
    )
    assert (found, len(orphans)) == attribute_one_by_one(events, DAY)


def test_a_null_query_id_ties_nothing_together(job):
    nulls, records = ["NULL", "\\N", "undefined", "(not set)"], []
    for n, null in enumerate(nulls):
        records += [
            plain(0, "purchase", "tent", "100", visitor=f"a{n}", query_id=null),
            plain(5, "click", "socks", "200", visitor=f"b{n}", query_id=f"s{n}"),
            plain(9, "purchase", "NULL", "200", visitor=f"b{n}", query_id=null),
        ]
    assert job(records)[0] == dict.fromkeys(BOTH, len(nulls))


@pytest.mark.parametrize("columns", [{}, {"visitor_id": ""}])
def test_an_order_without_a_visitor_counts_once(job, columns):
    row = {"query": "tent", "product_id": "100", "event": "purchase", **columns}
    records = [row | {"order_id": order} for order in ["A"] * 12 + ["B"]]
    assert job(records)[0] == {("tent", "100"): 2}


def test_a_visitor_counts_once_under_any_spelling(job):
    spellings = ["tent 2", "tent 2", "Tent-2", "tent2!"]
    records = [plain(n, "purchase", query, "100") for n, query in enumerate(spellings)]
    assert job(records)[0] == {("tent 2", "100"): 1}


@pytest.mark.parametrize("query_id", ["", "s"])
def test_a_withheld_query_before_the_first_blank_one_costs_no_purchase(
    write_csv, tmp_path, query_id
):
    records = [
        plain(0, "search", "<Other>", query_id=query_id and "r"),
        plain(1, "search", "NULL", query_id=query_id and "q"),
        plain(5, "search", "tent", query_id=query_id),
        *(plain(9, event, product="100", query_id=query_id) for event in ("click", "purchase")),
        plain(20, "click", product="100", query_id=query_id),
    ]
    log = write_csv("log.csv", records[0], *map(dict.values, records))
    catalog = write_csv("catalog.csv", ("product_id", "title"), ("100", "Tent"), ("200", "Peg"))
    preprocess([log], catalog, tmp_path / "data", DataSettings(holdout=0))
    assert weights(tmp_path / "data", Label.PURCHASED) == {("tent", "100"): 1}
