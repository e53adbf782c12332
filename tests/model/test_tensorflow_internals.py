"""Each of these fails if a TensorFlow release changes what it does not document."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from amzn_match.config import RunSettings
from amzn_match.model import tensorflow_internals as internals
from amzn_match.training.distribute.placement import make_strategy


def test_a_sparsely_updated_variable_is_read_where_it_lies():
    table = tf.Variable(tf.zeros([4, 2]))
    table.scatter_update(tf.IndexedSlices([[1.0, 2.0]], [3]))
    first, second = internals.view_of(table), internals.view_of(table)
    assert first[3].tolist() == [1, 2]
    assert first.ctypes.data == second.ctypes.data


def test_a_released_variable_holds_nothing():
    internals.release(table := tf.Variable(tf.zeros([4, 2])))
    assert internals.view_of(table).size == 0


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux's threads are pinned")
def test_the_threads_that_run_ops_are_pinned_and_freed():
    tf.function(lambda x: x + 1)(tf.ones([2]))
    cores, threads = os.sched_getaffinity(0), internals.compute_threads()
    with internals.one_core_for_each_thread():
        pinned = list(map(os.sched_getaffinity, threads))
    assert {len(own) for own in pinned} == {1}
    assert set().union(*pinned) == cores
    assert all(os.sched_getaffinity(thread) == cores for thread in threads)


def test_xla_drops_a_write_to_a_padding_row():
    table = tf.Variable(tf.zeros([3, 1]))

    @tf.function(jit_compile=True)
    def write(rows):
        table.scatter_update(tf.IndexedSlices(tf.gather(table, rows) + 1, rows))
        table.scatter_sub(tf.IndexedSlices(tf.fill([4, 1], 3.0), rows))

    write(internals.padded_rows(tf.constant([1]), size=4, table_rows=3))
    assert table.numpy().ravel().tolist() == [0, -2, 0]


def test_a_replica_knows_its_number_while_tracing():
    strategy, numbers = make_strategy(RunSettings("model_parallel", embedding_shards=2)), []
    tf.function(lambda: strategy.run(lambda: numbers.append(internals.replica_number())))()
    assert numbers == [0, 1]


@pytest.mark.parametrize(
    ("places", "expected"), [([[0, 1], [0, 0], [0, 1], [2, 1]], [42, 0, 20]), ([], [0, 0, 0])]
)
def test_a_sparse_product_takes_unsorted_repeated_or_no_columns(places, expected):
    places, values = tf.constant(np.reshape(places, [-1, 2]), tf.int64), tf.fill([len(places)], 2.0)
    product = internals.sparse_product(places, values, 3, tf.constant([[1.0], [10.0]]))
    assert product.numpy().ravel().tolist() == expected


def test_an_empty_separator_splits_at_ascii_white_space():
    words, texts = internals.split_at_white_space(tf.constant([" a\t\nb ", "", "c\u00a0d"]))
    assert [word.decode() for word in words.numpy()] == ["a", "b", "c\u00a0d"]
    assert texts.numpy().tolist() == [0, 0, 2]


def test_a_saved_lookup_table_gives_its_contents(tmp_path):
    root = tf.Module()
    root.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [7]), -1)
    tf.saved_model.save(root, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    keys, values = internals.table_contents(loaded.table, tf.string)
    assert (keys.numpy().tolist(), values.numpy().tolist()) == ([b"a"], [7])


@pytest.mark.parametrize("shape", [(5,), (2, 5)])
def test_columns_merge_into_an_ordinary_checkpoint(tmp_path, shape):
    whole = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    prefixes, merged = [str(tmp_path / "parts" / name) for name in "ab"], str(tmp_path / "all")
    for prefix, (start, stop) in zip(prefixes, [(0, 2), (2, 5)], strict=True):
        internals.save_columns(prefix, "t", tf.constant(whole[..., start:stop]), start, 5)
    internals.merge_saved(prefixes, merged)
    np.testing.assert_array_equal(tf.train.load_variable(merged, "t"), whole)
    middle = internals.restore_columns(merged, "t", (*shape[:-1], 3), 1, 5)
    np.testing.assert_array_equal(middle, whole[..., 1:4])


def test_the_variables_of_runtime_choose_the_allocator():
    script = (
        "from amzn_match.runtime import configure_tensorflow; configure_tensorflow();"
        "import tensorflow as tf; tf.ones([1 << 20]) + 1; print('small');"
        "tf.ones([1 << 25]) + 1"
    )
    limited = {**os.environ, "TF_CPU_BFC_MEM_LIMIT_IN_MB": "64"}
    result = subprocess.run([sys.executable, "-c", script], env=limited, capture_output=True)
    assert b"small" in result.stdout
    assert b"OOM when allocating" in result.stderr
