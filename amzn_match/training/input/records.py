"""The TFRecords as tf.data: in batches for your own Keras code, or in windows for `train`."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.errors import DataLossError

from amzn_match.artifacts import PathLike
from amzn_match.errors import UserError
from amzn_match.model.records import FEATURES
from amzn_match.schema import RANDOM_RECORD_FILES, RECORD_FILES, Label, Tower
from amzn_match.training.input.data import TrainingData
from amzn_match.training.input.windows import Pairs, tokenize_pairs

_WINDOW_RECORDS = 1 << 19
_WINDOW_BYTES = 1 << 27
_FILES_AT_ONCE = 64
_SHUFFLED_RECORDS = 1 << 16


def read_pairs(
    data_dir: PathLike, batch_size: int = 1024, with_random: bool = True, seed: int = 0
) -> tf.data.Dataset:
    """One epoch of batches as `Model.fit` takes them: (inputs, labels, weights).

    The inputs are {"query": tokens, "product": tokens}, each [pairs, tokens] of table rows and
    PADDING. A label is a `Label`.
    """
    data = TrainingData(data_dir)
    tokenizer, groups = data.tokenizer, _file_groups(data, with_random)
    if not groups:
        raise UserError(f"{data_dir} was made without a log, so it has no pairs.")

    @tf.autograph.experimental.do_not_convert
    def as_batch(records: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor, tf.Tensor]:
        pairs = _parse(records, with_random)
        names = {tower.name.lower(): tower for tower in Tower}
        inputs = {name: tokenizer.padded(pairs[name], tower) for name, tower in names.items()}
        return inputs, pairs["label"], pairs["weight"]

    shares = [count / sum(count for _, count in groups) for _, count in groups]
    return (
        tf.data.Dataset.sample_from_datasets([_records(own) for own, _ in groups], shares, seed)
        .shuffle(_SHUFFLED_RECORDS, seed)
        .batch(batch_size)
        .map(as_batch, tf.data.AUTOTUNE)
        .prefetch(1)
    )


class RecordWindows:
    """The TFRecords in equal windows, each an even sample of the files that are open.

    If there are several windows, each of `workers` parses only its own share of the records.
    """

    def __init__(
        self, data: TrainingData, with_random: bool, worker: int = 0, workers: int = 1
    ) -> None:
        self._data, self._tokenizer, self._with_random = data, data.tokenizer, with_random
        self._groups = _file_groups(data, with_random)
        records = sum(count for _, count in self._groups)
        size = sum(path.stat().st_size for files, _ in self._groups for path in files)
        windows = max(records / _WINDOW_RECORDS, size / _WINDOW_BYTES)
        self._share = (workers, worker) if windows > 1 else (1, 0)
        self.count = math.ceil(windows / self._share[0])
        kept = sum(
            n for label, n in data.pair_counts.items() if with_random or label != Label.RANDOM
        )
        self.pairs_per_window = kept / self.count / self._share[0]
        self._only_window: tuple[Pairs, np.ndarray] | None = None

    def cycle(self, first: int) -> Iterator[tuple[Pairs, np.ndarray]]:
        """Each window's pairs and their early weights, epoch after epoch."""
        while True:
            if self._only_window:
                yield self._only_window
                continue
            for window in self._read(first % self.count):
                if self.count == 1:
                    self._only_window = window
                yield window
            first = 0

    def _read(self, first: int) -> Iterator[tuple[Pairs, np.ndarray]]:
        # A group that ends early, or has fewer records than there are windows, goes on empty.
        nothing = tf.data.Dataset.from_tensors(tf.constant([], tf.string)).repeat()
        parts = tuple(
            _records(files)
            .shard(*self._share)
            .batch(math.ceil(records / self.count / self._share[0]))
            .concatenate(nothing)
            for files, records in self._groups
        )
        windows = tf.data.Dataset.zip(parts).take(self.count).skip(first).map(self._tokenize)
        try:
            for tokenized, labels, weights, early_weights in windows.prefetch(1):
                pairs = Pairs.of(
                    tokenized, self._data.vocabulary.rows, labels.numpy(), weights.numpy()
                )
                yield pairs, early_weights.numpy()
        except DataLossError:
            raise UserError(
                f"A TFRecord file in {self._data.folder} is damaged. "
                "Delete the folder, and run `amzn-match preprocess` again."
            ) from None

    @tf.autograph.experimental.do_not_convert
    def _tokenize(self, *records: tf.Tensor) -> tuple[object, ...]:
        pairs = _parse(tf.concat(records, axis=0), self._with_random)
        tokenized = tokenize_pairs(
            self._tokenizer, pairs["query"], pairs["product"], self._tokenizer.normalize
        )
        return tokenized, pairs["label"], pairs["weight"], pairs["early_weight"]


def _file_groups(data: TrainingData, with_random: bool) -> list[tuple[list[Path], int]]:
    """The files of the log's pairs and those of random pairs, each with their number of records."""
    random_files = data.files(RANDOM_RECORD_FILES)
    others = [path for path in data.files(RECORD_FILES) if path not in random_files]
    randoms = data.pair_counts[Label.RANDOM] if random_files else 0
    groups = [(others, sum(data.pair_counts.values()) - randoms), (random_files, randoms)]
    return [(files, count) for files, count in groups[: 1 + with_random] if files]


def _records(files: Sequence[Path]) -> tf.data.Dataset:
    paths = tf.data.Dataset.from_tensor_slices(list(map(str, files)))
    return paths.interleave(tf.data.TFRecordDataset, _FILES_AT_ONCE, block_length=64)


def _parse(records: tf.Tensor, with_random: bool) -> dict[str, Any]:
    wanted = {name: spec for name, spec in FEATURES.items() if name != "product_id"}
    pairs = tf.io.parse_example(records, wanted)
    if with_random:
        return pairs
    kept = tf.where(pairs["label"] != Label.RANDOM.value)[:, 0]  # Format 2 mixes them in.
    return {name: tf.gather(values, kept) for name, values in pairs.items()}
