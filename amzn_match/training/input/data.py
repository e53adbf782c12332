"""A data folder, as training reads it."""

import functools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
from tensorflow.errors import DataLossError

from amzn_match.artifacts import PathLike, read_manifest
from amzn_match.errors import UserError
from amzn_match.model.records import FEATURES, HISTORY_SCHEMA
from amzn_match.model.tokenizer import Tokenizer
from amzn_match.schema import CATALOG_FILE, HISTORY_FILES, RECORD_FILES, Label
from amzn_match.text.columns import normalize_column
from amzn_match.text.vocabulary import Vocabulary
from amzn_match.training.input.windows import Pairs, tokenize_pairs

_WINDOW_RECORDS = 1 << 19
_WINDOW_BYTES = 1 << 27
_FILES_AT_ONCE = 64


class TrainingData:
    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self.manifest = read_manifest(folder, "data", verify=True)
        self.vocabulary = Vocabulary.load(self.folder, self.manifest)
        self.pair_counts = {
            label: self.manifest.facts["pairs"][label.name.lower()] for label in Label
        }

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.vocabulary)

    @functools.cached_property
    def catalog(self) -> pa.Table:
        """product_id, title and text, and `words`: the text, normalised."""
        catalog = pq.ParquetFile(self.folder / CATALOG_FILE).read()
        return catalog.append_column(
            "words", normalize_column(catalog["text"], self.vocabulary.rules)
        )

    @functools.cached_property
    def history(self) -> pa.Table:
        """What each query led to, with and without the validation period."""
        tables = [pq.ParquetFile(path).read() for path in self.files(HISTORY_FILES)]
        return pa.concat_tables([HISTORY_SCHEMA.empty_table(), *tables])

    def files(self, pattern: str) -> list[Path]:
        """From the manifest, so that a stray file in the folder is never trained on."""
        return [self.folder / name for name in self.manifest.files if Path(name).match(pattern)]


class RecordWindows:
    """The TFRecords in equal windows, each an even sample of all the files."""

    def __init__(self, data: TrainingData, with_random: bool) -> None:
        self._data, self._tokenizer, self._with_random = data, data.tokenizer, with_random
        self._files = [str(path) for path in data.files(RECORD_FILES)]
        records = sum(data.pair_counts.values())
        size = sum(Path(path).stat().st_size for path in self._files)
        self.count = math.ceil(max(records / _WINDOW_RECORDS, size / _WINDOW_BYTES))
        self._records_per_window = math.ceil(records / self.count)
        kept = records if with_random else records - data.pair_counts[Label.RANDOM]
        self.pairs_per_window = kept / self.count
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
        windows = (
            tf.data.Dataset.from_tensor_slices(self._files)
            .interleave(tf.data.TFRecordDataset, _FILES_AT_ONCE, block_length=64)
            .batch(self._records_per_window)
            .skip(first)
            .map(self._tokenize)
            .prefetch(1)
        )
        try:
            for tokenized, labels, weights, early_weights in windows:
                rows = self._data.vocabulary.rows
                yield (
                    Pairs.of(tokenized, rows, labels.numpy(), weights.numpy()),
                    early_weights.numpy(),
                )
        except DataLossError:
            raise UserError(
                f"A TFRecord file in {self._data.folder} is damaged. "
                "Delete the folder, and run `amzn-match preprocess` again."
            ) from None

    def _tokenize(self, records: tf.Tensor) -> tuple[object, ...]:
        wanted = {name: spec for name, spec in FEATURES.items() if name != "product_id"}
        pairs = tf.io.parse_example(records, wanted)
        if not self._with_random:
            kept = tf.where(pairs["label"] != Label.RANDOM.value)[:, 0]
            pairs = {name: tf.gather(values, kept) for name, values in pairs.items()}
        tokenized = tokenize_pairs(
            self._tokenizer, pairs["query"], pairs["product"], self._tokenizer.normalize
        )
        return tokenized, pairs["label"], pairs["weight"], pairs["early_weight"]
