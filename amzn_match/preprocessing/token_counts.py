"""Counts tokens with the model's own tokenizer, and picks the vocabulary."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from amzn_match.config import TokenSettings
from amzn_match.model.text import as_tensor, split_words
from amzn_match.model.tokens import disguise, make_tokens
from amzn_match.preprocessing.aggregation import sum_by
from amzn_match.preprocessing.grouping import starts_a_run
from amzn_match.preprocessing.visitor_sets import ANONYMOUS, known_visitors, union_by
from amzn_match.readers.cells import matching
from amzn_match.schema import Tower
from amzn_match.text.columns import normalize_column
from amzn_match.text.rules import RULES
from amzn_match.text.vocabulary import Kind, Vocabulary, size_limits, unpack_trigram

_KINDS = list(Kind)
_MIN_VISITORS, _MIN_ANONYMOUS_QUERIES = 3, 2


class Lengths(NamedTuple):
    """For each tower, how many texts have 0, 1, 2, ... words."""

    histograms: dict[Tower, np.ndarray]

    @classmethod
    def merged(cls, parts: Iterable[Lengths]) -> Lengths:
        totals = {tower: np.zeros(1, np.int64) for tower in Tower}
        for tower, counts in (item for part in parts for item in part.histograms.items()):
            totals[tower] = np.pad(totals[tower], (0, max(len(counts) - len(totals[tower]), 0)))
            totals[tower][: len(counts)] += counts
        return cls(totals)

    def cut(self, tower: Tower, settings: TokenSettings) -> int:
        covered = np.cumsum(self.histograms[tower])
        wanted = covered[-1] * min(settings.length_percentile, 100) / 100
        return max(int(np.searchsorted(covered, wanted)), settings.min_length)


def count_tokens(texts: pa.Table, settings: TokenSettings) -> tuple[pa.Table, Lengths]:
    """Of a `text` column: queries if it comes with sets of `visitors`, and else products."""
    tower = Tower.QUERY if "visitors" in texts.column_names else Tower.PRODUCT
    words = split_words(as_tensor(normalize_column(texts["text"])))
    visitors = texts["visitors"].to_numpy() if tower == Tower.QUERY else None
    counts = pa.concat_tables(_count(words, visitors, settings))
    return counts, Lengths({tower: np.bincount(words.row_lengths())})


def usable_tokens(counts: Iterable[pa.Table], settings: TokenSettings) -> pa.Table:
    """The most frequent that a vocabulary may list, given all of the counts of some tokens."""
    return most_frequent([_without_personal_text(sum_by(["token", "kind"], counts))], settings)


def most_frequent(counts: Iterable[pa.Table], settings: TokenSettings) -> pa.Table:
    """As many tokens of each kind as the settings allow, the most frequent first."""
    table = pa.concat_tables(counts)
    table = table.append_column("total", pc.add(table["in_products"], table["in_queries"]))
    table = table.sort_by([("total", "descending"), ("token", "ascending")]).drop_columns("total")
    limits = size_limits(settings).items()
    return pa.concat_tables(_of_kind(table, kind)[:limit] for kind, limit in limits)


def make_vocabulary(
    frequent: pa.Table | None, lengths: Lengths, settings: TokenSettings
) -> Vocabulary:
    # Two words may have been disguised as the same hash.
    tokens: dict[Kind, list[str]] = {
        kind: _of_kind(frequent, kind)["token"].unique().to_pylist() if frequent else []
        for kind in size_limits(settings)
    }
    return Vocabulary(tokens, {tower: lengths.cut(tower, settings) for tower in Tower}, settings)


def _of_kind(counts: pa.Table, kind: Kind) -> pa.Table:
    return counts.filter(pc.field("kind") == _KINDS.index(kind))


def _without_personal_text(counts: pa.Table) -> pa.Table:
    """A token that no product has may be part of a name, an address or a phone number.

    It is spelt out only if several visitors typed it. Where the log names no visitor, nothing shows
    that, so a word of several queries gets its row under a hash. All else goes to the hash bins.
    """
    visitors, tokens = counts["visitors"].to_numpy(), counts["token"].combine_chunks()
    is_public = (counts["in_products"].to_numpy() > 0) | (known_visitors(visitors) >= _MIN_VISITORS)
    is_disguised = ~is_public & (visitors & ANONYMOUS > 0)
    is_disguised &= counts["in_queries"].to_numpy() >= _MIN_ANONYMOUS_QUERIES
    # Trying every trigram, or every number, would soon undo a hash.
    is_disguised &= counts["kind"].to_numpy() != _KINDS.index(Kind.TRIGRAM)
    is_disguised &= ~matching(tokens, r".*\p{Nd}.*")
    hashes = pa.array(disguise(as_tensor(tokens.filter(is_disguised))).numpy(), pa.string())
    counts = counts.set_column(0, "token", pc.replace_with_mask(tokens, is_disguised, hashes))
    return counts.filter(is_public | is_disguised)


def _count(
    words: tf.RaggedTensor, visitors: np.ndarray | None, settings: TokenSettings
) -> Iterator[pa.Table]:
    """Counts the tokens of queries, which come with their sets of visitors, or of products."""
    tokens = make_tokens(words, settings, RULES)
    for kind, ragged in tokens.within_words.items():
        if visitors is not None:
            of_words = tf.gather(ragged, tokens.words).merge_dims(1, 2)
            yield _query_tokens(kind, of_words, visitors)
        else:
            word_counts = np.bincount(tokens.words.values, minlength=int(tokens.distinct_words))
            weights = np.repeat(word_counts, ragged.row_lengths())
            yield _product_tokens(kind, ragged.values, weights)
    for kind, ragged in tokens.across_words.items():
        if visitors is not None:
            yield _query_tokens(kind, ragged, visitors)
        else:
            yield _product_tokens(kind, ragged.values, None)


def _query_tokens(kind: Kind, tokens: tf.RaggedTensor, visitors: np.ndarray) -> pa.Table:
    """A query counts once, so that a word typed twice does not pass for a common one."""
    distinct, indices = tf.unique(tokens.values, tf.int64)
    width = max(len(distinct), 1)
    pairs = np.sort(tokens.value_rowids() * width + indices)
    query, token = np.divmod(pairs[starts_a_run(pairs)], width)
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
    kinds = np.full(len(texts), _KINDS.index(kind), np.int8)
    names = ["token", "kind", "in_products", "in_queries", "visitors"]
    return pa.table([texts, kinds, *columns], names)
