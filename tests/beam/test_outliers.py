"""One odd row, or one bot, changes little."""

import collections

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from amzn_match.config import DataSettings
from amzn_match.preprocessing.outliers import BURST, burst_rows
from amzn_match.readers.judgments.trec import read_queries
from amzn_match.readers.logs.times import HOUR
from amzn_match.schema import Label
from amzn_match.stages.preprocess import preprocess
from tests.beam.records import read_records, weights
from tests.beam.stories import DAY, iso

HEADER = ("timestamp", "query", "product_id", "event", "count")
# Ten days, with a click every half hour.
USUAL = [(iso(n * 1800 + 7), f"tent {n % 5}", "1", "click", 1) for n in range(480)]


@pytest.fixture
def fit_data(write_csv, tmp_path):
    catalog = write_csv("c.csv", ("product_id", "title"), *((n, f"Tent {n}") for n in range(20)))

    def run_job(rows, **settings):
        log, folder = write_csv("log.csv", HEADER, *rows), tmp_path / "data"
        return preprocess([log], catalog, folder, DataSettings(**settings)), folder

    return run_job


@pytest.mark.parametrize("seconds", [1, 3000])
def test_a_burst_adds_one_and_the_heaviest_pairs_are_listed(fit_data, seconds):
    burst = [
        (iso(DAY + n % seconds), "tent 0" + "!" * (n % 400), "2", "click", 1) for n in range(5000)
    ]
    audit, folder = fit_data([*USUAL, *burst], holdout=0)
    assert weights(folder, Label.PURCHASED)["tent 0", "2"] == 1
    assert audit["log"]["dropped"] == {BURST: 4999}
    assert audit["heaviest_pairs"][0] == {"query": "tent 0", "product_id": "1", "weight": 96}


def test_steady_traffic_and_whole_days_are_no_bursts(fit_data):
    steady = [(iso(hour * 3600 + 1), "tent", "2", "click", 1) for hour in range(30)] * 50
    assert weights(fit_data(steady, holdout=0)[1], Label.PURCHASED) == {("tent", "2"): 1500}
    daily = [(f"2024-03-0{day}", "tent", str(day), "click", 1) for day in (1, 2, 3)] * 90
    assert set(weights(fit_data(daily, holdout=0)[1], Label.PURCHASED).values()) == {90}


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 5), st.sampled_from([1, 4, 21, 200]))))
def test_bursts_equal_the_rule_written_plainly(cells):
    rows = [(9, hour) for hour in range(20)] + [cell[:2] for cell in cells for _ in range(cell[2])]
    sizes = collections.Counter(rows)
    expected = {}
    for (group, hour), size in sizes.items():
        third = [*sorted((n for (g, _), n in sizes.items() if g == group), reverse=True), 1, 1][2]
        expected[group, hour] = third if size > max(20, 5 * third) else size
    groups, hours = np.array(rows).T
    dropped = burst_rows(groups, hours * HOUR + 1, np.ones(len(rows), bool))
    assert sizes - collections.Counter(rows[row] for row in dropped) == expected


@pytest.mark.parametrize(
    "odd",
    [
        [("9999-12-31", "tent 1", "1", "click", 1)],
        [("2099-12-31", "tent 1", "1", "click", 1)],
        [(iso(DAY), "tent 1", "1", "click", 999_999_999)],
        [(iso(DAY), "tent 1", "1", "click", 1_000_000_000)],
        [(iso(10 * DAY + n % 3600), f"bot {n}", "3", "click", 1) for n in range(3000)],
    ],
    ids=["never", "far future", "huge count", "a billion", "last hour"],
)
def test_the_split_stays_where_it_was(fit_data, odd):
    audit, folder = fit_data([*USUAL, *odd])
    assert "since 2024-03-10 0" in audit["holdout"]["split"]  # The last twelfth is 20 hours.
    assert max(weights(folder, Label.PURCHASED).values()) < 100


def test_a_few_times_do_not_make_a_log_timed(fit_data):
    rows = [("", f"tent {n}", "1", "click", 1) for n in range(300)]
    assert fit_data([*rows, *USUAL[:3]])[0]["holdout"]["split"] == "whole queries, by hash"


def test_spellings_of_a_query_are_held_out_together(fit_data):
    spellings = ["f{} 2011", "f{} 2011", "F{}: 2011", "f {} 2011!"]
    rows = [("", form.format(n), "1", "click", 1) for n in range(200) for form in spellings]
    _, folder = fit_data(rows, holdout=0.3)
    held_out = list(read_queries(str(folder / "queries.tsv")).values())
    trained = {record["query"] for record in read_records(folder)}
    assert sorted([*held_out, *trained]) == sorted(f"f{n} 2011" for n in range(200))
    assert set(weights(folder, Label.PURCHASED).values()) == {4}
