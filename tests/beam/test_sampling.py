import collections
from unittest import mock

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from amzn_match.config import DataSettings
from amzn_match.preprocessing import split
from amzn_match.preprocessing.sampling import pair_up, sample_classes
from amzn_match.preprocessing.split import TimeHistogram
from amzn_match.schema import Event, Label

PRODUCTS = 25
EVENTS = st.lists(
    st.tuples(st.sampled_from("abc"), st.integers(0, PRODUCTS - 1), st.sampled_from(list(Event))),
    min_size=1,
    max_size=60,
)


def sample(events, seed=0):
    query, product, event = zip(*events, strict=True)
    ones = [1] * len(events)
    counts = {"query": query, "product": product, "event": list(map(int, event))}
    table = pa.table(counts | {"period": [0] * len(events), "count": ones, "rows": ones})
    pairs, settings = pair_up(table, Event.PURCHASE), DataSettings(impressed_ratio=2)
    return sample_classes(pairs, PRODUCTS, settings, np.random.default_rng(seed))


@given(EVENTS)
def test_classes_weights_and_ratio(events):
    result = sample(events)
    records = result.records.to_pylist()
    assert len({(r["query"], r["product"]) for r in records}) == len(records)
    for query in "abc":
        seen = collections.Counter(p for q, p, _ in events if q == query)
        bought = collections.Counter(p for q, p, e in events if (q, e) == (query, Event.PURCHASE))
        random, impressed, purchased = (
            {r["product"]: r["weight"] for r in records if (r["query"], r["label"]) == (query, c)}
            for c in Label
        )
        assert purchased == bought
        assert len(impressed) == min(2 * len(bought), len(seen) - len(bought))
        assert all(seen[product] == weight for product, weight in impressed.items())
        assert len(random) == min(7 * len(bought), PRODUCTS - len(seen))
        assert set(random) <= set(range(PRODUCTS)) - set(seen)
    kept = {(r["query"], r["product"]) for r in records}
    dropped = sum((q, p) not in kept for q, p, _ in events)
    assert result.rows_without_positive + result.rows_over_ratio == dropped


def test_random_negatives_are_uniform_and_follow_the_seed():
    events = [(f"q{n}", 3, Event.PURCHASE) for n in range(3000)]
    records = sample(events).records
    drawn = np.delete(np.bincount(records["product"].to_numpy()), 3)
    assert np.allclose(drawn, 3000 * 7 / 24, rtol=0.12)
    assert records.equals(sample(events).records)
    assert not records.equals(sample(events, seed=1).records)


@given(st.lists(st.integers(0, 2**50), min_size=2, max_size=40), st.integers(0, 40))
def test_the_time_histogram_does_not_depend_on_batching(times, cut):
    times = np.array(times)
    with mock.patch.object(split, "_MAX_BUCKETS", 8):
        whole = TimeHistogram.of(times)
        merged = TimeHistogram.merged(map(TimeHistogram.of, (times[:cut], times[cut:])))
    assert len(whole.buckets) <= 8
    assert merged.shift == whole.shift
    assert merged.buckets.tolist() == whole.buckets.tolist()
    assert merged.counts.tolist() == whole.counts.tolist()
