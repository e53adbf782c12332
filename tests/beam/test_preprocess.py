import collections
import csv
import json

import pytest
import tensorflow as tf

from amzn_match.config import DataSettings, TokenSettings
from amzn_match.errors import UserError
from amzn_match.readers.trec import read_qrels, read_queries
from amzn_match.schema import Label
from amzn_match.stages.preprocess import preprocess

HEADER = ("query", "product_id", "event")
NO_HOLDOUT = DataSettings(holdout=0)


def read_records(folder):
    """With the protocol buffer's own parser, not the product's."""
    records = []
    for raw in tf.data.TFRecordDataset(sorted(map(str, folder.glob("train-*.tfrecord")))):
        features = tf.train.Example.FromString(raw.numpy()).features.feature
        values = {name: getattr(f, f.WhichOneof("kind")).value[0] for name, f in features.items()}
        records.append({k: v.decode() if isinstance(v, bytes) else v for k, v in values.items()})
    return records


def weights(folder, label, column="weight"):
    return {
        (r["query"], r["product_id"]): r[column]
        for r in read_records(folder)
        if r["label"] == label
    }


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
    queries = ["red item", "red", "red 7", "jane doe", "a b c d e f g"]
    tokens = TokenSettings(unigrams=3, length_percentile=80, min_length=1)
    _, folder = job(HEADER, *((query, "001", "purchase") for query in queries), tokens=tokens)
    lines = (folder / "vocabulary.tsv").read_text().splitlines()
    assert lines[:4] == ["unigram\titem", "unigram\tred", "unigram\t7", "trigram\t#it"]
    assert "trigram\tjan" not in lines
    facts = json.loads((folder / "manifest.json").read_text())["facts"]
    assert facts["max_words"] == {"query": 2, "product": 2}


def test_a_shops_log_matches_a_plain_count_however_it_is_split(small_shop, write_csv, tmp_path):
    log, catalog = small_shop
    header, *rows = csv.reader(log.read_text().splitlines())
    ids = {row[0] for row in csv.reader(catalog.read_text().splitlines())}
    expected = collections.Counter(
        (" ".join(query.lower().split()), product)
        for _, query, product, event in rows
        if event == "purchase" and query and product in ids
    )
    write_csv("part-1.csv", header, *rows[1::2])
    write_csv("part-2.csv", header, *rows[::2])
    audit = preprocess([log], catalog, tmp_path / "whole", NO_HOLDOUT)
    preprocess([tmp_path / "part-*.csv"], catalog, tmp_path / "parts", NO_HOLDOUT)
    assert weights(tmp_path / "whole", Label.PURCHASED) == expected
    assert read_records(tmp_path / "whole") == read_records(tmp_path / "parts")
    assert audit["log"]["used"] + sum(audit["log"]["dropped"].values()) == len(rows)
