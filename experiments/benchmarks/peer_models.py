"""Trains a sentence-transformers peer on a data folder's purchased pairs, and ranks the catalogue.

Usage: peer_models static|minilm DATA_DIR QUERIES OUT.npy. Prints the seconds of training.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from datasets import Dataset
from sentence_transformers import (
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
)
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from tokenizers import Tokenizer

from amzn_match.readers.judgments.trec import read_queries
from amzn_match.schema import CATALOG_FILE, HISTORY_FILES

_MINILM = "sentence-transformers/all-MiniLM-L6-v2"
# Epochs, batch and rate, after the library's own recipes for each kind of model.
_SCHEDULES = {"static": (10, 2048, 0.2), "minilm": (1, 64, 5e-5)}


def main(name: str, data_dir: str, queries: str, output: str) -> None:
    texts = pq.read_table(Path(data_dir) / CATALOG_FILE)["text"]
    history = pa.concat_tables(map(pq.read_table, sorted(Path(data_dir).glob(HISTORY_FILES))))
    purchased = history.filter(pc.field("positive") > 0)
    pairs = {"query": purchased["query"], "product": texts.take(purchased["product"])}
    if name == "static":
        table = StaticEmbedding(Tokenizer.from_pretrained(_MINILM), embedding_dim=256)
        model = SentenceTransformer(modules=[table], device="cpu")
    else:
        model = SentenceTransformer(_MINILM, device="cpu")
    epochs, batch_size, rate = _SCHEDULES[name]
    with tempfile.TemporaryDirectory() as scratch:
        trainer = SentenceTransformerTrainer(
            model,
            SentenceTransformerTrainingArguments(
                scratch,
                num_train_epochs=epochs,
                per_device_train_batch_size=batch_size,
                learning_rate=rate,
                warmup_steps=0.1,
                save_strategy="no",
                report_to=[],
                disable_tqdm=True,
            ),
            Dataset.from_dict({key: column.to_pylist() for key, column in pairs.items()}),
            loss=MultipleNegativesRankingLoss(model),
        )
        start = time.perf_counter()
        trainer.train()
        seconds = time.perf_counter() - start
    query_vectors, product_vectors = (
        model.encode(side, batch_size=128, normalize_embeddings=True)
        for side in (list(read_queries(queries).values()), texts.to_pylist())
    )
    np.save(output, query_vectors @ product_vectors.T)
    print(seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
