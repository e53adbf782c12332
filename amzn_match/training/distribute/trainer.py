"""One training step, and encoding with the model in training, across a placement's replicas."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from amzn_match.model import tensorflow_internals
from amzn_match.model.batch import Batch
from amzn_match.model.embedding import Shard
from amzn_match.model.exchange import Exchange, ReplicaExchange
from amzn_match.model.losses import Loss
from amzn_match.model.pooling import Bags
from amzn_match.model.text import as_tensor
from amzn_match.model.tokenizer import Tokenizer
from amzn_match.model.towers import Part, TwoTowerModel
from amzn_match.schema import Tower
from amzn_match.training.distribute.optimizers import SparseOptimizer
from amzn_match.training.distribute.placement import Placement
from amzn_match.training.input.prefetch import prefetched
from amzn_match.training.input.windows import Pairs, batch_spec

_ENCODE_TEXTS = 8192


class Replica(NamedTuple):
    """What one device owns. It is made outside the strategy's scope, so nothing is mirrored."""

    model: TwoTowerModel
    optimizer: SparseOptimizer
    exchange: Exchange

    def parts(self) -> list[Part]:
        return [*self.model.table_parts(), *self.model.other_parts(), *self.optimizer.parts()]


class Gradients(NamedTuple):
    loss: tf.Tensor
    rows: tf.Tensor
    of_rows: list[tf.Tensor]
    of_others: list[tf.Tensor]


class Trainer:
    def __init__(
        self,
        placement: Placement,
        build_model: Callable[[Sequence[Shard]], TwoTowerModel],
        build_optimizer: Callable[[Sequence[Part]], SparseOptimizer],
        loss: Loss,
        tokenizer: Tokenizer,
        batch_size: int,
    ) -> None:
        self.placement, self._loss, self._tokenizer = placement, loss, tokenizer
        self.batch_size = batch_size
        self.replicas = {}
        for number, shards in placement.shards.items():
            model = build_model(shards)
            trainable = [p for p in (*model.table_parts(), *model.other_parts()) if p.trainable]
            shares_columns = placement.replicas > 1 and not placement.splits_batch
            exchange = ReplicaExchange(shards, model.dimension) if shares_columns else Exchange()
            self.replicas[number] = Replica(model, build_optimizer(trainable), exchange)

        self._share = batch_size // placement.replicas if placement.splits_batch else batch_size
        specs = [batch_spec(self._share)] * (len(self.replicas) if placement.splits_batch else 1)
        self._step = tf.function(
            self._run_step, input_signature=[specs, tf.TensorSpec([])], autograph=False
        )
        texts = [tf.TensorSpec([None], tf.string)]
        self._embed = [
            tf.function(partial(self._run_embed, tower=tower), texts, autograph=False)
            for tower in Tower
        ]

    def release(self) -> None:
        for part in (part for replica in self.replicas.values() for part in replica.parts()):
            tensorflow_internals.release(part.variable)

    def train(self, pairs: Iterable[Pairs], first_step: int) -> Generator[tf.Tensor]:
        """Takes a step for each of `pairs`. Reading a loss that it yields waits for that step."""
        batches = prefetched(
            tf.nest.map_structure(tf.convert_to_tensor, self.lay_out(each)) for each in pairs
        )
        steps = (self._step(own, float(step)) for step, own in enumerate(batches, first_step + 1))
        # The first step starts threads, which would inherit a single core.
        yield from itertools.islice(steps, 1)
        with contextlib.ExitStack() as stack:
            if self.placement.fills_cores:
                stack.enter_context(tensorflow_internals.one_core_for_each_thread())
            yield from steps

    def gradients(self, replica: Replica, batch: Batch) -> Gradients:
        """To be called in the replica's context."""
        model = replica.model
        values = model.embedding(batch.rows)
        others = [part.variable for part in model.other_parts() if part.trainable]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch([values, others])
            queries, products = model.embed_pairs(values, batch)
            loss = self._loss(queries, products, batch.targets, replica.exchange)
        of_rows, of_others = tape.gradient(loss, [values, others], unconnected_gradients="zero")
        return Gradients(loss, batch.rows, of_rows, of_others)

    def on_replicas(self, function: Callable[[int, Replica], Any]) -> list[Any]:
        """Calls a function in each local replica's context, with the replica's number."""

        def run() -> Any:
            number = tensorflow_internals.replica_number()
            return function(number, self.replicas[number])

        strategy = self.placement.strategy
        return list(strategy.experimental_local_results(strategy.run(run)))

    def embed(self, normalized: pa.Array, tower: Tower) -> np.ndarray:
        """Unit vectors of normalised texts, by the model as it is now."""
        chunks = range(0, len(normalized) or 1, _ENCODE_TEXTS)
        tensors = (as_tensor(normalized[at : at + _ENCODE_TEXTS]) for at in chunks)
        return np.concatenate([self._embed[tower](chunk).numpy() for chunk in tensors])

    def refresh_statistics(self, pairs: Iterable[Pairs], steps: int = 8) -> None:
        """Recomputes batch normalisation's averages, which lag far behind after a short run."""
        models = [replica.model for replica in self.replicas.values() if replica.model.normalizers]
        if models:
            batches = [some.as_batch() for some in itertools.islice(pairs, steps)]
            for model in models:
                model.refresh_statistics(batches)

    def lay_out(self, pairs: Pairs) -> list[Batch]:
        if not self.placement.splits_batch:
            return [pairs.as_batch()]
        # In turns, so that each replica has its part of the log's pairs and of the made-up ones.
        turns = np.arange(self._share * len(self.replicas)).reshape(self._share, -1).T
        return [pairs.select(own).as_batch() for own in turns]

    def _run_step(self, batches: list[Batch], step: tf.Tensor) -> tf.Tensor:
        batch_of = dict(zip(self.replicas, itertools.cycle(batches), strict=False))

        def replica_step(number: int, replica: Replica) -> tf.Tensor:
            gradients = self.gradients(replica, batch_of[number])
            if self.placement.splits_batch:
                gradients = _averaged_over_replicas(gradients)
            model, optimizer = replica.model, replica.optimizer
            for part, gradient in zip(model.table_parts(), gradients.of_rows, strict=True):
                if part.trainable:
                    optimizer.update_rows(part, gradients.rows, gradient, step)
            others = [part for part in model.other_parts() if part.trainable]
            for part, gradient in zip(others, gradients.of_others, strict=True):
                optimizer.update_whole(part, gradient, step)
            return gradients.loss

        return self.on_replicas(replica_step)[0]

    def _run_embed(self, normalized: tf.Tensor, tower: Tower) -> tf.Tensor:
        bags = Bags.of(self._tokenizer(self._tokenizer.words(normalized, tower)))
        return self.on_replicas(
            lambda _, replica: replica.model.embed(bags, tower, replica.exchange)
        )[0]


def _averaged_over_replicas(gradients: Gradients) -> Gradients:
    """Data parallelism: every replica sends every other the gradient of each row it touched."""
    context = tf.distribute.get_replica_context()
    # Between workers, only a tensor that has a device can be gathered, and an input has none.
    rows, places = tf.unique(context.all_gather(tf.identity(gradients.rows), axis=0))
    of_rows = [
        tf.math.unsorted_segment_sum(
            context.all_gather(gradient / context.num_replicas_in_sync, axis=0),
            places,
            tf.size(rows),
        )
        for gradient in gradients.of_rows
    ]
    loss, *of_others = context.all_reduce("mean", [gradients.loss, *gradients.of_others])
    return Gradients(loss, rows, of_rows, of_others)
