"""The last pipeline: counts tokens with the model's own tokenizer, and picks the vocabulary."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from amzn_match.beam.aggregation import sum_by
from amzn_match.beam.runner import Runner
from amzn_match.beam.scratch import Scratch, Share
from amzn_match.config import TokenSettings
from amzn_match.features.text import as_tensor, normalize, split_words
from amzn_match.features.tokens import Kind, make_tokens, unpack_trigram
from amzn_match.features.vocabulary import Vocabulary, size_limits
from amzn_match.schema import Tower

_TEXTS_PER_CHUNK = 1 << 15
_SHARDS_PER_KIND = 4
_KINDS = list(Kind)
_LENGTHS_KEY = len(_KINDS) * _SHARDS_PER_KIND
# A token of just one query may be somebody's name or address. It goes to a hash bin, so that no
# export can spell it out.
_ONE_OFF = (pc.field("in_products") == 0) & (pc.field("in_queries") < 2)


def build_vocabulary(
    runner: Runner, products: pa.Table, queries: Sequence[Share], settings: TokenSettings
) -> Vocabulary:
    tasks = [(Tower.QUERY, share) for share in queries]
    for at in range(0, len(products), _TEXTS_PER_CHUNK):
        texts = products.select(["text"])[at : at + _TEXTS_PER_CHUNK]
        tasks.append((Tower.PRODUCT, runner.scratch.write(f"texts-{at}", texts)))
    job = _TokenCounts(runner.scratch, settings)
    *frequent, lengths = runner.run("tokens", tasks, job.count_tokens, job.keep_frequent)
    return _assemble(settings, frequent, lengths)


@dataclasses.dataclass(frozen=True)
class _TokenCounts:
    scratch: Scratch
    settings: TokenSettings

    def count_tokens(self, number: int, task: tuple[Tower, Share]) -> Iterator[tuple[int, Any]]:
        tower, texts = task[0], self.scratch.read(task[1])["text"]
        for at in range(0, len(texts), _TEXTS_PER_CHUNK):
            words = split_words(normalize(as_tensor(texts[at : at + _TEXTS_PER_CHUNK])))
            yield _LENGTHS_KEY, (tower, np.bincount(words.row_lengths()))
            tables = list(_count(words, tower, self.settings))
            # Any function of the token alone can shard the sum, and its length is the cheapest.
            keys = [
                _KINDS.index(kind) * _SHARDS_PER_KIND
                + pc.binary_length(table["token"]).to_numpy() % _SHARDS_PER_KIND
                for kind, table in tables
            ]
            counts = pa.concat_tables(table for _, table in tables)
            yield from self.scratch.scatter(f"tokens-{number}-{at}", np.concatenate(keys), counts)

    def keep_frequent(self, key: int, values: Iterable[Any]) -> Iterator[tuple[int, Any]]:
        if key == _LENGTHS_KEY:
            yield key, list(values)
        else:
            kind = _KINDS[key // _SHARDS_PER_KIND]
            counts = sum_by(["token"], self.scratch.gather(values)).filter(~_ONE_OFF)
            yield key, (kind, _top(counts, size_limits(self.settings)[kind]))


def _count(
    words: tf.RaggedTensor, tower: Tower, settings: TokenSettings
) -> Iterator[tuple[Kind, pa.Table]]:
    tokens = make_tokens(words, settings)
    for kind, ragged in tokens.within_words.items():
        if tower == Tower.QUERY:
            of_words = tf.gather(ragged, tokens.words)
            yield kind, _token_table(kind, _once_each(of_words.merge_dims(1, 2)), None, tower)
        else:
            word_counts = np.bincount(tokens.words.values, minlength=int(tokens.distinct_words))
            weights = np.repeat(word_counts, ragged.row_lengths())
            yield kind, _token_table(kind, ragged.values, weights, tower)
    for kind, ragged in tokens.across_words.items():
        values = _once_each(ragged) if tower == Tower.QUERY else ragged.values
        yield kind, _token_table(kind, values, None, tower)


def _once_each(tokens: tf.RaggedTensor) -> tf.Tensor:
    """Each text's distinct tokens, so that a word typed twice does not pass for a common one."""
    distinct, indices = tf.unique(tokens.values, tf.int64)
    width = tf.size(distinct, tf.int64)
    return tf.gather(distinct, tf.unique(tokens.value_rowids() * width + indices)[0] % width)


def _token_table(
    kind: Kind, tokens: tf.Tensor, weights: np.ndarray | None, tower: Tower
) -> pa.Table:
    distinct, indices = tf.unique(tokens)
    counts = np.bincount(indices, weights).astype(np.int64)
    values = distinct.numpy().tolist()
    texts = list(map(unpack_trigram, values)) if kind == Kind.TRIGRAM else values
    return pa.table(
        {
            "token": pa.array(texts, pa.string()),
            "in_products": counts * (tower == Tower.PRODUCT),
            "in_queries": counts * (tower == Tower.QUERY),
        }
    )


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
