"""Kernel helpers that search a buffer 32 bytes at a time, and copy from it."""

from typing import Any

import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gneiss_core.base.kernels import Bytes, helper

VECTOR_BYTES = 32


def allocate_bytes(size: int) -> Bytes:
    """Arrow's pool reuses its pages, where NumPy would take a page fault for each one."""
    return np.frombuffer(pa.allocate_buffer(size), np.uint8)


def _define_find_in_vector(typing_context: Any, data: Any, offset: Any, targets: Any) -> Any:
    """Index of the first of the 32 bytes at `offset` that is in the tuple `targets`, or 32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        byte, mask_type = ir.IntType(8), ir.IntType(VECTOR_BYTES)
        vector_type = ir.VectorType(byte, VECTOR_BYTES)
        address = builder.gep(context.make_array(data)(context, builder, arguments[0]).data, [arguments[1]])
        vector = builder.load(builder.bitcast(address, vector_type.as_pointer()), align=1)
        zero_indices = ir.Constant(ir.VectorType(ir.IntType(32), VECTOR_BYTES), None)
        mask = mask_type(0)
        for target in cgutils.unpack_tuple(builder, arguments[2]):
            first = builder.insert_element(vector_type(None), builder.trunc(target, byte), ir.IntType(32)(0))
            matches = builder.icmp_unsigned("==", vector, builder.shuffle_vector(first, first, zero_indices))
            mask = builder.or_(mask, builder.bitcast(matches, mask_type))
        return builder.zext(builder.cttz(mask, ir.IntType(1)(0)), ir.IntType(64))

    return types.int64(data, types.int64, types.UniTuple(types.int64, len(targets))), generate


def _define_copy_bytes(typing_context: Any, target: Any, target_offset: Any, data: Any, start: Any, end: Any) -> Any:
    """memcpy of `data[start:end]`. Returns the offset in `target` after the copy."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        destination = builder.gep(context.make_array(target)(context, builder, arguments[0]).data, [arguments[1]])
        source = builder.gep(context.make_array(data)(context, builder, arguments[2]).data, [arguments[3]])
        length = builder.sub(arguments[4], arguments[3])
        cgutils.raw_memcpy(builder, destination, source, length, 1)
        return builder.add(arguments[1], length)

    return types.int64(target, types.int64, data, types.int64, types.int64), generate


_find_in_vector: Any = intrinsic(_define_find_in_vector)
copy_bytes: Any = intrinsic(_define_copy_bytes)


@helper
def find_any(data: Bytes, position: int, end: int, targets: tuple[int, ...]) -> int:
    """Return the offset of the first byte from `position` that is in `targets`, or `end`."""
    while position + VECTOR_BYTES <= end:
        index: int = _find_in_vector(data, position, targets)
        if index < VECTOR_BYTES:
            return position + index
        position += VECTOR_BYTES
    while position < end and data[position] not in targets:
        position += 1
    return position
