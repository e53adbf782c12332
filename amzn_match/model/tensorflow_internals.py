"""All that relies on what TensorFlow does not document. Each function has a test of its own."""

import contextlib
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf


def value_without_copy(variable: tf.Variable) -> tf.Tensor:
    """An ordinary read of a sparsely updated variable would copy it."""
    with tf.device(variable.device):
        return variable.read_value_no_copy()


def view_of(variable: tf.Variable) -> np.ndarray:
    return np.asarray(memoryview(value_without_copy(variable)))


def release(variable: tf.Variable) -> None:
    """Frees a variable's memory, which TensorFlow's caches would keep for as long as they last."""
    with tf.device(variable.device):
        tf.raw_ops.AssignVariableOp(resource=variable.handle, value=tf.zeros([0], variable.dtype))


@contextlib.contextmanager
def one_core_for_each_thread() -> Iterator[None]:
    """Pins the threads that run ops, on Linux, for work that fills all cores.

    They wake each other many times a step, and Linux tends to run a woken thread on its waker's
    core. In a virtual machine, two may then share one core for seconds while another is idle.
    """
    if sys.platform != "linux":
        yield
        return
    cores = os.sched_getaffinity(0)
    threads = compute_threads()
    for thread, core in zip(threads, itertools.cycle(sorted(cores))):
        _allow(thread, {core})
    try:
        yield
    finally:
        for thread in threads:
            _allow(thread, cores)


def compute_threads() -> list[int]:
    """Those of one pool are neighbours."""
    threads = []
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # It has just ended.
            if (task / "comm").read_text().startswith("tf_Compute"):
                threads.append(int(task.name))
    return sorted(threads)


def _allow(thread: int, cores: set[int]) -> None:
    with contextlib.suppress(OSError):  # It has ended, or a sandbox forbids this.
        os.sched_setaffinity(thread, cores)


def padded_rows(rows: tf.Tensor, size: int, table_rows: int) -> tf.Tensor:
    """Fills up with a row beyond the table, to which XLA drops any write."""
    return tf.pad(rows, [[0, size - tf.size(rows)]], constant_values=table_rows)


def replica_number() -> int:
    """Within `strategy.run`, as a plain number."""
    return int(tf.get_static_value(tf.distribute.get_replica_context().replica_id_in_sync_group))


def sparse_product(
    places: tf.Tensor, values: tf.Tensor, rows: tf.Tensor, dense: tf.Tensor
) -> tf.Tensor:
    """A sparse matrix times a dense one. Its (row, column) `places` need only be sorted by row.

    A place may repeat.
    """
    shape = tf.stack([tf.cast(rows, tf.int64), tf.shape(dense, tf.int64)[0]])
    matrix = tf.raw_ops.SparseTensorToCSRSparseMatrix(
        indices=places, values=values, dense_shape=shape
    )
    return tf.ensure_shape(tf.raw_ops.SparseMatrixMatMul(a=matrix, b=dense), [None, dense.shape[1]])


def split_at_white_space(texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """All words, and the text of each, without the checks that `tf.strings.split` adds."""
    words = tf.raw_ops.StringSplitV2(input=texts, sep="")
    return words.values, words.indices[:, 0]


def table_contents(table: tf.lookup.StaticHashTable, keys: tf.DType) -> tuple[tf.Tensor, tf.Tensor]:
    """`export`, for a table that was loaded from a SavedModel and so lacks that method."""
    return tf.raw_ops.LookupTableExportV2(
        table_handle=table.resource_handle, Tkeys=keys, Tvalues=tf.int32
    )


def save_columns(prefix: str, name: str, values: tf.Tensor, start: int, width: int) -> None:
    """Saves the columns from `start` on of a tensor that is `width` wide."""
    spec = _slice_spec(values.shape, start, width)
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=[name], shape_and_slices=[spec], tensors=[values])


def merge_saved(prefixes: Sequence[str], destination: str) -> None:
    """Makes one checkpoint of whole tensors from those of `save_columns`."""
    tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=prefixes, destination_prefix=destination)


def restore_columns(
    prefix: str, name: str, shape: Sequence[int], start: int, width: int
) -> tf.Tensor:
    """The columns need not be a range that was saved."""
    spec = _slice_spec(shape, start, width)
    (values,) = tf.raw_ops.RestoreV2(
        prefix=prefix, tensor_names=[name], shape_and_slices=[spec], dtypes=[tf.float32]
    )
    return values


def _slice_spec(shape: Sequence[int], start: int, width: int) -> str:
    """Such as `700000 256 -:128,128`, for the right half of a table."""
    *leading, columns = shape
    ranges = [*"-" * len(leading), f"{start},{columns}"]
    return f"{' '.join(map(str, [*leading, width]))} {':'.join(ranges)}"
