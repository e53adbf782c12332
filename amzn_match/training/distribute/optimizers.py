"""Optimisers that update only the rows a batch touched. Keras's own would rewrite the table."""

import abc
from collections.abc import Sequence

import tensorflow as tf

from amzn_match.model.tensorflow_internals import padded_rows
from amzn_match.model.towers import Part

# Few enough that a chunk's rows are still in the cache when they are written back.
_CHUNK_VALUES = 1 << 18


class SparseOptimizer(abc.ABC):
    slot_names: tuple[str, ...]
    default_learning_rate: float

    def __init__(self, parts: Sequence[Part], learning_rate: float | None) -> None:
        self.learning_rate = self.default_learning_rate if learning_rate is None else learning_rate
        self._slots: dict[tuple[str, int], list[Part]] = {}
        for part in parts:
            with tf.device(part.variable.device):
                self._slots[part.name, part.start] = [
                    part._replace(
                        name=f"{part.name}/{name}",
                        variable=tf.Variable(tf.zeros(part.variable.shape), trainable=False),
                    )
                    for name in self.slot_names
                ]
        self._update_chunk = tf.function(self._update_rows, jit_compile=True, autograph=False)

    def parts(self) -> list[Part]:
        return [slot for slots in self._slots.values() for slot in slots]

    def update_rows(
        self, part: Part, rows: tf.Tensor, gradient: tf.Tensor, step: tf.Tensor
    ) -> None:
        """Updates distinct rows, in chunks of one size so that XLA compiles once."""
        table_rows, width = part.variable.shape
        size = max(_CHUNK_VALUES // width, 1)
        slots = self._slot_variables(part)

        def update(start: tf.Tensor) -> tuple[tf.Tensor]:
            chunk = rows[start : start + size]
            padding = [0, size - tf.size(chunk)]
            self._update_chunk(
                part.variable,
                slots,
                padded_rows(chunk, size, table_rows),
                tf.pad(gradient[start : start + size], [padding, [0, 0]]),
                step,
            )
            return (start + size,)

        tf.while_loop(lambda start: start < tf.size(rows), update, (0,), parallel_iterations=1)

    def update_whole(self, part: Part, gradient: tf.Tensor, step: tf.Tensor) -> None:
        slots = self._slot_variables(part)
        change, new_slots = self._advance(slots, gradient, step)
        for slot, new in zip(slots, new_slots, strict=True):
            slot.assign(new)
        part.variable.assign_sub(change)

    def _slot_variables(self, part: Part) -> list[tf.Variable]:
        return [slot.variable for slot in self._slots[part.name, part.start]]

    def _update_rows(
        self,
        table: tf.Variable,
        slots: list[tf.Variable],
        rows: tf.Tensor,
        gradient: tf.Tensor,
        step: tf.Tensor,
    ) -> None:
        change, new_slots = self._advance([tf.gather(slot, rows) for slot in slots], gradient, step)
        for slot, new in zip(slots, new_slots, strict=True):
            slot.scatter_update(tf.IndexedSlices(new, rows))
        table.scatter_sub(tf.IndexedSlices(change, rows))

    @abc.abstractmethod
    def _advance(
        self, slots: Sequence[tf.Tensor], gradient: tf.Tensor, step: tf.Tensor
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """What to subtract from the values, and the new slots. `step` counts from 1."""


class Adam(SparseOptimizer):
    """A row's moments decay only in the steps that touch it, as in PyTorch's SparseAdam."""

    slot_names = ("mean", "square")
    default_learning_rate = 0.001
    _DECAYS = (0.9, 0.999)
    _EPSILON = 1e-8

    def _advance(
        self, slots: Sequence[tf.Tensor], gradient: tf.Tensor, step: tf.Tensor
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        first, second = self._DECAYS
        mean = first * slots[0] + (1 - first) * gradient
        square = second * slots[1] + (1 - second) * tf.square(gradient)
        rate = self.learning_rate * tf.sqrt(1 - second**step) / (1 - first**step)
        return rate * mean / (tf.sqrt(square) + self._EPSILON), [mean, square]


class Adagrad(SparseOptimizer):
    slot_names = ("square",)
    default_learning_rate = 0.5
    _EPSILON = 1e-18

    def _advance(
        self, slots: Sequence[tf.Tensor], gradient: tf.Tensor, step: tf.Tensor
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        square = slots[0] + tf.square(gradient)
        return self.learning_rate * gradient * tf.math.rsqrt(square + self._EPSILON), [square]


OPTIMIZERS: dict[str, type[Adam] | type[Adagrad]] = {"adam": Adam, "adagrad": Adagrad}
