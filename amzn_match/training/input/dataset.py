"""Each step's pairs: drawn from the TFRecords, and made up from the catalogue.

They depend on the seed and the step alone, so a resumed run sees the same ones.
"""

import copy
import dataclasses
import functools
import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from amzn_match.config import TrainSettings
from amzn_match.model.text import as_tensor
from amzn_match.schema import Label
from amzn_match.training.input.data import TrainingData
from amzn_match.training.input.prefetch import prefetched
from amzn_match.training.input.pseudo_queries import PseudoQueries
from amzn_match.training.input.records import RecordWindows
from amzn_match.training.input.windows import Pairs, tokenize_pairs
from amzn_match.training.plan import Plan

_PSEUDO_WINDOW_PAIRS = 1 << 17
_TOKENIZED_BYTES = 1 << 22
_NO_TEXTS = pa.array([], pa.string())
_IMPRESSED_PER_PURCHASED = 0.4
_LOG_STREAM, _PSEUDO_STREAM, _PRODUCT_ORDER = range(3)


class PairSource:
    def __init__(self, data: TrainingData, plan: Plan, settings: TrainSettings, seed: int) -> None:
        self._data, self._plan, self._settings, self._seed = data, plan, settings, seed
        self._tokenizer, self._worker, self._workers = data.tokenizer, 0, 1

    def share(self, worker: int, workers: int) -> PairSource:
        """For data parallelism: a source of one worker's part of each batch, and no more."""
        if workers == 1:
            return self
        own, size = copy.copy(self), self._plan.batch_size // workers
        vars(own).pop("_windows", None)
        has_log = self._plan.pseudo_pairs < self._plan.batch_size
        pseudo_pairs = min(self._plan.pseudo_pairs // workers, size - has_log)
        own._plan = dataclasses.replace(self._plan, batch_size=size, pseudo_pairs=pseudo_pairs)
        own._seed, own._worker, own._workers = self._seed * workers + worker, worker, workers
        return own

    def steps(self, first_step: int, early: bool) -> Iterator[Pairs]:
        """Endless. With `early`, the validation period's events are left out."""
        streams = []
        if self._plan.pseudo_pairs < self._plan.batch_size:
            streams.append(self._from_log(first_step, early))
        if self._plan.pseudo_pairs:
            streams.append(self._from_catalog(first_step))
        everything = np.arange(self._plan.batch_size)
        for parts in zip(*streams, strict=True):
            yield parts[0] if len(parts) == 1 else Pairs.concat(parts).select(everything)

    def draw(self, pairs: Pairs, count: int, rng: np.random.Generator) -> tuple[Pairs, np.ndarray]:
        """The order in which a window's pairs are trained on, and the window with loss weights."""
        if self._settings.loss == "hinge":
            return pairs, np.resize(rng.permutation(np.flatnonzero(pairs.weights)), count)
        # Drawing by weight, not weighting the loss, keeps one popular pair from ruling its batch.
        # A query is drawn by the root of its weight, and its products in proportion to theirs.
        impressed = pairs.labels == Label.IMPRESSED
        of_query = np.bincount(pairs.query, pairs.weights * ~impressed)[pairs.query]
        draw_weights = np.where(
            impressed, np.sqrt(pairs.weights), pairs.weights / np.sqrt(of_query).clip(1e-9)
        )
        room = _IMPRESSED_PER_PURCHASED * draw_weights[~impressed].sum()
        room *= self._settings.impressed_weight > 0
        draw_weights[impressed] *= min(room / max(draw_weights[impressed].sum(), 1), 1)
        ends = np.cumsum(draw_weights)
        order = np.searchsorted(ends, (np.arange(count) + rng.random()) / count * ends[-1])
        weights = np.where(impressed, self._settings.impressed_weight, 1).astype(np.float32)
        return dataclasses.replace(pairs, weights=weights), rng.permutation(order)

    @functools.cached_property
    def _windows(self) -> RecordWindows:
        with_random = self._settings.loss == "hinge"
        return RecordWindows(self._data, with_random, self._worker, self._workers)

    def _from_log(self, first_step: int, early: bool) -> Iterator[Pairs]:
        size = self._plan.batch_size - self._plan.pseudo_pairs
        steps_per_window = max(int(self._windows.pairs_per_window / size), 1)
        first_window, skipped = divmod(first_step, steps_per_window)
        for number, (pairs, early_weights) in enumerate(
            self._windows.cycle(first_window), first_window
        ):
            if early:
                pairs = dataclasses.replace(pairs, weights=early_weights)
            rng = np.random.default_rng([self._seed, _LOG_STREAM, number])
            pairs, order = self.draw(pairs, steps_per_window * size, rng)
            yield from map(pairs.select, order.reshape(-1, size)[skipped:])
            skipped = 0

    @functools.cached_property
    def _pseudo_queries(self) -> PseudoQueries:
        return PseudoQueries(self._data.catalog, self._data.vocabulary, self._settings.typo_rate)

    def _from_catalog(self, first_step: int) -> Iterator[Pairs]:
        size, products = self._plan.pseudo_pairs, self._data.manifest.facts["products"]
        steps_per_window = max(min(_PSEUDO_WINDOW_PAIRS, 32 * products) // size, 1)
        first_window, skipped = divmod(first_step, steps_per_window)
        order = np.arange(steps_per_window * size)
        windows = (self._pseudo_window(n, len(order)) for n in itertools.count(first_window))
        steps = (
            pairs.select(own) for pairs in prefetched(windows) for own in order.reshape(-1, size)
        )
        return itertools.islice(steps, skipped, None)

    def _pseudo_window(self, number: int, count: int) -> Pairs:
        texts = self._data.catalog["words"]
        products = self._product_order(number * count, count, len(texts))
        rng = np.random.default_rng([self._seed, _PSEUDO_STREAM, number])
        queries = self._pseudo_queries.make(products, rng)
        if count >= len(texts):
            shown, places = self._whole_catalog, products
        else:
            distinct, places = np.unique(products, return_inverse=True)
            shown = self._tokenize_products(texts.take(distinct))
        pairs = Pairs.concat([self._tokenize(queries, _NO_TEXTS), shown]).with_equal_words_merged()
        return dataclasses.replace(pairs, product=pairs.product[places])

    @functools.cached_property
    def _whole_catalog(self) -> Pairs:
        return self._tokenize_products(self._data.catalog["words"])

    def _tokenize_products(self, texts: pa.ChunkedArray) -> Pairs:
        """In parts, as TensorFlow needs many times a text's size, and never gives that back."""
        size = max(len(texts) * _TOKENIZED_BYTES // texts.nbytes, 1)
        parts = (texts[at : at + size] for at in range(0, len(texts), size))
        return Pairs.concat([self._tokenize(_NO_TEXTS, part) for part in parts])

    def _tokenize(self, queries: pa.Array, products: pa.Array) -> Pairs:
        """Either may be empty. Concatenated, the queries and products pair up."""
        tokenized = tokenize_pairs(self._tokenizer, as_tensor(queries), as_tensor(products))
        labels, weights = np.full(len(queries), Label.PURCHASED), np.ones(len(queries))
        return Pairs.of(tokenized, self._data.vocabulary.rows, labels, weights)

    def _product_order(self, start: int, count: int, products: int) -> np.ndarray:
        """A stretch of endless passes over the catalogue, each in a new order."""
        passes = [
            np.random.default_rng([self._seed, _PRODUCT_ORDER, number]).permutation(products)
            for number in range(start // products, (start + count - 1) // products + 1)
        ]
        return np.concatenate(passes)[start % products :][:count]
