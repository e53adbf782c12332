"""The transforms in a user's own pipeline, where the runner does the shuffle."""

import collections
import datetime
import json

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from apache_beam.testing import test_pipeline
from apache_beam.testing.util import assert_that, equal_to

from amzn_match.beam import job, shuffle
from amzn_match.beam.attribution import AttributeEvents
from amzn_match.beam.batches import MergeFn, TableCoder, merge_all
from amzn_match.beam.pairs import CountEvents, WritePairs
from amzn_match.beam.reading import CleanEvents
from amzn_match.beam.scratch import Scratch, StagedCatalog
from amzn_match.beam.shuffle import GroupInRunner, Shuffle, with_partitions
from amzn_match.beam.tokens import CountTokens
from amzn_match.config import DataSettings
from amzn_match.errors import UserError
from amzn_match.readers.audit import Audit
from amzn_match.readers.catalogs.reader import read_catalog
from amzn_match.schema import Label
from amzn_match.stages.preprocess import preprocess
from tests.beam.records import contents, weights, without_paths
from tests.beam.stories import ga4

START = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)


def new_pipeline():
    return test_pipeline.TestPipeline(runner="FnApiRunner")  # The default downloads Prism.


def counters(pipeline):
    totals = collections.Counter()
    for counter in pipeline.result.metrics().query()["counters"]:
        totals[counter.key.metric.name] += counter.result
    return totals


@pytest.fixture
def catalog_file(write_csv):
    products = [("100", "Dome tent"), ("200", "Wool socks"), ("300", "Tent peg")]
    return write_csv("catalog.csv", ("product_id", "title"), *products)


def row(minute, visitor, event, product, query=None):
    """With the types that BigQuery's reader gives."""
    names = ("timestamp", "visitor_id", "event", "product_id", "query")
    values = (START + datetime.timedelta(minutes=minute), visitor, event, product, query)
    return dict(zip(names, values, strict=True))


ROWS = [
    *(row(0, visitor, "impression", p, "Tent") for visitor in (1, 2) for p in (100, 300)),
    *(row(5, visitor, "purchase", 100) for visitor in (1, 2, 3)),
    row(9, 1, "click", 999, "tent"),
]


@pytest.mark.parametrize("rows", [ROWS, [pa.Table.from_pylist(ROWS)]], ids=["dicts", "arrow"])
def test_the_transforms_make_records_of_a_users_rows(rows, catalog_file, tmp_path):
    catalog = StagedCatalog.stage(read_catalog([catalog_file]).products, Scratch(str(tmp_path)))
    with new_pipeline() as pipeline:
        events, _ = pipeline | beam.Create(rows) | CleanEvents(catalog)
        credited, audits = events | AttributeEvents(partitions=3)
        counts, _ = credited | CountEvents(partitions=2)
        queries, _ = counts | WritePairs(str(tmp_path), catalog, partitions=2)
        tokens, _ = queries | CountTokens(catalog, partitions=2)
        first = tokens | beam.Map(lambda table: table.select([0, 2, 3]).to_pylist()[0])
        assert_that(first, equal_to([{"token": "tent", "in_products": 2, "in_queries": 1}]))
        orphans = audits | merge_all(Audit.merged) | beam.Map(lambda a: a.tally["orphan PURCHASE"])
        assert_that(orphans, equal_to([1]), label="orphans")
    assert weights(tmp_path, Label.PURCHASED) == {("tent", "100"): 2}
    assert weights(tmp_path, Label.IMPRESSED) == {("tent", "300"): 2}
    assert counters(pipeline) == {
        "rows read": 8,
        "rows dropped: product_id is not in the catalogue": 1,
        "rows dropped: no search showed or led to the product": 1,
        "events counted": 6,
        **dict.fromkeys(["purchased pairs", "impressed pairs", "random pairs"], 1),
        "texts tokenised": 4,
    }


def test_a_source_of_ga4_rows_gives_what_their_file_gives(catalog_file, tmp_path):
    rows = [
        ga4(0, "view_search_results", search_term="tent"),
        ga4(1, "view_item_list", "100", "300", item_list_name="Search"),
        ga4(90, "purchase", "100"),
    ]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    data = DataSettings(holdout=0)
    for name, log in {"file": tmp_path / "log.jsonl", "source": beam.Create(rows)}.items():
        preprocess([log], catalog_file, tmp_path / name, data)
    assert weights(tmp_path / "source", Label.PURCHASED) == {("tent", "100"): 1}
    file, source = (without_paths(contents(tmp_path / name)) for name in ("file", "source"))
    assert source == file
    with pytest.raises(UserError, match="a batch from source 1 has no .*product_id"):
        preprocess([beam.Create([{"query": "tent"}])], catalog_file, tmp_path / "source", data)


class CountedGroup(GroupInRunner):
    def expand(self, inputs):
        def counted(element):
            beam.metrics.Metrics.counter("tests", "pieces").inc()
            return element

        (tables,) = inputs
        return super().expand((tables | beam.Map(counted),))


@pytest.mark.parametrize("partitions", [1, 4, 5, 60])
def test_a_shuffle_cuts_no_table_into_more_than_the_fan_out(partitions, monkeypatch):
    monkeypatch.setattr(shuffle, "MAX_FAN_OUT", 4)
    keys = np.random.default_rng(0).integers(1000, size=(60, 500))
    tables = [
        pa.table({"key": own, "text": pa.array(own).cast("string").dictionary_encode()})
        for own in keys
    ]
    expected = [
        (partition, sorted(map(str, keys[keys % partitions == partition])))
        for partition in range(partitions)
    ]
    with new_pipeline() as pipeline:
        ready = (
            pipeline
            | beam.Create(tables)
            | beam.Map(lambda table: with_partitions(table, table["key"].to_numpy(), partitions))
        )
        texts = (
            (ready,)
            | Shuffle(partitions, CountedGroup)
            | beam.MapTuple(
                lambda n, own: (n, sorted(t for o in own for t in o["text"].to_pylist()))
            )
        )
        assert_that(texts, equal_to(expected))
    rounds = {1: 1, 4: 1, 5: 2, 60: 3}[partitions]
    assert counters(pipeline)["pieces"] <= rounds * 4 * 64  # And not 60 x 60.


def test_partitions_follow_the_size_of_the_log(small_shop, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "_ROWS_PER_PARTITION", 1000)
    audit = preprocess([small_shop[0]], small_shop[1], tmp_path / "data")
    (count,) = {int(path.stem[-5:]) for path in (tmp_path / "data").glob("*[0-9].tfrecord")}
    assert 8 < audit["log"]["used"] / 1000 <= count


def test_tables_travel_as_arrow():
    coder = beam.coders.registry.get_coder(pa.Table)
    table = pa.table({"query": pa.array(["tent", "peg", "tent"]).dictionary_encode()})
    assert isinstance(coder, TableCoder)
    assert pa.ipc.open_stream(coder.encode(table)).read_all() == table
    assert coder.decode(coder.encode(table)) == table


def test_merging_loses_nothing_and_copies_little():
    copied = []

    def concatenate(lists):
        copied.append(sum(map(len, lists)))
        return [number for own in lists for number in own]

    merge = MergeFn(concatenate)
    halves = [merge.add_inputs([], ([n] for n in range(at, at + 2000))) for at in (0, 2000)]
    assert merge.extract_output(merge.merge_accumulators(halves)) == list(range(4000))
    assert sum(copied) <= 6 * 4000
