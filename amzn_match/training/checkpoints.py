"""Variables on disk as slices of whole tensors, so that any shard count can restore them."""

from collections.abc import Iterable
from pathlib import Path

import tensorflow as tf

from amzn_match.model import tensorflow_internals as internals
from amzn_match.model.towers import Part

_PREFIX = "variables"


def write_parts(folder: Path, parts: Iterable[Part]) -> None:
    """Writes one worker's parts. `merge_parts` then makes a TensorFlow checkpoint of them all."""
    for part in parts:
        name = f"{part.name.replace('/', '.')}.{part.start}"
        values = internals.value_without_copy(part.variable)
        prefix = str(folder / "parts" / name)
        internals.save_columns(prefix, part.name, values, part.start, part.width)


def merge_parts(folder: Path) -> None:
    prefixes = [str(path.with_suffix("")) for path in sorted((folder / "parts").glob("*.index"))]
    internals.merge_saved(prefixes, str(folder / _PREFIX))


def restore_parts(folder: Path, parts: Iterable[Part]) -> None:
    for part in parts:
        part.variable.assign(read_part(folder, part))


def read_part(folder: Path, part: Part, rows: int | None = None) -> tf.Tensor:
    """`rows` is the stored table's height, if that differs from the variable's."""
    shape = (rows, part.variable.shape[1]) if rows else part.variable.shape
    return internals.restore_columns(
        str(folder / _PREFIX), part.name, shape, part.start, part.width
    )


def stored_names(folder: Path) -> set[str]:
    return {name for name, _ in tf.train.list_variables(str(folder / _PREFIX))}


def stored_width(folder: Path) -> int:
    return dict(tf.train.list_variables(str(folder / _PREFIX)))["table"][1]
