"""From counted events to pairs with one class each, sampled to the classes' ratio."""

import dataclasses

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.config import DataSettings
from amzn_match.preprocessing.grouping import starts_a_run
from amzn_match.schema import Event, Label, Period


@dataclasses.dataclass(frozen=True)
class Sample:
    records: pa.Table
    """query, product, label, weight and early_weight, shuffled."""
    rows_without_positive: int
    rows_over_ratio: int


def pair_up(counts: pa.Table, positive: Event) -> pa.Table:
    """One row for each (query, product), sorted, with its events summed by strength.

    `positive` sums that event and any stronger, `other` the rest, and `clicked` the rest without
    impressions. Each has an `early_` twin without the validation period.
    """
    event, count = counts["event"].to_numpy(), counts["count"].to_numpy()
    sums = {
        "positive": count * (event >= positive),
        "other": count * (event < positive),
        "clicked": count * ((event < positive) & (event > Event.IMPRESSION)),
    }
    early = counts["period"].to_numpy() == Period.EARLY
    sums |= {f"early_{name}": values * early for name, values in sums.items()}
    sums["rows"] = counts["rows"].to_numpy()
    queries = counts["query"].combine_chunks().dictionary_encode()
    in_order = pc.sort_indices(queries.dictionary)
    rank = np.argsort(in_order)[queries.indices.to_numpy()]
    keys = rank << 32 | counts["product"].to_numpy()
    order = np.argsort(keys)
    starts = np.flatnonzero(starts_a_run(keys[order]))
    firsts = order[starts]
    pairs = {
        "query": queries.dictionary.take(in_order).take(rank[firsts]),
        "product": counts["product"].take(firsts),
    }
    return pa.table(pairs | {n: np.add.reduceat(each[order], starts) for n, each in sums.items()})


def sample_classes(
    pairs: pa.Table, product_count: int, settings: DataSettings, rng: np.random.Generator
) -> Sample:
    """Keeps each query's purchased pairs, and adds impressed and random ones in proportion.

    A query with too few of a class gets all that there are. No pair is repeated to fill up.
    """
    encoded = pairs["query"].combine_chunks().dictionary_encode()
    query, queries = encoded.indices.to_numpy().astype(np.int64), encoded.dictionary
    product, rows = pairs["product"].to_numpy(), pairs["rows"].to_numpy()
    purchased = pairs["positive"].to_numpy() > 0
    quota = np.bincount(query[purchased], minlength=len(queries))

    candidates = rng.permutation(np.flatnonzero(~purchased))
    candidates = candidates[np.argsort(query[candidates], kind="stable")]
    wanted = (quota * settings.impressed_ratio)[query[candidates]]
    kept = purchased.copy()
    kept[candidates[_rank_in_group(query[candidates]) < wanted]] = True

    random_query, random_product = _draw_unseen(
        query, product, quota * settings.random_ratio, product_count, rng
    )
    is_early = np.bincount(query, pairs["early_positive"].to_numpy(), len(queries)) > 0

    def weights(prefix: str) -> np.ndarray:
        chosen = pc.if_else(purchased, pairs[f"{prefix}positive"], pairs[f"{prefix}other"])
        return chosen.to_numpy()[kept]

    columns = {
        "query": (query[kept], random_query),
        "product": (product[kept], random_product),
        "label": (
            np.where(purchased[kept], Label.PURCHASED, Label.IMPRESSED),
            np.full(len(random_query), Label.RANDOM),
        ),
        "weight": (weights(""), np.ones_like(random_query)),
        "early_weight": (weights("early_") * is_early[query[kept]], is_early[random_query]),
    }
    order = rng.permutation(int(kept.sum()) + len(random_query))
    records = {name: np.concatenate(parts)[order] for name, parts in columns.items()}
    records["query"] = pa.DictionaryArray.from_arrays(records["query"], queries)
    has_positive = quota[query] > 0
    return Sample(
        pa.table(records), int(rows[~has_positive].sum()), int(rows[has_positive & ~kept].sum())
    )


def _draw_unseen(
    query: np.ndarray,
    product: np.ndarray,
    wanted: np.ndarray,
    product_count: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Draws distinct products for each query, from those that it is not paired with."""
    seen = np.bincount(query, minlength=len(wanted))
    wanted = np.minimum(wanted, product_count - seen)
    owner = np.repeat(np.arange(len(wanted)), wanted)
    draw, draws, unseen = _rank_in_group(owner), wanted[owner], (product_count - seen)[owner]
    # One draw from each of equal stretches cannot repeat. A random rotation makes it uniform.
    rank = rng.integers(draw * unseen // draws, (draw + 1) * unseen // draws)
    rank = (rank + rng.integers(1 << 62, size=len(wanted))[owner]) % unseen
    # The rank-th unseen product lies as many places further on as there are seen ones before it.
    unseen_before = query * product_count + product - _rank_in_group(query)
    passed = np.searchsorted(unseen_before, owner * product_count + rank, side="right")
    return owner, rank + passed - (np.cumsum(seen) - seen)[owner]


def _rank_in_group(sorted_groups: np.ndarray) -> np.ndarray:
    sizes = np.bincount(sorted_groups)
    return np.arange(len(sorted_groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
