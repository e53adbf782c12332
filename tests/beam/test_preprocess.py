import collections
import csv
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from amzn_match.beam import job as beam_job
from amzn_match.config import DataSettings, TokenSettings
from amzn_match.errors import UserError
from amzn_match.readers.formats.files import Piece
from amzn_match.readers.judgments.trec import read_qrels, read_queries
from amzn_match.readers.logs.reader import LogReader
from amzn_match.schema import Label
from amzn_match.stages.preprocess import preprocess
from tests.beam.records import read_records, weights

HEADER = ("query", "product_id", "event")
NO_HOLDOUT = DataSettings(holdout=0)


@pytest.fixture
def job(write_csv, tmp_path):
    products = [(f"{n:03}", f"item {n}") for n in range(40)]
    catalog = write_csv("catalog.csv", ("product_id", "title"), *products)

    def run_job(*rows, data=NO_HOLDOUT, **settings):
        log = write_csv("log.csv", *rows)
        return preprocess([log], catalog, tmp_path / "data", data, **settings), tmp_path / "data"

    return run_job


def test_counts_become_weights_at_one_to_six_to_seven(job):
    shown = [("tent", f"{n:03}", "impression", 2) for n in range(20)]
    bought = [("Tent ", "001", "purchase", 3), ("tent", "001", "purchase", 1)]
    audit, folder = job((*HEADER, "count"), *shown, *bought)
    assert audit["pairs"] == {"purchased": 1, "impressed": 6, "random": 7}
    assert weights(folder, Label.PURCHASED) == {("tent", "001"): 4}
    assert set(weights(folder, Label.IMPRESSED).values()) == {2}
    assert all(int(product) >= 20 for _, product in weights(folder, Label.RANDOM))
    assert all(r["product"] == f"item {int(r['product_id'])}" for r in read_records(folder))
    assert (audit["log"]["rows"], audit["log"]["used"]) == (22, 9)


def test_the_latest_events_reach_nothing_but_the_holdout(job):
    early = [("tent", "001", "purchase", f"2024-01-{day:02}") for day in range(1, 10)]
    late = [(query, "001", "purchase", "2024-02-01") for query in ("tent", "zebra", "zebra x")]
    data = DataSettings(holdout=0.25, validation=1 / 9)
    _, folder = job((*HEADER, "timestamp"), *late, *early, data=data)
    assert weights(folder, Label.PURCHASED) == {("tent", "001"): 9}
    assert weights(folder, Label.PURCHASED, "early_weight") == {("tent", "001"): 8}
    assert "zebra" not in (folder / "vocabulary.tsv").read_text()
    assert list(read_queries(str(folder / "queries.tsv")).values()) == ["tent", "zebra", "zebra x"]
    assert read_qrels(str(folder / "qrels.txt"))["q0"] == {"001": 1}


def test_without_times_whole_queries_are_held_out(job):
    rows = [(f"query {n}", product, "purchase") for n in range(400) for product in ("001", "002")]
    _, folder = job(HEADER, *rows, data=DataSettings(holdout=0.25))
    held_out = set(read_queries(str(folder / "queries.tsv")).values())
    trained = {r["query"] for r in read_records(folder)}
    assert 75 < len(held_out) < 125
    assert len(held_out | trained) == len(held_out) + len(trained) == 400


@pytest.mark.parametrize(
    ("events", "positive"), [(["click", "add_to_cart"], "add_to_cart"), (["click"], "click")]
)
def test_a_log_without_purchases_learns_from_its_strongest_event(job, caplog, events, positive):
    caplog.set_level("INFO", "amzn_match")
    _, folder = job(HEADER, *(("tent", f"00{n}", event) for n, event in enumerate(events)))
    assert list(weights(folder, Label.PURCHASED)) == [("tent", f"00{len(events) - 1}")]
    assert f"Learning from {positive}" in caplog.text


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([], "has no rows"),
        ([("tent", "001", "impression")], "Impressions alone"),
        ([("tent", "1", "purchase")], r"not in the catalogue \(.*log.csv, row 2: '1'\)"),
        ([("tent", "001", "buy")] * 2 + [("tent", "001", "click")], "2 of the log's 3 rows"),
    ],
)
def test_a_log_that_teaches_nothing_names_the_cause(job, tmp_path, rows, cause):
    with pytest.raises(UserError, match=cause):
        job(HEADER, *rows)
    assert not (tmp_path / "data").exists()


