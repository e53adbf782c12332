"""Trains a sentence-transformers peer, and ranks the catalogue. It needs nothing of amzn_match.

Usage: peer_models static|minilm FOLDER. The folder has pairs.json and texts.json, and gets
scores.npy. Prints the seconds of training and the libraries' versions.
"""

import json
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from datasets import Dataset
from sentence_transformers import (
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
)
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from tokenizers import Tokenizer

_MINILM = "sentence-transformers/all-MiniLM-L6-v2"
# Batch and rate, after the library's own recipes for each kind of model.
_SCHEDULES = {"static": (2048, 0.2), "minilm": (64, 5e-5)}


def main(name: str, folder: Path) -> None:
    pairs, texts = (json.loads((folder / f).read_bytes()) for f in ("pairs.json", "texts.json"))
    if name == "static":
        table = StaticEmbedding(Tokenizer.from_pretrained(_MINILM), embedding_dim=512)
        model = SentenceTransformer(modules=[table], device="cpu")
    else:
        model = SentenceTransformer(_MINILM, device="cpu")
    batch_size, rate = _SCHEDULES[name]
    with tempfile.TemporaryDirectory() as scratch:
        trainer = SentenceTransformerTrainer(
            model,
            SentenceTransformerTrainingArguments(
                scratch,
                num_train_epochs=1,
                per_device_train_batch_size=batch_size,
                learning_rate=rate,
                warmup_steps=0.1,
                use_cpu=True,
                bf16=name == "minilm" and torch.cpu._is_avx512_bf16_supported(),
                save_strategy="no",
                report_to=[],
                disable_tqdm=True,
            ),
            Dataset.from_dict(pairs),
            loss=MultipleNegativesRankingLoss(model),
        )
        start = time.perf_counter()
        trainer.train()
        seconds = time.perf_counter() - start
    queries, products = (
        model.encode(texts[side], batch_size=128, normalize_embeddings=True)
        for side in ("queries", "products")
    )
    np.save(folder / "scores.npy", queries @ products.T)
    versions = ", ".join(f"{each} {version(each)}" for each in ("torch", "sentence-transformers"))
    print(json.dumps({"seconds": seconds, "versions": versions}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
