"""Trains and scores one row of a table. Takes the product's flags and the ones below."""

import dataclasses
import itertools
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import keras
import numpy as np
from absl import flags

from amzn_match.cli.flags import Arguments
from amzn_match.config import ModelSettings, RunSettings, TrainSettings
from amzn_match.model.embedding import Shard
from amzn_match.model.losses import Loss
from amzn_match.model.towers import TwoTowerModel
from amzn_match.schema import QRELS_FILE, QUERIES_FILE
from amzn_match.training.distribute.placement import make_strategy
from amzn_match.training.input.data import TrainingData
from amzn_match.training.input.dataset import PairSource
from amzn_match.training.recipe import Recipe
from experiments.scoring import Task
from experiments.variants import inputs, interactions, towers
from experiments.variants.losses import POINTWISE, Pointwise, ScoredHinge

MODELS: dict[str, type[towers.Variant]] = {
    "average": towers.Variant,
    "frozen": towers.Frozen,
    "layer_normalized": towers.LayerNormalized,
    "separate_tables": towers.SeparateTables,
    "per_attribute": towers.PerAttribute,
    "cosine_per_kind": towers.CosinePerKind,
    "lstm": towers.Lstm,
    "gru": towers.Gru,
    "dssm": towers.Dssm,
    "arc_ii": interactions.ArcII,
    "match_pyramid": interactions.MatchPyramid,
}


def parse(argv: Sequence[str]) -> tuple[flags.FlagValues, Arguments]:
    """Splits a row's flags into the experiments' own and the product's."""
    own = flags.FlagValues()
    flags.DEFINE_enum("model", "average", [*MODELS, "bm25"], "The model.", flag_values=own)
    flags.DEFINE_enum("pointwise", None, list(POINTWISE), "Replaces the hinge.", flag_values=own)
    flags.DEFINE_bool("sorted_by_query", False, "Sorts the pairs.", flag_values=own)
    flags.DEFINE_float("query_share", 1, "Share of the log's queries to use.", flag_values=own)
    flags.DEFINE_bool("pretrained", False, "Starts from word vectors.", flag_values=own)
    flags.DEFINE_string("word_vectors", None, "Their file. Default: word2vec.", flag_values=own)
    flags.DEFINE_list("corpus", [], "Queries and products, if not all.", flag_values=own)
    return own, Arguments(own(["", *argv], known_only=True)[1:])


class RowRecipe(Recipe):
    def __init__(self, own: flags.FlagValues, arguments: Arguments) -> None:
        data, model = TrainingData(arguments["data_dir"]), arguments.settings(ModelSettings)
        self._own, self._first_table = own, None
        if own.pretrained:
            if own.word_vectors:
                vectors = inputs.read_word_vectors(own.word_vectors)
            else:
                vectors = inputs.train_word2vec(data.catalog["words"], model.embedding_dim or 256)
            self._first_table = inputs.first_table(vectors, data.vocabulary)
            model = dataclasses.replace(model, embedding_dim=self._first_table.shape[1])
        super().__init__(data, model, arguments.settings(TrainSettings), arguments["seed"])

    def model(self, shards: Sequence[Shard]) -> TwoTowerModel:
        model = MODELS[self._own.model](self.data.vocabulary, *self.model_arguments(shards))
        if self._first_table is not None:
            model.embedding.tables[0].assign(self._first_table)
        return model

    def loss(self) -> Loss:
        if issubclass(MODELS[self._own.model], interactions.Interaction):
            return ScoredHinge(self.settings)
        return (
            Pointwise(self.settings, self._own.pointwise) if self._own.pointwise else super().loss()
        )

    def source(self) -> PairSource:
        return inputs.AlteredSource(
            self.data,
            self.plan,
            self.settings,
            self.seed,
            query_share=self._own.query_share,
            sorted_by_query=self._own.sorted_by_query,
        )


def train_and_score(recipe: RowRecipe, task: Task) -> tuple[Iterable[np.ndarray], float]:
    """Each query's scores, and the CPU seconds of training."""
    run = RunSettings(embedding_shards=1)
    trainer, source = recipe.trainer(recipe.placement(make_strategy(run), run)), recipe.source()
    start = time.process_time()
    list(trainer.train(itertools.islice(source.steps(0, False), recipe.plan.steps), 0))
    seconds = time.process_time() - start
    model = trainer.replicas[0].model
    if isinstance(model, interactions.Interaction):
        return model.score_all(recipe.data.tokenizer, task.queries, task.products), seconds
    trainer.refresh_statistics(source.steps(0, False))
    return task.cosines(trainer), seconds


def run_row(argv: Sequence[str], output: Path) -> None:
    own, arguments = parse(argv)
    keras.utils.set_random_seed(arguments["seed"])
    recipe = RowRecipe(own, arguments)
    folder = recipe.data.folder
    task = Task.load(recipe.data.catalog, folder / QUERIES_FILE, folder / QRELS_FILE)
    if own.corpus:
        task = task.reduced(*map(int, own.corpus))
    scores, seconds = (task.bm25(), 0.0) if own.model == "bm25" else train_and_score(recipe, task)
    results = task.score(scores) | {"seconds": seconds, "products": len(task.ids)}
    partial = output.with_suffix(".partial.npz")
    np.savez(partial, **results)  # type: ignore[arg-type]
    partial.replace(output)


if __name__ == "__main__":
    run_row(sys.argv[2:], Path(sys.argv[1]))
