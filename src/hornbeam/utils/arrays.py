"""Annotations that give an array's dtype and dimensions, from which compiled functions get their signatures.

An array of records is `Annotated[Array, DTYPE]`, and one of its elements is `Annotated[Record, DTYPE]`.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class ArrayType(NamedTuple):
    """The type of a C-contiguous array."""

    dtype: Any
    ndim: int = 1
    is_writable: bool = True


type BoolArray = Annotated[NDArray[Any], ArrayType(np.bool_)]
type Float64Array = Annotated[NDArray[Any], ArrayType(np.float64)]
type Float64Array2D = Annotated[NDArray[Any], ArrayType(np.float64, 2)]
type Float64Array3D = Annotated[NDArray[Any], ArrayType(np.float64, 3)]
type Int32Array = Annotated[NDArray[Any], ArrayType(np.int32)]
type Int64Array = Annotated[NDArray[Any], ArrayType(np.int64)]
type Int64Array2D = Annotated[NDArray[Any], ArrayType(np.int64, 2)]
type UInt8Array = Annotated[NDArray[Any], ArrayType(np.uint8)]
type UInt8Array2D = Annotated[NDArray[Any], ArrayType(np.uint8, 2)]
type UInt16Array2D = Annotated[NDArray[Any], ArrayType(np.uint16, 2)]
type UInt32Array = Annotated[NDArray[Any], ArrayType(np.uint32)]
type UInt32Array2D = Annotated[NDArray[Any], ArrayType(np.uint32, 2)]
type UInt64Array = Annotated[NDArray[Any], ArrayType(np.uint64)]

type ReadOnlyFloat32Array = Annotated[NDArray[Any], ArrayType(np.float32, is_writable=False)]
type ReadOnlyFloat64Array = Annotated[NDArray[Any], ArrayType(np.float64, is_writable=False)]
type ReadOnlyFloat64Array2D = Annotated[NDArray[Any], ArrayType(np.float64, 2, is_writable=False)]
type ReadOnlyInt32Array = Annotated[NDArray[Any], ArrayType(np.int32, is_writable=False)]
type ReadOnlyInt64Array = Annotated[NDArray[Any], ArrayType(np.int64, is_writable=False)]
type ReadOnlyUInt32Array = Annotated[NDArray[Any], ArrayType(np.uint32, is_writable=False)]
