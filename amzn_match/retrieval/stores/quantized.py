"""Vectors in a quarter of the memory: a byte for each dimension, and a scale for each vector."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from amzn_match.artifacts.arrays import Arrays
from amzn_match.kernels import kernel, prefetch, read_only

ROWS_AHEAD = 6
_CACHE_LINE = 64


@dataclasses.dataclass(frozen=True)
class QuantizedVectors(Arrays):
    """Vector i is `codes[i] * scales[i]`. A cosine is off by about 0.0003."""

    codes: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(cls, parts: Iterable[np.ndarray], count: int, width: int) -> QuantizedVectors:
        """Takes the vectors part by part, so that they are never all held as floats."""
        codes, scales, start = np.empty((count, width), np.int8), np.empty(count, np.float32), 0
        for part in parts:
            _quantize(read_only(part), codes[start:], scales[start:])
            start += len(part)
        return cls(codes, scales)

    def __len__(self) -> int:
        return len(self.scales)

    @property
    def width(self) -> int:
        return self.codes.shape[1]

    def take(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.codes[rows] * self.scales[rows, None]

    def dots(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """These rows' dot products with one vector, [rows], or with several, [others, rows]."""
        result = dots(self.codes, self.scales, rows, others.reshape(-1, self.width))
        return result if others.ndim == 2 else result[0]

    def last_cosines(self, rows: np.ndarray, other: np.ndarray) -> np.ndarray:
        """The cosines of a shorter vector with as many of these rows' last columns."""
        return _last_cosines(self.codes, rows, other)


@kernel
def prefetch_row(start: np.int64, width: int, row: int) -> None:
    """`start` is the address of the codes. Rows lie far apart, and each would be waited for."""
    for offset in range(0, width, _CACHE_LINE):
        prefetch(start + row * width + offset)


@kernel
def dots(
    codes: np.ndarray, scales: np.ndarray, rows: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    """[vectors, rows]: the dot products."""
    result, width = np.empty((len(vectors), len(rows)), np.float32), codes.shape[1]
    start = np.int64(codes.ctypes.data)
    for at in range(len(rows)):
        if at + ROWS_AHEAD < len(rows):
            prefetch_row(start, width, rows[at + ROWS_AHEAD])
        row = rows[at]
        for vector in range(len(vectors)):
            total = np.float32(0)
            for column in range(width):
                total += np.float32(codes[row, column]) * vectors[vector, column]
            result[vector, at] = total
    for at in range(len(rows)):
        for vector in range(len(vectors)):
            result[vector, at] *= scales[rows[at]]
    return result


@kernel
def _last_cosines(codes: np.ndarray, rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
    result, own_squares = np.empty(len(rows), np.float32), np.sum(vector * vector)
    for at in range(len(rows)):
        last = codes[rows[at], codes.shape[1] - len(vector) :]
        total = squares = np.float32(0)
        for column in range(len(vector)):
            total += np.float32(last[column]) * vector[column]
            squares += np.float32(last[column]) * np.float32(last[column])
        result[at] = total / np.sqrt(max(squares * own_squares, np.float32(1e-30)))
    return result


@kernel
def _quantize(vectors: np.ndarray, codes: np.ndarray, scales: np.ndarray) -> None:
    for row in range(len(vectors)):
        largest = np.float32(0)
        for value in vectors[row]:
            largest = max(largest, abs(value))
        factor = np.float32(127) / max(largest, np.float32(1e-30))
        squares = code_squares = 0.0
        for column in range(vectors.shape[1]):
            code = np.rint(vectors[row, column] * factor)
            codes[row, column] = code
            squares += np.float64(vectors[row, column]) ** 2
            code_squares += code * code
        # The vector keeps its length, so that a dot product of unit vectors stays a cosine.
        scales[row] = np.sqrt(squares / max(code_squares, 1.0))
