"""Groups of arrays as NumPy files, which are mapped into memory and so shared between processes."""

import dataclasses
import typing
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from amzn_match.kernels import kernel, prefetch, read_only

_NOT_UTF8 = b"\xff"


@dataclasses.dataclass(frozen=True)
class Arrays:
    """A dataclass whose fields are arrays, or other such groups. Each array has its own file."""

    def __post_init__(self) -> None:
        for name, value in self._stored().items():
            if isinstance(value, np.ndarray):
                object.__setattr__(self, name, read_only(value))

    def _stored(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.init}

    def save(self, stem: Path) -> None:
        """Writes files such as STEM.keys.npy."""
        for name, value in self._stored().items():
            if isinstance(value, Arrays):
                value.save(Path(f"{stem}.{name}"))
            else:
                np.save(f"{stem}.{name}.npy", value)

    @classmethod
    def load(cls, stem: Path) -> Self:
        kinds = typing.get_type_hints(cls)

        def part(name: str) -> Any:
            if kinds[name] is np.ndarray:
                return np.asarray(np.load(f"{stem}.{name}.npy", mmap_mode="r"))
            return kinds[name].load(Path(f"{stem}.{name}"))

        return cls(*(part(field.name) for field in dataclasses.fields(cls) if field.init))


@dataclasses.dataclass(frozen=True)
class Strings(Arrays):
    """Text i is `content[offsets[i]:offsets[i + 1]]`, in UTF-8."""

    content: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, texts: Iterable[str]) -> Strings:
        encoded = list(map(str.encode, texts))
        offsets = np.cumsum(np.fromiter(map(len, [b"", *encoded]), np.int64))
        return cls(np.frombuffer(b"".join(encoded), np.uint8), offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def take(self, rows: Sequence[int] | np.ndarray) -> list[str]:
        joined = _joined(self.content, self.offsets, np.asarray(rows, np.int64)).tobytes()
        return list(map(bytes.decode, joined.split(_NOT_UTF8)[:-1]))

    def to_list(self) -> list[str]:
        return self.take(np.arange(len(self)))


@kernel
def _joined(content: np.ndarray, offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    size = 0
    for row in rows:
        prefetch(np.int64(content.ctypes.data) + offsets[row])
        size += offsets[row + 1] - offsets[row] + 1
    joined, size = np.full(size, _NOT_UTF8[0], np.uint8), 0
    for row in rows:
        for at in range(offsets[row], offsets[row + 1]):
            joined[size] = content[at]
            size += 1
        size += 1
    return joined
