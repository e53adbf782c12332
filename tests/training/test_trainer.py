import itertools

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

from amzn_match.config import ModelSettings, RunSettings, TrainSettings
from amzn_match.schema import Tower
from amzn_match.training import checkpoints
from amzn_match.training.distribute.placement import make_strategy
from amzn_match.training.input.data import TrainingData
from amzn_match.training.recipe import Recipe

BATCH = 24
HINGE = TrainSettings(loss="hinge", optimizer="adam", batch_size=BATCH)
SOFTMAX = TrainSettings(batch_size=BATCH)
# 20 and 50 do not divide by 3. Softmax gathers the narrow vectors, and sums for the wide ones.
RECIPES = {
    "paper": (ModelSettings(20, "batch", "xavier"), HINGE),
    "narrow": (ModelSettings(20), SOFTMAX),
    "wide": (ModelSettings(50), SOFTMAX),
}
TEXTS = pa.array(["red sneakers", "oak sofa", ""])


@pytest.fixture(scope="module")
def build(small_data):
    data = TrainingData(small_data)

    def build_trainer(model, settings, strategy="auto", shards=1, seed=0):
        recipe, run = Recipe(data, model, settings, seed), RunSettings(strategy, shards)
        return recipe.trainer(recipe.placement(make_strategy(run), run)), recipe.source()

    return build_trainer


def first_gradients(trainer, source):
    batch = tf.nest.map_structure(tf.constant, next(source.steps(0, False)).as_batch())
    step = tf.function(lambda: trainer.on_replicas(lambda _, r: trainer.gradients(r, batch)))
    replicas = step()
    return replicas[0].loss, np.hstack([part for replica in replicas for part in replica.of_rows])


def train(trainer, source, steps=3, first=0):
    return list(trainer.train(itertools.islice(source.steps(first, False), steps), first))


def step_operations(trainer):
    graph = trainer._step.get_concrete_function().graph.as_graph_def()
    return [*graph.node, *(node for f in graph.library.function for node in f.node_def)]


def test_the_gradient_is_that_of_a_plain_dense_model(build):
    trainer, source = build(*RECIPES["paper"])
    pairs = next(source.steps(0, False))
    counts = (pairs.words @ pairs.word_rows.astype(np.float32) + pairs.span_rows).toarray()
    table = tf.constant(trainer.replicas[0].model.embedding.tables[0].numpy())
    with tf.GradientTape() as tape:
        tape.watch(table)
        towers = tf.reshape((counts / counts.sum(1, keepdims=True)) @ table, [2, BATCH, -1])
        mean, variance = tf.nn.moments(towers, [1], keepdims=True)
        towers = tf.math.l2_normalize((towers - mean) / tf.sqrt(variance + 1e-10), axis=2)
        scores = tf.reduce_sum(towers[0] * towers[1], axis=1)
        gaps = tf.gather(
            tf.stack([scores - 0.2, scores - 0.55, 0.9 - scores], 1), pairs.labels, batch_dims=1
        )
        expected = tf.reduce_sum(tf.nn.relu(gaps) ** 2 * pairs.weights) / pairs.weights.sum()
    loss, gradient = first_gradients(trainer, source)
    np.testing.assert_allclose(loss, expected, rtol=1e-4)
    dense = tape.gradient(expected, table).numpy()[counts.any(axis=0)]
    np.testing.assert_allclose(gradient, dense, atol=1e-5)


@pytest.mark.parametrize("recipe", RECIPES)
def test_shards_change_no_loss_gradient_or_vector(build, recipe):
    results = []
    for placement in (("auto", 1), ("auto", 3), ("model_parallel", 2), ("model_parallel", 3)):
        trainer, source = build(*RECIPES[recipe], *placement)
        gradient, losses = first_gradients(trainer, source)[1], train(trainer, source)
        trainer.refresh_statistics(source.steps(0, False), steps=2)
        results.append((gradient, losses, trainer.embed(TEXTS, Tower.QUERY)))
    for result in results[1:]:
        for ours, expected, tolerance in zip(result, results[0], (1e-6, 1e-4, 2e-3), strict=True):
            np.testing.assert_allclose(ours, expected, atol=tolerance, rtol=1e-4)


