"""Machine instructions that Numba does not expose. Each has a pure Python equivalent that specifies it."""

import threading
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic, overload

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_INLINE_OPTIONS = {"forceinline": True, "_nrt": False}
_interpreter_lock = threading.Lock()


def add_values(sums: Any, index: int, values: tuple[float, ...]) -> None:
    """Add `values` to the consecutive `sums` from `index`, as one vector."""
    for offset, value in enumerate(values):
        sums[index + offset] += value


def prefetch(array: Any, index: int) -> None:
    """Prefetch `array[index]` into the CPU cache, without blocking."""


def count_trailing_zeros(bits: int) -> int:
    """Return the index of the lowest set bit of `bits`, which must not be 0."""
    return (int(bits) & -int(bits)).bit_length() - 1


def load_atomically(array: Any, index: int) -> int:
    """Return `array[index]`, an int64. The writes that preceded its last swap are then visible to this thread."""
    return int(array[index])


def compare_and_swap(array: Any, index: int, expected: int, value: int) -> bool:
    """Atomically set `array[index]`, an int64, to `value` if it equals `expected`. Return whether it did."""
    with _interpreter_lock:
        if is_equal := bool(array[index] == expected):
            array[index] = value
        return is_equal


def _define_add_values(_: Any, address: Any, values: Any) -> Any:
    def generate_code(_: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.Constant(ir.VectorType(ir.DoubleType(), len(values)), None)
        for lane in range(len(values)):
            vector = builder.insert_element(vector, builder.extract_value(arguments[1], lane), _INT32(lane))
        pointer = builder.inttoptr(arguments[0], vector.type.as_pointer())
        builder.store(builder.fadd(builder.load(pointer, align=8), vector), pointer, align=8)

    return numba.void(numba.intp, numba.types.UniTuple(numba.float64, len(values))), generate_code


def _define_prefetch(_: Any, address: Any) -> Any:
    def generate_code(_: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, _INT32, _INT32, _INT32])
        read_access, max_locality, data_cache = _INT32(0), _INT32(3), _INT32(1)
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=function_type)
        builder.call(function, [pointer, read_access, max_locality, data_cache])

    return numba.void(numba.intp), generate_code


def _define_count_trailing_zeros(_: Any, bits: Any) -> Any:
    def generate_code(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_zero_undefined = ir.IntType(1)(1)
        return builder.cttz(arguments[0], is_zero_undefined)

    return numba.uint64(numba.uint64), generate_code


def _define_load(_: Any, address: Any) -> Any:
    def generate_code(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(builder.inttoptr(arguments[0], _INT64.as_pointer()), "acquire", 8, typ=_INT64)

    return numba.int64(numba.intp), generate_code


def _define_swap(_: Any, address: Any, expected: Any, value: Any) -> Any:
    def generate_code(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], _INT64.as_pointer())
        return builder.extract_value(builder.cmpxchg(pointer, arguments[1], arguments[2], "acq_rel", "acquire"), 1)

    return numba.boolean(numba.intp, numba.int64, numba.int64), generate_code


_compiled_add_values = intrinsic(_define_add_values)
_compiled_prefetch = intrinsic(_define_prefetch)
_compiled_count_trailing_zeros = intrinsic(_define_count_trailing_zeros)
_compiled_load = intrinsic(_define_load)
_compiled_swap = intrinsic(_define_swap)


def _add_values(sums: Any, index: int, values: tuple[float, ...]) -> None:
    _compiled_add_values(numba.intp(sums.ctypes.data) + 8 * index, values)


def _prefetch(array: Any, index: int) -> None:
    _compiled_prefetch(numba.intp(array.ctypes.data) + array.itemsize * index)


def _count_trailing_zeros(bits: int) -> Any:
    return _compiled_count_trailing_zeros(bits)


def _load_atomically(array: Any, index: int) -> Any:
    return _compiled_load(numba.intp(array.ctypes.data) + 8 * index)


def _compare_and_swap(array: Any, index: int, expected: int, value: int) -> Any:
    return _compiled_swap(numba.intp(array.ctypes.data) + 8 * index, expected, value)


overload(add_values, _INLINE_OPTIONS, strict=False)(lambda *_: _add_values)
overload(prefetch, _INLINE_OPTIONS, strict=False)(lambda *_: _prefetch)
overload(count_trailing_zeros, _INLINE_OPTIONS, strict=False)(lambda *_: _count_trailing_zeros)
overload(load_atomically, _INLINE_OPTIONS, strict=False)(lambda *_: _load_atomically)
overload(compare_and_swap, _INLINE_OPTIONS, strict=False)(lambda *_: _compare_and_swap)
