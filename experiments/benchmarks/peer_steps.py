"""The paper's training step in PyTorch and in stock Keras, on batches that are already tokenised.

Usage: peer_steps NAME BATCHES.npz. Prints pairs a second.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

DIMENSION = 256
TORCH_VERSIONS = {
    "sparse_adam": "EmbeddingBag, SparseAdam",
    "fused_adam": "EmbeddingBag, dense fused Adam",
    "sparse_sgd": "EmbeddingBag, sparse SGD (no Adam state)",
    "unique_rows": "embedding_bag on the distinct rows, fused Adam on those",
}
_MARGINS, _SIGNS = (0.2, 0.55, 0.9), (1.0, 1.0, -1.0)
_SECONDS = 4

Step = Callable[..., Any]


def torch_step(version: str, table_rows: int) -> tuple[Step, Callable[..., Any]]:
    import torch
    from torch.nn import functional

    bag = torch.nn.EmbeddingBag(table_rows, DIMENSION, sparse=version.startswith("sparse"))
    torch.nn.init.xavier_uniform_(bag.weight)
    normalizers = torch.nn.ModuleList(torch.nn.BatchNorm1d(DIMENSION) for _ in range(2))
    head_optimizer = torch.optim.Adam(normalizers.parameters())
    margins, signs = torch.tensor(_MARGINS), torch.tensor(_SIGNS)

    def backward(pooled: Any, labels: Any, weights: Any) -> None:
        towers = (layer(half) for layer, half in zip(normalizers, pooled.chunk(2), strict=True))
        gaps = signs[labels] * (functional.cosine_similarity(*towers) - margins[labels])
        head_optimizer.zero_grad()
        ((gaps.relu().square() * weights).sum() / weights.sum()).backward()
        head_optimizer.step()

    if version == "unique_rows":
        from torch.optim.adam import adam

        state = [bag.weight.data, torch.zeros_like(bag.weight), torch.zeros_like(bag.weight)]
        count = torch.zeros(())

        def step(ids: Any, offsets: Any, labels: Any, weights: Any) -> None:
            rows, places = ids.unique(return_inverse=True)
            values, mean, square = (whole.index_select(0, rows) for whole in state)
            values.requires_grad_()
            backward(functional.embedding_bag(places, values, offsets), labels, weights)
            options = {"beta1": 0.9, "beta2": 0.999, "lr": 1e-3, "weight_decay": 0, "eps": 1e-8}
            tensors: Any = [values.data], [values.grad], [mean], [square], [], [count]
            adam(*tensors, fused=True, amsgrad=False, maximize=False, **options)
            for whole, part in zip(state, (values.data, mean, square), strict=True):
                whole.index_copy_(0, rows, part)
    else:
        optimizer = {
            "sparse_adam": lambda: torch.optim.SparseAdam([bag.weight]),
            "fused_adam": lambda: torch.optim.Adam([bag.weight], fused=True),
            "sparse_sgd": lambda: torch.optim.SGD([bag.weight]),
        }[version]()

        def step(ids: Any, offsets: Any, labels: Any, weights: Any) -> None:
            optimizer.zero_grad()
            backward(bag(ids, offsets), labels, weights)
            optimizer.step()

    return step, lambda *arrays: list(map(torch.from_numpy, arrays))


def keras_step(table_rows: int) -> tuple[Step, Callable[..., Any]]:
    import keras
    from keras import layers, ops

    inputs = [keras.Input((None,), dtype="int32") for _ in range(2)]
    embedding = layers.Embedding(table_rows + 1, DIMENSION, "glorot_uniform", mask_zero=True)
    towers = [
        layers.BatchNormalization()(layers.GlobalAveragePooling1D()(embedding(ids)))
        for ids in inputs
    ]
    model = keras.Model(inputs, layers.Dot(1, normalize=True)(towers))

    def hinge(labels: Any, scores: Any) -> Any:
        labels = ops.cast(ops.reshape(labels, [-1]), "int32")
        gaps = ops.take(_SIGNS, labels) * (scores[:, 0] - ops.take(_MARGINS, labels))
        return ops.square(ops.relu(gaps))

    def pad(ids: np.ndarray, offsets: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Any:
        bags = np.split(ids + 1, offsets[1:])
        halves = bags[: len(labels)], bags[len(labels) :]
        return [keras.utils.pad_sequences(half, padding="post") for half in halves], labels, weights

    model.compile("adam", hinge)
    return model.train_on_batch, pad


def main(name: str, path: str) -> None:
    stored = np.load(path)
    rows = int(stored["table_rows"])
    step, prepare = keras_step(rows) if name == "keras" else torch_step(name, rows)
    batches = [
        prepare(*(stored[f"{field}{n}"] for field in ("ids", "offsets", "labels", "weights")))
        for n in range(int(stored["count"]))
    ]
    for batch in batches[:2]:
        step(*batch)
    start, steps = time.perf_counter(), 0
    while steps < 3 or time.perf_counter() - start < _SECONDS:
        step(*batches[steps % len(batches)])
        steps += 1
    print(steps * len(stored["labels0"]) / (time.perf_counter() - start))


if __name__ == "__main__":
    main(*sys.argv[1:])
