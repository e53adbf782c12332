"""Counts tokens and text lengths with the model's own tokenizer, and picks the vocabulary."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from amzn_match.beam.aggregation import SumTables, split_by, sum_by
from amzn_match.config import TokenSettings
from amzn_match.features.text import normalize, split_words
from amzn_match.features.tokens import Kind, make_tokens, unpack_trigram
from amzn_match.features.vocabulary import Vocabulary, size_limits
from amzn_match.schema import Tower

_TEXTS_PER_CHUNK = 1 << 15
_SHARDS_PER_KIND = 4
_ONE_OFF = (pc.field("in_products") == 0) & (pc.field("in_queries") < 2)


class BuildVocabulary(beam.PTransform):
    """From (tower, texts) elements to one Vocabulary."""

    def __init__(self, settings: TokenSettings) -> None:
        super().__init__()
        self._settings = settings

    def expand(self, texts: beam.PCollection) -> beam.PCollection:
        counted = (
            texts
            | beam.FlatMapTuple(_chunks)
            | beam.Reshuffle()
            | beam.FlatMap(_count, self._settings).with_outputs("lengths", main="tokens")
        )
        frequent = (
            counted.tokens
            | beam.CombinePerKey(SumTables(["token"]))
            | beam.Map(_most_frequent, self._settings)
        )
        return (
            texts.pipeline
            | beam.Create([self._settings])
            | beam.Map(_assemble, beam.pvalue.AsList(frequent), beam.pvalue.AsList(counted.lengths))
        )


def _chunks(tower: Tower, texts: pa.Array) -> Iterator[tuple[Tower, list[str]]]:
    for start in range(0, len(texts), _TEXTS_PER_CHUNK):
        yield tower, texts[start : start + _TEXTS_PER_CHUNK].to_pylist()


def _count(chunk: tuple[Tower, list[str]], settings: TokenSettings) -> Iterator[Any]:
    tower, texts = chunk
    words = split_words(normalize(tf.constant(texts)))
    yield beam.pvalue.TaggedOutput("lengths", (tower, np.bincount(words.row_lengths())))

    tokens = make_tokens(words, settings)
    word_counts = np.bincount(tokens.words.values, minlength=int(tokens.distinct_words))
    for groups, group_counts in (
        (tokens.within_words, word_counts),
        (tokens.across_words, np.ones(len(texts), np.int64)),
    ):
        for kind, ragged in groups.items():
            table = _token_table(kind, ragged, group_counts, tower)
            # Any function of the token alone can shard the sum, and its length is the cheapest.
            shards = pc.binary_length(table["token"]).to_numpy() % _SHARDS_PER_KIND
            yield from (((kind.value, key), part) for key, part in split_by(shards, table))


def _token_table(
    kind: Kind, tokens: tf.RaggedTensor, group_counts: np.ndarray, tower: Tower
) -> pa.Table:
    distinct, indices = tf.unique(tokens.values)
    counts = np.bincount(indices, np.repeat(group_counts, tokens.row_lengths())).astype(np.int64)
    values = distinct.numpy().tolist()
    texts = list(map(unpack_trigram, values)) if kind == Kind.TRIGRAM else values
    return pa.table(
        {
            "token": pa.array(texts, pa.string()),
            "in_products": counts * (tower == Tower.PRODUCT),
            "in_queries": counts * (tower == Tower.QUERY),
        }
    )


def _most_frequent(
    keyed: tuple[tuple[str, int], pa.Table], settings: TokenSettings
) -> tuple[Kind, pa.Table]:
    # A token of just one query may be somebody's name or address. It goes to a hash bin, so that
    # no export can spell it out.
    kind, counts = Kind(keyed[0][0]), keyed[1]
    return kind, _top(counts.filter(~_ONE_OFF), size_limits(settings)[kind])


def _top(counts: pa.Table, limit: int) -> pa.Table:
    totals = counts.append_column("total", pc.add(counts["in_products"], counts["in_queries"]))
    order = pc.sort_indices(totals, [("total", "descending"), ("token", "ascending")])
    return counts.take(order[:limit])


def _assemble(
    settings: TokenSettings,
    frequent: list[tuple[Kind, pa.Table]],
    lengths: list[tuple[Tower, np.ndarray]],
) -> Vocabulary:
    tokens: dict[Kind, list[str]] = {}
    for kind, limit in size_limits(settings).items():
        shards = [table for shard_kind, table in frequent if shard_kind == kind]
        tokens[kind] = _top(sum_by(["token"], shards), limit)["token"].to_pylist() if shards else []
    max_words = {
        tower: _cut((counts for owner, counts in lengths if owner == tower), settings)
        for tower in Tower
    }
    return Vocabulary(tokens, max_words, settings)


def _cut(histograms: Iterable[np.ndarray], settings: TokenSettings) -> int:
    histograms = list(histograms)
    texts_by_length = np.zeros(max(map(len, histograms), default=1))
    for histogram in histograms:
        texts_by_length[: len(histogram)] += histogram
    covered = np.cumsum(texts_by_length)
    percentile = np.searchsorted(covered, covered[-1] * min(settings.length_percentile, 100) / 100)
    return max(int(percentile), settings.min_length)
