"""What the Numba kernels share: how they are compiled, Arrow text as plain arrays, and threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any, cast

import numba
import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Offsets = NDArray[np.int64]

# Long enough to hide the cost of handing work to a thread, short enough to keep every core busy.
SLICE_BYTES = 1 << 19


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, keep the machine code on disk, and run without the GIL."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # there is nowhere to write, so each process compiles it
        compiled.enable_caching()
    return cast(Function, compiled)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Part of a kernel that allocates nothing. Without `_nrt`, passing it an array costs two atomic updates."""
    options: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
    return cast(Function, numba.njit(**options)(function))


def _prefetch_instruction(typing_context: Any, table: Any, index: Any) -> Any:
    """Asks the processor to start loading an item of a contiguous array, counted through all its rows."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(table)(context, builder, arguments[0])
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        address = builder.bitcast(builder.gep(array.data, [arguments[1]]), pointer)
        prototype = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], prototype)
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # read, keep in all caches, data

    return types.void(table, types.uint64), generate


prefetch: Any = intrinsic(_prefetch_instruction)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Numba compiles once for writable arrays and again for read-only ones, so kernels get only the latter."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def text_buffers(texts: pa.Array) -> tuple[Bytes, Offsets]:
    """The UTF-8 bytes of a string array, uncopied, and the offsets between which each text lies."""
    texts = texts.cast(pa.large_string())
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets or bytes(8), np.int64)[texts.offset : texts.offset + len(texts) + 1]
    return read_only(np.frombuffer(data or b"", np.uint8)), read_only(bounds)


@cache
def all_cores() -> int:
    """Within this process's affinity, and its container's quota."""
    import loky

    return int(loky.cpu_count())


def map_texts(
    function: Callable[[Bytes, Offsets], NDArray[Any]], texts: pa.Array, workers: int | None = None
) -> NDArray[Any]:
    """Run a kernel that gives one row a text, on slices of about equal size in bytes.

    Threads of our own, because Numba's default parallel layer aborts when two visitors call it at once.
    """
    data, offsets = text_buffers(texts)
    workers = workers or all_cores()
    if workers == 1 or offsets[-1] - offsets[0] <= SLICE_BYTES:
        return function(data, offsets)
    cuts = np.searchsorted(offsets, np.arange(offsets[0], offsets[-1], SLICE_BYTES))
    slices = [offsets[first : last + 1] for first, last in pairwise(np.union1d(cuts, [len(texts)]))]
    with ThreadPoolExecutor(workers) as pool:
        return np.concatenate(list(pool.map(lambda bounds: function(data, bounds), slices)))
