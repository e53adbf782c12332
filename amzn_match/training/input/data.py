"""A data folder, as training reads it."""

import functools
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from amzn_match.artifacts import PathLike, read_manifest
from amzn_match.model.records import HISTORY_SCHEMA
from amzn_match.model.tokenizer import Tokenizer
from amzn_match.schema import CATALOG_FILE, HISTORY_FILES, Label
from amzn_match.text.columns import normalize_column
from amzn_match.text.vocabulary import Vocabulary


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

    def history(self) -> Iterator[pa.Table]:
        """What each query led to, with and without the validation period.

        It comes in parts, the first of which is empty. No query is in two.
        """
        yield HISTORY_SCHEMA.empty_table()
        for path in self.files(HISTORY_FILES):
            yield pq.ParquetFile(path).read()

    def files(self, pattern: str) -> list[Path]:
        """From the manifest, so that a stray file in the folder is never trained on."""
        return [self.folder / name for name in self.manifest.files if Path(name).match(pattern)]
