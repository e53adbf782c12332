import csv
import datetime
import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from amzn_match.config import DataSettings, InputSettings
from amzn_match.errors import UserError
from amzn_match.readers.audit import MALFORMED_ROW, Audit
from amzn_match.readers.batches import Columns
from amzn_match.readers.formats import delimited, json_lines
from amzn_match.readers.formats.files import Piece
from amzn_match.readers.formats.tables import read_batches, split_file
from amzn_match.readers.logs.events import UNKNOWN_EVENT, UNKNOWN_PRODUCT, ProductIds, clean_events
from amzn_match.readers.logs.reader import LogReader
from amzn_match.schema import Event
from amzn_match.storage import expand

IDS = ["00123", "1E5", "NA", "1234567890123456789"]
CLEAN = (
    "query,product_id,event\nnull,00123,purchase\n"
    '"red, tent",1E5,click\ncafé,NA,add_to_cart\n007,1234567890123456789,impression\n'
)
ROWS = [
    {"query": "null", "product_id": "00123", "event": "purchase"},
    {"query": "red, tent", "product_id": "1E5", "event": "click"},
    {"query": "café", "product_id": "NA", "event": "add_to_cart"},
    {"query": "007", "product_id": "1234567890123456789", "event": "impression"},
]
EXPECTED = [
    ("null", 0, Event.PURCHASE),
    ("red, tent", 1, Event.CLICK),
    ("café", 2, Event.ADD_TO_CART),
    ("007", 3, Event.IMPRESSION),
]


@pytest.fixture
def read(tmp_path):
    def read_content(content, name="log.csv", columns=("query", "product", "event"), **settings):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        reader = LogReader(InputSettings.pick(settings), DataSettings.pick(settings))
        file = Piece(str(path))
        variants = pa.array([[]] * len(IDS), pa.list_(pa.string()))
        products = ProductIds(pa.table({"product_id": IDS, "variants": variants}))
        schema = reader.schema(file)
        batches = reader.read(file, schema)
        parts = [clean_events(b, products, reader.actions("plain"), schema) for b in batches]
        rows = [tuple(row[c] for c in columns) for table, _ in parts for row in table.to_pylist()]
        return rows, Audit.merged(audit for _, audit in parts)

    return read_content


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace("red;", "red,"),
        CLEAN.replace(",", "\t").replace("red\t", "red,"),
        "Search export\n\n" + CLEAN,
        CLEAN.replace("query,product_id,event", "Query, Product ID ,EVENT"),
        CLEAN.replace("purchase", " Purchase").replace("add_to_cart", "Add to cart"),
        CLEAN.replace("purchase\n", "purchase\n\n,,\n  \n"),
        CLEAN.replace("click\n", "click,,\n"),
        CLEAN.replace("event\n", "event,count\n"),
        CLEAN.replace("red, tent", "Red,\n  TENT "),
        CLEAN.replace("é", "e\u0301").rstrip(),
    ],
)
def test_files_as_people_save_them_read_alike(read, content):
    assert read(content)[0] == EXPECTED


def test_every_format_reads_alike(read, tmp_path):
    lines = "\n".join(map(json.dumps, ROWS)).replace(f'"{IDS[3]}"', IDS[3]).replace('"1E5"', "1E5")
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "log.parquet")
    assert read(lines, "log.jsonl")[0] == EXPECTED
    assert read(gzip.compress(lines.encode()), "log.JSONL.gz")[0] == EXPECTED
    assert read(gzip.compress(CLEAN.encode()), "log.csv.gz")[0] == EXPECTED
    assert read(None, "log.parquet")[0] == EXPECTED
    assert read(CLEAN.encode("utf-16"), encoding="utf-16")[0] == EXPECTED


@pytest.mark.parametrize("block_bytes", [64, 1 << 20])
def test_the_audit_places_each_dropped_row(read, monkeypatch, block_bytes):
    monkeypatch.setattr(delimited, "MAX_ROW_BYTES", block_bytes)
    rows, audit = read(CLEAN + "a,b,c,d\n\n,NA,click\ntent,9,click\nx,y,z,w\ntent,NA,buy\n")
    assert (audit.rows, audit.used, len(rows)) == (10, 4, 4)
    places = {reason: [s[1:] for s in samples] for reason, samples in audit.samples.items()}
    assert places == {
        MALFORMED_ROW: [(6, ""), (10, "")],
        "empty row": [(7, "")],
        "no query": [(8, "")],
        UNKNOWN_PRODUCT: [(9, "9")],
        UNKNOWN_EVENT: [(11, "buy")],
    }