def test_each_device_owns_its_columns_and_sends_three_sums_a_pair(build):
    trainer, _ = build(*RECIPES["paper"], "model_parallel", 3)
    for (number, replica), width in zip(trainer.replicas.items(), (6, 7, 7), strict=True):
        owned = {(part.variable.device[-5:], part.variable.shape[-1]) for part in replica.parts()}
        assert owned == {(f"CPU:{number}", width)}
    operations = trainer._step.get_concrete_function().graph.get_operations()
    sent = [tuple(op.inputs[0].shape) for op in operations if op.type.startswith("Collective")]
    assert sent == [(3 * BATCH,)] * 3


def test_data_parallel_matches_one_device(build):
    # Equal weights, as each replica takes its own weighted mean.
    vectors = []
    for placement in (("auto", 1), ("data_parallel", 2)):
        trainer, source = build(ModelSettings(20), HINGE, *placement)
        steps = list(itertools.islice(source.steps(0, False), 3))
        for pairs in steps:
            pairs.weights[:] = 1
        vectors.append((list(trainer.train(steps, 0)), trainer.embed(TEXTS, Tower.QUERY)))
    for ours, expected in zip(*vectors, strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_data_parallel_softmax_is_the_mean_of_each_replicas_own(build):
    trainer, source = build(*RECIPES["narrow"], "data_parallel", 2)
    alone, _ = build(ModelSettings(20), TrainSettings(batch_size=BATCH // 2))
    (replica,), pairs = alone.replicas.values(), next(source.steps(0, False))
    table, losses = replica.model.embedding.tables[0].numpy(), []
    gradient = np.zeros_like(table)
    for half in (np.arange(first, BATCH, 2) for first in range(2)):
        batch = tf.nest.map_structure(tf.constant, pairs.select(half).as_batch())
        own = alone.gradients(replica, batch)
        losses.append(own.loss)
        gradient[own.rows] += own.of_rows[0].numpy() / 2
    np.testing.assert_allclose(list(trainer.train([pairs], 0)), [np.mean(losses)], rtol=1e-5)
    expected = table - 0.5 * gradient / np.sqrt(gradient**2 + 1e-18)  # Adagrad's first step.
    is_clear = (np.abs(gradient) > 1e-7) | (gradient == 0)
    for each in trainer.replicas.values():
        found = each.model.embedding.tables[0].numpy()
        np.testing.assert_allclose(found[is_clear], expected[is_clear], atol=1e-3)


def test_a_checkpoint_restores_at_another_shard_count(build, tmp_path):
    trainer, source = build(*RECIPES["paper"], "model_parallel", 2)
    train(trainer, source)
    (tmp_path / "parts").mkdir()
    for replica in trainer.replicas.values():
        checkpoints.write_parts(tmp_path, replica.parts())
    checkpoints.merge_parts(tmp_path)
    restored, _ = build(*RECIPES["paper"], "auto", 3, seed=1)
    checkpoints.restore_parts(tmp_path, restored.replicas[0].parts())
    np.testing.assert_allclose(*(train(t, source, first=3) for t in (trainer, restored)), rtol=1e-4)


@pytest.mark.parametrize("recipe", ["paper", "narrow"])
def test_every_op_of_a_step_has_a_gpu_kernel(build, recipe):
    trainer, _ = build(*RECIPES[recipe], "model_parallel", 2)
    on_gpu = {
        k.op
        for k in kernels.get_all_registered_kernels().kernel
        if k.device_type in ("GPU", "DEFAULT")
    }
    if "MatMul" not in {
        k.op for k in kernels.get_all_registered_kernels().kernel if k.device_type == "GPU"
    }:
        pytest.skip("This build of TensorFlow has no GPU kernels")
    used = {node.op for node in step_operations(trainer)}
    assert {"ResourceGather", "SparseMatrixMatMul", "ResourceScatterSub"} <= used
    assert used - on_gpu == set()
