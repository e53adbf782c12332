"""The decorator for inner loops, which Numba compiles on their first call and keeps on disk."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compiles a function of arrays. It runs without Python's lock, and may reorder sums."""
    options = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    compiled = numba.njit(**options)(function)  # type: ignore[call-overload]
    with contextlib.suppress(RuntimeError):  # A service may have no folder that it can write.
        compiled.enable_caching()
    return compiled


@intrinsic
def prefetch(context: Any, address: Any) -> Any:
    """Within a kernel, asks the processor for the memory at an address, and does not wait."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        for_reading, into_all_caches, as_data = map(number, (0, 3, 1))
        target = builder.inttoptr(arguments[0], pointer)
        builder.call(function, [target, for_reading, into_all_caches, as_data])

    return numba.void(numba.int64), generate


def read_only(array: np.ndarray) -> np.ndarray:
    """A view like that of a mapped file, so that one compiled kernel serves for both."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
