"""Variables on disk as slices of whole tensors, so that any shard count can restore them."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

import tensorflow as tf

from amzn_match.model.towers import Part

_PREFIX = "variables"


def write_parts(folder: Path, parts: Iterable[Part]) -> None:
    """Writes one worker's parts. `merge_parts` then makes a TensorFlow checkpoint of them all."""
    for part in parts:
        name = f"{part.name.replace('/', '.')}.{part.start}"
        with tf.device(part.variable.device):
            # An ordinary read of a sparsely updated variable would copy it.
            values = part.variable.read_value_no_copy()
        tf.raw_ops.SaveV2(
            prefix=str(folder / "parts" / name),
            tensor_names=[part.name],
            shape_and_slices=[_slice_spec(part)],
            tensors=[values],
        )


def merge_parts(folder: Path) -> None:
    prefixes = [str(path.with_suffix("")) for path in sorted((folder / "parts").glob("*.index"))]
    tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=prefixes, destination_prefix=str(folder / _PREFIX)
    )


def restore_parts(folder: Path, parts: Iterable[Part]) -> None:
    for part in parts:
        part.variable.assign(read_part(folder, part))


def read_part(folder: Path, part: Part, rows: int | None = None) -> tf.Tensor:
    """`rows` is the stored table's height, if that differs from the variable's."""
    (values,) = tf.raw_ops.RestoreV2(
        prefix=str(folder / _PREFIX),
        tensor_names=[part.name],
        shape_and_slices=[_slice_spec(part, rows)],
        dtypes=[part.variable.dtype],
    )
    return values


def stored_names(folder: Path) -> set[str]:
    return {name for name, _ in tf.train.list_variables(str(folder / _PREFIX))}


def stored_width(folder: Path) -> int:
    return dict(tf.train.list_variables(str(folder / _PREFIX)))["table"][1]


def _slice_spec(part: Part, rows: int | None = None) -> str:
    """Such as `700000 256 -:128,128`, for the right half of a table."""
    *leading, width = part.variable.shape
    whole: Sequence[int] = (*([rows] if rows else leading), part.width)
    ranges = itertools.chain("-" * len(leading), [f"{part.start},{width}"])
    return f"{' '.join(map(str, whole))} {':'.join(ranges)}"
