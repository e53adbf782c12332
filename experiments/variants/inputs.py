"""Other inputs for the same trainer: sorted or fewer pairs, marked attributes, word vectors."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from amzn_match.config import InputSettings
from amzn_match.readers.batches import Columns
from amzn_match.readers.formats.files import Piece
from amzn_match.readers.formats.tables import read_batches
from amzn_match.storage import expand
from amzn_match.text.vocabulary import Kind, Vocabulary
from amzn_match.training.input.dataset import PairSource
from amzn_match.training.input.windows import Pairs
from experiments.variants.towers import ATTRIBUTE_MARK


class AlteredSource(PairSource):
    def __init__(self, *arguments: Any, query_share: float, sorted_by_query: bool) -> None:
        super().__init__(*arguments)
        self._query_share, self._sorted_by_query = query_share, sorted_by_query

    def draw(self, pairs: Pairs, count: int, rng: np.random.Generator) -> tuple[Pairs, np.ndarray]:
        kept = pairs.keys[pairs.query] % 1000 < 1000 * self._query_share
        pairs, order = super().draw(
            dataclasses.replace(pairs, weights=pairs.weights * kept), count, rng
        )
        if self._sorted_by_query:
            order = order[np.argsort(pairs.keys[pairs.query[order]], kind="stable")]
        return pairs, order


def mark_attributes(catalog: str, path: Path) -> None:
    """Writes the catalogue with a mark between attributes.

    Where there is only a title, its first word, which is mostly the brand, stands in for one.
    """
    columns = Columns(required=("product_id", "title"))
    table = pa.concat_tables(
        batch.table
        for file in expand([catalog])
        for batch in read_batches(Piece(file), columns, InputSettings())
    )
    mark, attributes = f" {ATTRIBUTE_MARK} ", table.drop_columns(list(columns.required)).columns
    if attributes:
        titles = pc.binary_join_element_wise(
            table["title"], *attributes, mark, null_handling="replace"
        )
    else:
        titles = pc.replace_substring(table["title"], " ", mark, max_replacements=1)
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"product_id": table["product_id"], "title": titles}), path)


def train_word2vec(normalized: pa.Array, dimension: int) -> dict[str, np.ndarray]:
    """Skip-gram vectors. Without its character n-grams, fastText is word2vec."""
    import fasttext

    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.writelines(f"{text}\n" for text in normalized.to_pylist())
        file.flush()
        model = fasttext.train_unsupervised(
            file.name, "skipgram", dim=dimension, minCount=1, maxn=0, t=1e-3, thread=1, verbose=0
        )
    return {word: model[word] for word in model.words}


def read_word_vectors(path: Path) -> dict[str, np.ndarray]:
    """Reads a text file of word2vec, whose first line has two counts, or of GloVe."""
    with open(path, encoding="utf-8") as file:
        lines = (line.rstrip().split(" ") for line in file)
        return {word: np.array(rest, np.float32) for word, *rest in lines if len(rest) > 1}


def first_table(vectors: dict[str, np.ndarray], vocabulary: Vocabulary) -> np.ndarray:
    """An embedding table of these word vectors. Words that they lack get small random rows."""
    known = np.stack(list(vectors.values()))
    shape = (vocabulary.rows, known.shape[1])
    table = np.random.default_rng(0).normal(0, known.std() / 10, shape).astype(np.float32)
    for row, word in enumerate(vocabulary.tokens[Kind.UNIGRAM]):
        if word in vectors:
            table[row] = vectors[word]
    return table
