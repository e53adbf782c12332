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
from amzn_match.beam.scratch import Scratch, ShuffleBlock
from amzn_match.beam.visitor_sets import ANONYMOUS, known_visitors, union_by
from amzn_match.config import TokenSettings
from amzn_match.model.text import as_tensor, split_words
from amzn_match.model.tokens import disguise, make_tokens
from amzn_match.readers.cells import matching
from amzn_match.schema import Tower
from amzn_match.text.columns import normalize_column
from amzn_match.text.rules import RULES
from amzn_match.text.vocabulary import Kind, Vocabulary, size_limits, unpack_trigram

_TEXTS_PER_CHUNK = 1 << 15
_SHARDS_PER_KIND = 4
_KINDS = list(Kind)
_LENGTHS_KEY = len(_KINDS) * _SHARDS_PER_KIND
_MIN_VISITORS, _MIN_ANONYMOUS_QUERIES = 3, 2


def build_vocabulary(
    runner: Runner, products: pa.Table, queries: Sequence[ShuffleBlock], settings: TokenSettings
) -> Vocabulary:
    tasks = [(Tower.QUERY, block) for block in queries]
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

    def count_tokens(
        self, number: int, task: tuple[Tower, ShuffleBlock]
    ) -> Iterator[tuple[int, Any]]:
        tower, texts = task[0], self.scratch.read(task[1])
        for at in range(0, len(texts), _TEXTS_PER_CHUNK):
            chunk = texts[at : at + _TEXTS_PER_CHUNK]
            words = split_words(as_tensor(normalize_column(chunk["text"])))
            visitors = chunk["visitors"].to_numpy() if tower == Tower.QUERY else None
            yield _LENGTHS_KEY, (tower, np.bincount(words.row_lengths()))
            tables = list(_count(words, visitors, self.settings))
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
            counts = _without_personal_text(kind, sum_by(["token"], self.scratch.gather(values)))
            yield key, (kind, _top(counts, size_limits(self.settings)[kind]))


def _without_personal_text(kind: Kind, counts: pa.Table) -> pa.Table:
    """A token that no product has may be part of a name, an address or a phone number.

    It is spelt out only if several visitors typed it. Where the log names no visitor, nothing shows
    that, so a word of several queries gets its row under a hash. All else goes to the hash bins.
    """
    visitors, tokens = counts["visitors"].to_numpy(), counts["token"].combine_chunks()
    is_public = (counts["in_products"].to_numpy() > 0) | (known_visitors(visitors) >= _MIN_VISITORS)
    is_disguised = ~is_public & (visitors & ANONYMOUS > 0)
    is_disguised &= counts["in_queries"].to_numpy() >= _MIN_ANONYMOUS_QUERIES
    # Trying every trigram, or every number, would soon undo a hash.
    is_disguised &= (kind != Kind.TRIGRAM) & ~matching(tokens, r".*\p{Nd}.*")
    hashes = pa.array(disguise(as_tensor(tokens.filter(is_disguised))).numpy(), pa.string())
    counts = counts.set_column(0, "token", pc.replace_with_mask(tokens, is_disguised, hashes))
    return counts.filter(is_public | is_disguised)


def _count(
    words: tf.RaggedTensor, visitors: np.ndarray | None, settings: TokenSettings
) -> Iterator[tuple[Kind, pa.Table]]:
    """Counts the tokens of queries, which come with their sets of visitors, or of products."""
    tokens = make_tokens(words, settings, RULES)
    for kind, ragged in tokens.within_words.items():
        if visitors is not None:
            of_words = tf.gather(ragged, tokens.words).merge_dims(1, 2)
            yield kind, _query_tokens(kind, of_words, visitors)
        else:
            word_counts = np.bincount(tokens.words.values, minlength=int(tokens.distinct_words))
            weights = np.repeat(word_counts, ragged.row_lengths())
            yield kind, _product_tokens(kind, ragged.values, weights)
    for kind, ragged in tokens.across_words.items():
        if visitors is not None:
            yield kind, _query_tokens(kind, ragged, visitors)
        else:
            yield kind, _product_tokens(kind, ragged.values, None)


def _query_tokens(kind: Kind, tokens: tf.RaggedTensor, visitors: np.ndarray) -> pa.Table:
    """A query counts once, so that a word typed twice does not pass for a common one."""
    distinct, indices = tf.unique(tokens.values, tf.int64)
    width = max(len(distinct), 1)
    query, token = np.divmod(np.unique(tokens.value_rowids() * width + indices), width)
    counts, sets = np.bincount(token), union_by(token, visitors[query], len(distinct))
    return _token_table(kind, distinct, 0 * counts, counts, sets)


def _product_tokens(kind: Kind, tokens: tf.Tensor, weights: np.ndarray | None) -> pa.Table:
    distinct, indices = tf.unique(tokens)
    counts = np.bincount(indices, weights).astype(np.int64)
    return _token_table(kind, distinct, counts, 0 * counts, np.zeros(len(counts), np.uint64))


def _token_table(kind: Kind, tokens: tf.Tensor, *columns: np.ndarray) -> pa.Table:
    values = tokens.numpy().tolist()
    texts = pa.array(
        list(map(unpack_trigram, values)) if kind == Kind.TRIGRAM else values, pa.string()
    )
    return pa.table([texts, *columns], ["token", "in_products", "in_queries", "visitors"])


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