def test_vocabulary_is_by_frequency_and_omits_one_off_words(job):
    queries = ["red item", "red", "red 7", "jane doe jane", "a b c d e f g"]
    tokens = TokenSettings(unigrams=3, length_percentile=80, min_length=1)
    _, folder = job(
        (*HEADER, "visitor_id"), *((q, "001", "purchase", q) for q in queries), tokens=tokens
    )
    lines = (folder / "vocabulary.tsv").read_text().splitlines()
    assert lines[:4] == ["unigram\titem", "unigram\tred", "unigram\t7", "trigram\t#it"]
    assert "trigram\tjan" not in lines
    facts = json.loads((folder / "manifest.json").read_text())["facts"]
    assert facts["max_words"] == {"query": 3, "product": 2}


def test_a_shops_log_matches_a_plain_count_however_it_is_split(small_shop, write_csv, tmp_path):
    log, catalog = small_shop
    header, *rows = csv.reader(log.read_text().splitlines())
    ids = {row[0] for row in csv.reader(catalog.read_text().splitlines())}
    expected = collections.Counter(
        (re.sub(r"\W", "", query.lower()), product)
        for _, query, product, event in rows
        if event == "purchase" and query and product in ids
    )
    write_csv("part-1.csv", header, *rows[1::2])
    write_csv("part-2.csv", header, *rows[::2])
    audit = preprocess([log], catalog, tmp_path / "whole", NO_HOLDOUT)
    preprocess([tmp_path / "part-*.csv"], catalog, tmp_path / "parts", NO_HOLDOUT)
    found = collections.Counter()
    for (query, product), weight in weights(tmp_path / "whole", Label.PURCHASED).items():
        found[re.sub(r"\W", "", query), product] += weight
    assert found == expected
    assert read_records(tmp_path / "whole") == read_records(tmp_path / "parts")
    assert audit["log"]["used"] + sum(audit["log"]["dropped"].values()) == len(rows)


def test_purchases_that_do_not_join_stop_the_job_among_many_impressions(job):
    rows = [("tent", "001", "click")] * 100 + [("tent", "variant-1", "purchase")] * 20
    with pytest.raises(UserError, match="20 of the log's 20 purchase events"):
        job(HEADER, *rows)


@pytest.mark.parametrize("query", ["tent", 'a 24" "tent', "two\nlines,001,click"])
@pytest.mark.parametrize("name", ["log.csv", "log.jsonl", "log.parquet"])
def test_pieces_of_a_file_give_what_the_whole_gives(write_csv, tmp_path, monkeypatch, name, query):
    rows = [(f"{query} {n % 7}", "001" if n != 150 else "9", "purchase") for n in range(200)]
    catalog = write_csv("catalog.csv", ("product_id", "title"), ("001", "tent"), ("002", "peg"))
    records = [dict(zip(HEADER, row, strict=True)) for row in rows]
    write_csv("log.csv", ("Export",), HEADER, *rows)
    (tmp_path / "log.jsonl").write_text("\n\n" + "\n".join(map(json.dumps, records)))
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "log.parquet", row_group_size=9)

    whole = preprocess([tmp_path / name], catalog, tmp_path / "whole", NO_HOLDOUT)
    monkeypatch.setattr(beam_job, "PIECE_BYTES", 500)
    assert len(LogReader().split(Piece(str(tmp_path / name)), 500)) > 5
    assert preprocess([tmp_path / name], catalog, tmp_path / "pieces", NO_HOLDOUT) == whole
    assert read_records(tmp_path / "pieces") == read_records(tmp_path / "whole")
    (sample,) = whole["log"]["samples"]["product_id is not in the catalogue"]
    assert sample["row"] == (151 if name == "log.parquet" else 153)


def test_a_variant_counts_for_its_parent_and_is_never_its_negative(write_csv, tmp_path):
    feed = [("S", "Tee", "tee"), ("M", "Tee", "tee"), ("L", "Tee", "tee"), ("cap", "Cap", "")]
    catalog = write_csv("feed.csv", ("id", "title", "item_group_id"), *feed)
    events = [("S", "purchase"), ("tee", "purchase"), ("M", "impression")]
    log = write_csv("log.csv", HEADER, *(("shirt", *event) for event in events))
    preprocess([log], catalog, tmp_path / "data", NO_HOLDOUT)
    found = {r["product_id"]: (r["label"], r["weight"]) for r in read_records(tmp_path / "data")}
    assert found == {"tee": (Label.PURCHASED, 2), "cap": (Label.RANDOM, 1)}


def test_purchases_that_are_all_held_out_leave_the_clicks_to_learn_from(job):
    clicks = [("tent", "001", "click", f"2024-01-{day:02}") for day in range(1, 10)]
    rows = [*clicks, ("tent", "002", "purchase", "2024-02-01")]
    audit, folder = job((*HEADER, "timestamp"), *rows, data=DataSettings(holdout=0.1))
    assert audit["positive_event"] == "click"
    assert weights(folder, Label.PURCHASED) == {("tent", "001"): 9}
