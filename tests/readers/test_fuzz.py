"""Well-formed gzip, Parquet and XML files with arbitrary content are read, or refused by name."""

import csv
import datetime
import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from amzn_match import UserError
from amzn_match.readers.catalogs.reader import read_catalog
from amzn_match.readers.formats.files import Piece
from amzn_match.readers.logs.events import ProductIds, clean_events
from amzn_match.readers.logs.reader import LogReader
from amzn_match.retrieval.build.offers import build_offers, with_stated_times
from amzn_match.retrieval.offers.offers import Offers

CATALOG = ["price", "sale_price", "availability", "brand", "tags", "description", "item_group_id"]
CATALOG += ["image_link", "link", "size", "sku", "sales", "weight", "Price", "in_stock"]
LOG = ["timestamp", "count", "visitor_id", "query_id", "order_id"]
PRODUCTS = pa.table({"product_id": ["p0", "p1"], "variants": [["p2"], ["p3"]]})
TELLING = ["", " ", "1", "-1", "1e999", "12,50 €", "NULL", "nan", "click", "purchase", "in stock"]
TELLING += [
    "2024-01-05",
    "01/02/2024",
    "<b>a",
    "&#0;",
    "a,b",
    '"',
    "\n",
    "9" * 20,
    "http://a/b.png",
]
TEXTS = st.sampled_from(TELLING) | st.text(st.characters(codec="utf-8"), max_size=6)
MOMENTS = st.datetimes(datetime.datetime(1700, 1, 1), datetime.datetime(2200, 1, 1))
TYPES = {
    pa.string(): TEXTS,
    pa.large_string(): TEXTS,
    pa.string_view(): TEXTS,
    pa.dictionary(pa.int8(), pa.string()): TEXTS,
    pa.binary(): st.binary(max_size=4),
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float16(): st.floats(width=16),
    pa.float64(): st.floats(),
    pa.bool_(): st.booleans(),
    pa.null(): st.none(),
    pa.decimal128(9, 2): st.decimals(-1000, 1000, places=2),
    pa.date32(): st.dates(),
    pa.time64("us"): st.times(),
    pa.duration("s"): st.integers(0, 10**9),
    pa.timestamp("ns", "Asia/Tokyo"): MOMENTS,
    pa.list_(pa.string()): st.lists(st.none() | TEXTS, max_size=3),
    pa.list_(pa.timestamp("ns")): st.lists(st.integers(0, 2**62), max_size=2),
    pa.struct({"value": pa.float64()}): st.fixed_dictionaries({"value": st.floats()}),
    pa.map_(pa.string(), pa.string()): st.dictionaries(TEXTS, TEXTS, max_size=2),
}
NESTED = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=3,
)


def write_parquet(draw, path, sound, wild, count):
    kinds = {name: draw(st.sampled_from(list(TYPES))) for name in wild}
    columns = {
        name: pa.array([draw(st.none() | TYPES[kind]) for _ in range(count)], kind)
        for name, kind in kinds.items()
    }
    pq.write_table(pa.table(sound | columns), path, row_group_size=2)


def write_members(draw, path, text):
    """As two gzip members, which may part a character."""
    content = text.encode()
    cut = draw(st.integers(0, len(content)))
    path.write_bytes(gzip.compress(content[:cut]) + gzip.compress(content[cut:]))


def write_csv(draw, path, sound, wild, count):
    columns = sound | {name: [draw(TEXTS) for _ in range(count)] for name in wild}
    csv.writer(text := io.StringIO()).writerows([columns, *zip(*columns.values(), strict=True)])
    write_members(draw, path, text.getvalue())


def write_json(draw, path, sound, wild, count):
    rows = [
        {name: cells[row] for name, cells in sound.items()} | {name: draw(NESTED) for name in wild}
        for row in range(count)
    ]
    write_members(draw, path, "\n".join(map(json.dumps, rows)))


def write_xml(draw, path, sound, wild, count):
    def add(parent, name, depth):
        child = etree.SubElement(parent, draw(st.sampled_from(["", "{base.google.com}"])) + name)
        child.text = "".join(filter(str.isprintable, draw(TEXTS)))
        for inner in draw(st.lists(st.sampled_from(["price", "name", "item"]), max_size=depth)):
            add(child, inner, depth - 1)

    channel = etree.SubElement(etree.Element("rss"), "channel")
    for row in range(count):
        item = etree.SubElement(channel, "item")
        for name, cells in sound.items():
            etree.SubElement(item, name).text = cells[row]
        for name in draw(st.lists(st.sampled_from(wild), max_size=4)):
            add(item, name, depth=2)
    encoding = draw(st.sampled_from(["utf-8", "utf-16", "iso-8859-1"]))
    channel.getroottree().write(path, encoding=encoding, xml_declaration=True)


WRITERS = {"csv.gz": write_csv, "jsonl.gz": write_json, "parquet": write_parquet, "xml": write_xml}


def write(data, folder, suffix, required, optional):
    """Some columns are sound, so that reading gets past the first checks."""
    count, path = data.draw(st.integers(1, 4)), folder / f"fuzzed.{suffix}"
    names = st.sampled_from([*required, *optional])
    wild = data.draw(st.lists(names, min_size=1, max_size=4, unique=True))
    sound = {name: [text.format(n) for n in range(count)] for name, text in required.items()}
    WRITERS[suffix](data.draw, path, sound, wild, count)
    return str(path), count, set(required).isdisjoint(wild) and "item_group_id" not in wild


@pytest.mark.parametrize("suffix", WRITERS)
@given(data=st.data())
def test_catalogs(suffix, data, tmp_path_factory):
    required = {"product_id": "p{}", "title": "Sofa {}"}
    path, count, is_sound = write(data, tmp_path_factory.getbasetemp(), suffix, required, CATALOG)
    try:
        products = read_catalog([path]).products
    except UserError as error:
        assert path in str(error)
        return
    if is_sound:
        assert products["title"].to_pylist() == [f"Sofa {n}" for n in range(count)]
    offers = Offers(build_offers(with_stated_times(products, None, 0)))
    everything = offers.select(None, ())
    json.dumps(offers.fields_of(everything.offers), allow_nan=False)
    for field in offers.public.values():
        assert max(everything.count(field).values(), default=0) <= len(products)


@pytest.mark.parametrize("suffix", WRITERS)
@given(data=st.data())
def test_logs_account_for_every_row(suffix, data, tmp_path_factory):
    required = {"query": "sofa {}", "product_id": "p{}", "event": "click"}
    path, count, _ = write(data, tmp_path_factory.getbasetemp(), suffix, required, LOG)
    reader, file, ids = LogReader(), Piece(path), ProductIds(PRODUCTS)
    try:
        schema = reader.schema(file)
        batches = reader.read(file, schema)
        cleaned = [clean_events(each, ids, reader.actions("plain"), schema) for each in batches]
    except UserError as error:
        assert path in str(error)
        return
    used = sum(len(events) for events, _ in cleaned)
    dropped = sum(sum(audit.dropped.values()) for _, audit in cleaned)
    assert used + dropped == count or suffix == "xml"  # An item may hold items.