def test_counts(read):
    cells = ["３", "", "2.0", '"1,200"', "1.2E+03", "0", "-1", "many", "2.5"]
    content = "query,product_id,event,count\n" + "".join(f"a,NA,click,{c}\n" for c in cells)
    rows, audit = read(content, columns=["count"])
    assert rows == [(3,), (1,), (2,), (1200,), (1200,)]
    assert audit.dropped.total() == 4


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-25 12:00:00",
        "2024-03-25T12:00:00.000Z",
        "2024-03-25T17:30:00+05:30",
        "2024-03-25 12:00:00 UTC",
        "2024/03/25 12:00",
        "25.03.2024 12:00",
        "25/03/2024 12:00",
        "3/25/2024 12:00 PM",
        "25 March 2024 12:00",
        "1711368000",
        "1711368000000",
        "1711368000000000",
        "45376.5",
    ],
)
def test_spellings_of_a_time(read, cell):
    noon = datetime.datetime(2024, 3, 25, 12, tzinfo=datetime.UTC).timestamp() * 1e6
    content = f"query,product_id,event,timestamp\na,NA,click,{cell}\nb,NA,click,soon\n"
    rows, audit = read(content, columns=["time"])
    assert rows == [(noon,)]
    assert audit.dropped == {"timestamp is not a time from 1990 to 2100": 1}


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "log.csv", "is empty"),
        ("term,product_id,event\n", "log.csv", "no query column .*term"),
        ("query,Query,product_id,event\n", "log.csv", "two query columns"),
        (CLEAN.encode("cp1252"), "log.csv", "--encoding"),
        (CLEAN.encode("utf-16"), "log.csv", "--encoding"),
        (gzip.compress(CLEAN.encode())[:-20], "log.csv.gz", "cannot be read"),
        (CLEAN, "log.parquet", "cannot be read"),
        ("Search export\n\nTerm;SKU;Type\n", "log.csv", "found: 'Term, SKU, Type'"),
        (json.dumps(ROWS), "log.json", "row 1: not JSON Lines"),
        ("[" * 100_000, "log.jsonl", "row 1: not JSON Lines"),
        (CLEAN + '"tv,NA,click\na,NA,click\nb,NA,click\n', "log.csv", "row 6: a quote"),
        (CLEAN + '"tv,NA,click\na,NA,click\nb",NA,click\n', "log.csv", "row 6: a quote"),
        ("query,product_id,event,count\na,NA,click,1.200\n", "log.csv", "row 2: the point"),
        ("query,product_id,event,timestamp\na,NA,click,01/02/2024\n", "log.csv", "--date_order"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_get_a_remedy(read, content, name, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(content, name)


def test_json_lines_are_read_past_a_batch_of_blank_or_broken_lines(read, monkeypatch):
    monkeypatch.setattr(json_lines, "MAX_ROW_BYTES", 100)
    lines = [
        *map(json.dumps, ROWS[:2]),
        "",
        " " * 90,
        "{" * 90,
        "{" * 90,
        *map(json.dumps, ROWS[2:]),
    ]
    rows, audit = read("\n".join(lines), "log.jsonl")
    assert (rows, audit.dropped) == (EXPECTED, {MALFORMED_ROW: 2})


def test_quotes_can_be_plain_text(read):
    content = 'query\tproduct_id\tevent\n"tv\tNA\tclick\na\tNA\tclick\n'
    assert read(content, quoted_cells=False, columns=["query"])[0] == [('"tv',), ("a",)]


def test_a_file_named_twice_is_read_once(tmp_path):
    for name in ("a.csv", "b[1].csv"):
        (tmp_path / name).touch()
    assert len(expand([tmp_path / "*.csv", tmp_path / "b[1].csv"])) == 2
    with pytest.raises(UserError, match="No file matches"):
        expand([tmp_path / "*.tsv"])


CELL = st.text(st.characters(codec="utf-8", exclude_characters="\0\r\n\x1e"), max_size=8)


@given(
    st.lists(st.tuples(CELL, CELL), min_size=1, max_size=12), st.sampled_from(",;\t|"), st.data()
)
def test_whatever_a_csv_or_json_writer_wrote_is_read_back(tmp_path_factory, rows, separator, data):
    folder, names = tmp_path_factory.mktemp("cells"), ("query", "product_id")
    with open(folder / "a.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([names, *rows])
    records = (json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=False) for row in rows)
    (folder / "a.jsonl").write_text("\n".join(records), encoding="utf-8")
    for path in folder.iterdir():
        pieces = split_file(Piece(str(path)), InputSettings(), data.draw(st.integers(20, 200)))
        batches = [b for p in pieces for b in read_batches(p, Columns(names), InputSettings())]
        assert [tuple(row.values()) for b in batches for row in b.table.to_pylist()] == rows


@given(st.sampled_from(["a.csv", "a.jsonl", "a.csv.gz", "a.parquet", "a.xml"]), st.data())
def test_a_mangled_file_is_read_or_explained(tmp_path_factory, name, data):
    content = bytearray((CLEAN if "csv" in name else "\n".join(map(json.dumps, ROWS))).encode())
    for place in data.draw(st.lists(st.integers(0, len(content) - 1), max_size=6)):
        content[place] = data.draw(st.sampled_from(b'",\n\0\xff{]:'))
    (path := tmp_path_factory.mktemp("mangled") / name).write_bytes(content)
    try:
        batches = list(LogReader().read(Piece(str(path)), LogReader().schema(Piece(str(path)))))
    except UserError as error:
        assert name in str(error)
    else:
        assert all(len(batch.table) == len(batch.rows) for batch in batches)


def test_a_json_key_that_first_appears_late_is_read(read):
    records = [ROWS[0]] * 1500 + [ROWS[0] | {"Count": 3}]
    assert read("\n".join(map(json.dumps, records)), "log.jsonl", ["count"])[0][-2:] == [(1,), (3,)]


def timed(*cells):
    return "query,product_id,event,timestamp\n" + "".join(f"a,NA,click,{c}\n" for c in cells)


def days(rows):
    return [f"{datetime.datetime.fromtimestamp(t / 1e6, datetime.UTC):%Y-%m-%d}" for (t,) in rows]


def test_one_date_order_holds_for_the_whole_file(read, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_ROW_BYTES", 100)
    cells = [*["01/02/2024"] * 20, *["13/02/2024"] * 25, *["04/03/2024"] * 20, "03/25/2024"]
    rows, audit = read(timed(*cells), columns=["time"])
    assert set(days(rows)) == {"2024-02-01", "2024-02-13", "2024-03-04"}
    assert audit.dropped.total() == 1


@pytest.mark.parametrize("usual", ["45376", "1711368000", "2024-03-25 12:00:00"])
@pytest.mark.parametrize("odd", ["0", "9999-12-31", "1899-12-30", "1970-01-01", "9" * 19])
def test_one_odd_time_leaves_the_others_alone(read, usual, odd):
    rows, audit = read(timed(odd, usual, usual), columns=["time"])
    assert (days(rows), audit.dropped.total()) == (["2024-03-25"] * 2, 1)


def test_times_that_count_from_the_logs_own_start(read):
    assert read(timed(0, 5), columns=["time"])[0] == [(0,), (5_000_000,)]
    assert read(timed(0, 45376), columns=["time"], time_unit="milliseconds")[0][1] == (45_376_000,)


def test_a_file_of_clicks_needs_the_flag_that_the_error_names(read):
    content = "query,product_id,rank\ntent,NA,1\nTotal,,1\n"
    with pytest.raises(UserError, match="--default_event=click"):
        read(content)
    rows, audit = read(content, default_event="click")
    assert (rows, audit.dropped) == ([("tent", 2, Event.CLICK)], {"a row of totals": 1})


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (json.dumps(ROWS[0]), "events-0001", "Rename it to end in .jsonl"),
        (gzip.compress(CLEAN.encode()), "log.csv", "Rename it to end in .gz"),
        ('{"took": 3, "hits": {"hits": []}}', "log.json", "one hit a line"),
        ("query,docid,Ann,Bo\ntent,NA,1,2\n", "log.csv", "Quepid's book export"),
        (CLEAN + 'tent,NA,"cli', "log.csv", "row 6: a quote"),
    ],
)
def test_files_that_are_not_what_they_seem_are_named(read, content, name, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(content, name)
