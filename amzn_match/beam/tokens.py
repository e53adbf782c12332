"""The transform that counts the tokens of queries and products, and picks the vocabulary."""

import functools
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa

from amzn_match.beam.batches import Outputs, PCollections, count, merge_all
from amzn_match.beam.scratch import StagedCatalog
from amzn_match.beam.shuffle import Group, GroupInRunner, Shuffle, with_partitions
from amzn_match.config import TokenSettings
from amzn_match.preprocessing.token_counts import (
    Lengths,
    count_tokens,
    most_frequent,
    usable_tokens,
)
from amzn_match.readers.cells import hash_quickly

_TEXTS_PER_CHUNK = 1 << 15
_BYTES_PER_CHUNK = 1 << 22


class CountTokens(beam.PTransform):
    """Takes the queries of `WritePairs`. Gives one table of tokens, and the texts' `Lengths`.

    `make_vocabulary` takes both.
    """

    def __init__(
        self,
        catalog: StagedCatalog,
        partitions: int,
        settings: TokenSettings = TokenSettings(),
        group: Group = GroupInRunner,
    ) -> None:
        super().__init__()
        self._catalog, self._partitions = catalog, partitions
        self._settings, self._group = settings, group

    def expand(self, queries: beam.PCollection) -> PCollections:
        catalog, settings = self._catalog, self._settings
        products = (
            queries.pipeline
            | beam.Create(range(0, catalog.size, _TEXTS_PER_CHUNK))
            | "ReadProducts" >> beam.Map(_product_texts, catalog)
        )
        counts, lengths = zip(
            queries | "CountQueries" >> _count_texts(settings, self._partitions),
            products | "CountProducts" >> _count_texts(settings, self._partitions),
            strict=True,
        )
        frequent = (
            counts
            | Shuffle(self._partitions, self._group)
            | "Sum" >> beam.MapTuple(lambda _, tables: usable_tokens(tables, settings))
            | "KeepFrequent" >> merge_all(functools.partial(most_frequent, settings=settings))
        )
        return frequent, lengths | beam.Flatten() | "SumLengths" >> merge_all(Lengths.merged)


def _product_texts(start: int, catalog: StagedCatalog) -> pa.Table:
    return catalog.load().table.select(["text"])[start : start + _TEXTS_PER_CHUNK]


def _count_texts(settings: TokenSettings, partitions: int) -> beam.PTransform:
    return Outputs(beam.FlatMap(_count, settings, partitions), pa.Table, Lengths)


def _count(texts: pa.Table, settings: TokenSettings, partitions: int) -> Iterator[Any]:
    fitting = _BYTES_PER_CHUNK * len(texts) // max(texts.nbytes, 1)
    size = min(max(fitting, 1), _TEXTS_PER_CHUNK)
    for at in range(0, len(texts), size):
        counts, lengths = count_tokens(texts[at : at + size], settings)
        yield lengths
        yield with_partitions(counts, hash_quickly(counts["token"]), partitions)
    count("texts tokenised", len(texts))
