"""Between NumPy's arrays and dtypes and the engine's tensors and types."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from suture import _core
from suture._errors import UsageError

Array = NDArray[Any]
DType = np.dtype[Any] | str
Size = int | str | None

# The dtypes that NumPy lacks, with the names that the package ml_dtypes has for them, and their bits.
_EXTRA = {
    "bfloat16": ("bfloat16", 16),
    "float8e4m3fn": ("float8_e4m3fn", 8),
    "float8e4m3fnuz": ("float8_e4m3fnuz", 8),
    "float8e5m2": ("float8_e5m2", 8),
    "float8e5m2fnuz": ("float8_e5m2fnuz", 8),
    "float8e8m0": ("float8_e8m0fnu", 8),
    "float4e2m1": ("float4_e2m1fn", 4),
    "int4": ("int4", 4),
    "uint4": ("uint4", 4),
    "int2": ("int2", 2),
    "uint2": ("uint2", 2),
}
_ENGINE_NAMES = {numpy_name: name for name, (numpy_name, _) in _EXTRA.items()}


def dtype_named(name: str) -> DType | None:
    if not name:
        return None
    return name if name in _EXTRA or name == "string" else np.dtype(name)


def dtype_name(dtype: Any) -> str:
    """Takes a name, or a dtype of NumPy or PyTorch."""
    if dtype is None:
        return ""
    if isinstance(dtype, str) or type(dtype).__module__ == "torch":
        name = str(dtype).removeprefix("torch.")
    else:
        name = "string" if np.dtype(dtype).kind in "OSUT" else np.dtype(dtype).name
    return _ENGINE_NAMES.get(name, name)


def shape_of(native: _core.Type) -> tuple[Size, ...] | None:
    sizes = native.shape
    return None if sizes is None else tuple(None if size == "?" else size for size in sizes)


def native_type(dtype: Any, shape: Sequence[Size] | None) -> _core.Type:
    if isinstance(shape, str):
        raise UsageError(f"a shape is a sequence of sizes, such as ['batch', 3], not {shape!r}")
    return _core.Type(dtype_name(dtype), None if shape is None else ["?" if size is None else size for size in shape])


def _extra_dtype(name: str) -> Any:
    try:
        import ml_dtypes

        return getattr(ml_dtypes, _EXTRA[name][0])
    except (ImportError, AttributeError):
        raise UsageError(f"NumPy has no {name}. Install a recent ml_dtypes, which adds it.") from None


def array_of(tensor: _core.Tensor) -> Array:
    """Read-only, and over the tensor's own bytes unless they are strings or packed."""
    name, shape = tensor.dtype(), tensor.shape()
    array: Array
    if name == "string":
        array = np.array(tensor.strings(), dtype=object)
    elif name in _EXTRA:
        array, bits = tensor.data(), _EXTRA[name][1]
        if bits < 8:
            fields = array[:, None] >> np.arange(0, 8, bits, dtype=np.uint8)
            array = (fields & (2**bits - 1)).reshape(-1)[: math.prod(shape)]
        array = array.view(_extra_dtype(name))
    else:
        array = tensor.data().view(name)
    array.flags.writeable = False
    return array.reshape(shape)


def tensor_of(values: ArrayLike) -> _core.Tensor:
    array = np.asarray(values)
    name = dtype_name(array.dtype)
    if name == "string":
        if not all(isinstance(each, str | bytes) for each in array.flat):
            raise UsageError(f"a tensor holds numbers or strings, and cannot be made of this {type(values).__name__}")
        return _core.Tensor.from_strings(array.shape, array.reshape(-1).tolist())
    native_order = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    data = np.ascontiguousarray(native_order).reshape(-1).view(np.uint8)
    if name in _EXTRA and (bits := _EXTRA[name][1]) < 8:
        fields = np.pad(data & (2**bits - 1), (0, -data.size % (8 // bits))).reshape(-1, 8 // bits)
        data = (fields << np.arange(0, 8, bits, dtype=np.uint8)).sum(axis=1, dtype=np.uint8)
    return _core.Tensor.from_bytes(name, array.shape, data)


def tensor_like(values: ArrayLike, dtype: DType | None) -> _core.Tensor:
    """Python's numbers have no dtype of their own, so they take this one where it can hold their kind."""
    array = np.asarray(values)
    if hasattr(values, "dtype") or array.dtype.kind not in "iuf":
        return tensor_of(array)
    if isinstance(dtype, np.dtype) and (dtype.kind == "f" or (dtype.kind in "iu" and array.dtype.kind != "f")):
        return tensor_of(np.array(values, dtype))
    return tensor_of(array.astype(np.float32) if array.dtype.kind == "f" else array)
