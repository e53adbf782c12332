"""Each recipe's training step in PyTorch and stock Keras, on batches that are already tokenised.

Usage: peer_steps NAME BATCHES.npz. Prints pairs a second.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

TORCH_VERSIONS = {
    "sparse": "PyTorch EmbeddingBag, sparse optimiser",
    "fused": "PyTorch EmbeddingBag, dense fused optimiser",
    "unique_rows": "PyTorch embedding_bag on the distinct rows, fused optimiser on those",
}
FIELDS = ("ids", "offsets", "labels", "weights", "query_keys", "product_keys")
_MARGINS, _SIGNS = (0.2, 0.55, 0.9), (1.0, 1.0, -1.0)
_SOFTMAX_SCALE = 17
_SECONDS = 4

Step = Callable[..., Any]


def torch_loss(is_paper: bool, width: int) -> Callable[..., None]:
    """A function that takes the pooled vectors and the targets, and backpropagates."""
    import torch
    from torch.nn import functional

    normalizers = torch.nn.ModuleList(torch.nn.BatchNorm1d(width) for _ in range(2))
    head_optimizer = torch.optim.Adam(normalizers.parameters())
    margins, signs = torch.tensor(_MARGINS), torch.tensor(_SIGNS)

    def hinge(pooled: Any, labels: Any, weights: Any, *_: Any) -> None:
        towers = (layer(half) for layer, half in zip(normalizers, pooled.chunk(2), strict=True))
        gaps = signs[labels] * (functional.cosine_similarity(*towers) - margins[labels])
        head_optimizer.zero_grad()
        ((gaps.relu().square() * weights).sum() / weights.sum()).backward()
        head_optimizer.step()

    def softmax(pooled: Any, _: Any, weights: Any, query_keys: Any, product_keys: Any) -> None:
        queries, products = functional.normalize(pooled).chunk(2)
        same_product = product_keys[:, None] == product_keys
        related = same_product | (query_keys[:, None] == query_keys)
        offsets = torch.where(related, -1e4, -same_product.sum(0).log()).fill_diagonal_(0)
        logits = torch.addmm(offsets, queries, products.T, alpha=_SOFTMAX_SCALE)
        terms = functional.cross_entropy(logits, torch.arange(len(logits)), reduction="none")
        ((terms * weights).sum() / weights.sum()).backward()

    return hinge if is_paper else softmax


def torch_step(version: str, is_paper: bool, rows: int, width: int) -> tuple[Step, Step]:
    """With Adam for the paper's recipe, and Adagrad for the default one."""
    import torch
    from torch.nn import functional
    from torch.optim.adagrad import adagrad
    from torch.optim.adam import adam

    bag = torch.nn.EmbeddingBag(rows, width, sparse=version == "sparse")
    if is_paper:
        torch.nn.init.xavier_uniform_(bag.weight)
    backward = torch_loss(is_paper, width)

    if version == "unique_rows":
        state = [bag.weight.data, *(torch.zeros_like(bag.weight) for _ in range(1 + is_paper))]
        count, shared = torch.zeros(()), {"weight_decay": 0, "eps": 1e-8, "maximize": False}
        options: Any = {"fused": True, **shared}

        def step(ids: Any, offsets: Any, *targets: Any) -> None:
            used, places = ids.unique(return_inverse=True)
            values, *slots = (whole.index_select(0, used) for whole in state)
            values.requires_grad_()
            backward(functional.embedding_bag(places, values, offsets), *targets)
            tensors: Any = [values.data], [values.grad], *([slot] for slot in slots)
            if is_paper:
                adam(
                    *tensors, [], [count], amsgrad=False, beta1=0.9, beta2=0.999, lr=1e-3, **options
                )
            else:
                adagrad(*tensors, [count], lr=0.5, lr_decay=0, **options)
            for whole, part in zip(state, (values.data, *slots), strict=True):
                whole.index_copy_(0, used, part)
    else:
        if is_paper and version == "sparse":
            optimizer = torch.optim.SparseAdam([bag.weight])
        else:
            kind = torch.optim.Adam if is_paper else torch.optim.Adagrad
            optimizer = kind([bag.weight], fused=version == "fused")

        def step(ids: Any, offsets: Any, *targets: Any) -> None:
            optimizer.zero_grad()
            backward(bag(ids, offsets), *targets)
            optimizer.step()

    return step, lambda *arrays: list(map(torch.from_numpy, arrays))


def keras_step(table_rows: int, width: int) -> tuple[Step, Step]:
    """The paper's recipe."""
    import keras
    from keras import layers, ops

    inputs = [keras.Input((None,), dtype="int32") for _ in range(2)]
    embedding = layers.Embedding(table_rows + 1, width, "glorot_uniform", mask_zero=True)
    towers = [
        layers.BatchNormalization()(layers.GlobalAveragePooling1D()(embedding(ids)))
        for ids in inputs
    ]
    model = keras.Model(inputs, layers.Dot(1, normalize=True)(towers))

    def hinge(labels: Any, scores: Any) -> Any:
        labels = ops.cast(ops.reshape(labels, [-1]), "int32")
        gaps = ops.take(_SIGNS, labels) * (scores[:, 0] - ops.take(_MARGINS, labels))
        return ops.square(ops.relu(gaps))

    def pad(ids: Any, offsets: Any, labels: Any, weights: Any, *_: Any) -> Any:
        bags = np.split(ids + 1, offsets[1:])
        halves = bags[: len(labels)], bags[len(labels) :]
        return [keras.utils.pad_sequences(half, padding="post") for half in halves], labels, weights

    model.compile("adam", hinge)
    return model.train_on_batch, pad


def main(name: str, path: str) -> None:
    stored = np.load(path)
    is_paper, shape = bool(stored["is_paper"]), stored["table_shape"].tolist()
    step, prepare = keras_step(*shape) if name == "keras" else torch_step(name, is_paper, *shape)
    count = int(stored["count"])
    batches = [prepare(*(stored[f"{field}{n}"] for field in FIELDS)) for n in range(count)]
    for batch in batches[:2]:
        step(*batch)
    start, steps = time.perf_counter(), 0
    while steps < 3 or time.perf_counter() - start < _SECONDS:
        step(*batches[steps % len(batches)])
        steps += 1
    print(steps * len(stored["labels0"]) / (time.perf_counter() - start))


if __name__ == "__main__":
    main(*sys.argv[1:])
