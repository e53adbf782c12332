"""Turns settings into a model, a loss, an optimiser and batches. Experiments override its parts."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from amzn_match.config import ModelSettings, RunSettings, TrainSettings
from amzn_match.model.embedding import Shard
from amzn_match.model.losses import Hinge, InBatchSoftmax, Loss
from amzn_match.model.towers import Part, TwoTowerModel
from amzn_match.training.distribute.optimizers import OPTIMIZERS, SparseOptimizer
from amzn_match.training.distribute.placement import Placement, place
from amzn_match.training.distribute.trainer import Trainer
from amzn_match.training.input.data import TrainingData
from amzn_match.training.input.dataset import PairSource
from amzn_match.training.plan import make_plan


class Recipe:
    def __init__(
        self,
        data: TrainingData,
        model: ModelSettings,
        settings: TrainSettings,
        seed: int,
        is_quick: bool = False,
    ) -> None:
        self.data, self.model_settings, self.settings, self.seed = data, model, settings, seed
        self.plan = make_plan(data, model, settings, is_quick)

    def model(self, shards: Sequence[Shard]) -> TwoTowerModel:
        return TwoTowerModel(self.data.vocabulary.rows, *self.model_arguments(shards))

    def model_arguments(self, shards: Sequence[Shard]) -> tuple[Any, ...]:
        """Those that follow the number of rows."""
        model = self.model_settings
        return self.plan.embedding_dim, shards, model.normalization, model.initializer, self.seed

    def loss(self) -> Loss:
        return (Hinge if self.settings.loss == "hinge" else InBatchSoftmax)(self.settings)

    def optimizer(self, parts: Sequence[Part]) -> SparseOptimizer:
        return OPTIMIZERS[self.settings.optimizer](parts, self.settings.learning_rate)

    def source(self) -> PairSource:
        return PairSource(self.data, self.plan, self.settings, self.seed)

    def placement(self, strategy: tf.distribute.Strategy, run: RunSettings) -> Placement:
        return place(strategy, run, self.plan.embedding_dim)

    def trainer(self, placement: Placement) -> Trainer:
        return Trainer(
            placement,
            self.model,
            self.optimizer,
            self.loss(),
            self.data.tokenizer,
            self.plan.batch_size,
        )

    def describe(self, placement: Placement) -> str:
        shards = [shard for own in placement.shards.values() for shard in own]
        columns = ", ".join(f"{shard.start}-{shard.stop - 1}" for shard in shards)
        return (
            f"Table: {self.data.vocabulary.rows:,} x {self.plan.embedding_dim}, here as columns "
            f"{columns}. Batch: {self.plan.batch_size:,} pairs."
        )
