"""Between the library's arrays and those of NumPy and DLPack."""

import ctypes
import functools
import itertools
import math
import weakref
from ctypes import c_char_p, c_int64, c_void_p, py_object
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

from lazuli._library import Device, Type, library, made_by

HOST = Device()

_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex", "bf": "bfloat", "bool": "bool"}

_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_rename_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, py_object, c_char_p)(
    ("PyCapsule_SetName", ctypes.pythonapi)
)


def _dtype_named(name: str) -> np.dtype[Any]:
    """Our "u8" is NumPy's uint8, and our "f8e4m3fn" is ml_dtypes' float8_e4m3fn."""
    kind = "".join(itertools.takewhile(str.isalpha, name))
    full = _KINDS[kind] + name.removeprefix(kind).lower().replace("e", "_e", 1)
    return np.dtype(getattr(ml_dtypes, full, full))


@functools.cache
def dtypes() -> list[np.dtype[Any]]:
    """By lz_dtype."""
    names = itertools.takewhile(bool, map(library().lz_dtype_name, itertools.count()))
    return [_dtype_named(name.decode()) for name in names]


def view(address: int | None, of: Type, owner: object = None) -> npt.NDArray[Any]:
    """Dense row-major memory as an array, which keeps the owner alive."""
    dtype, shape = dtypes()[of.dtype], of.shape[: of.rank]
    if not address or 0 in shape:
        return np.empty(shape, dtype)
    memory: Any = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    memory.owner = owner
    return np.frombuffer(memory, dtype).reshape(shape)


class Array:
    """Owns a reference to an lz_array, and keeps alive whatever lent it its memory."""

    def __init__(self, handle: c_void_p, lender: object = None) -> None:
        self.handle = handle
        self._lender = lender
        weakref.finalize(self, library().lz_array_drop, handle).atexit = False

    @staticmethod
    def of_numpy(array: npt.NDArray[Any]) -> "Array":
        dtype = array.dtype.newbyteorder("=") if not array.dtype.isnative else array.dtype
        if dtype not in dtypes():
            raise TypeError(f"Lazuli has no element type for {array.dtype}")
        array = np.require(array, dtype, ["ALIGNED"])
        if dtype == np.bool_:  # NumPy takes any byte but 0 as true, and the library only 1
            array = np.asarray(array.view(np.uint8) != 0)
        if any(stride % dtype.itemsize for stride in array.strides):
            array = array.copy()
        sizes = c_int64 * array.ndim
        strides = sizes(*(stride // dtype.itemsize for stride in array.strides))
        layout = dtypes().index(dtype), array.ndim, sizes(*array.shape), strides
        return Array(made_by(library().lz_array_wrap, array.ctypes.data, *layout, None, None), array)

    @staticmethod
    def of_dlpack(producer: Any) -> "Array":
        capsule = producer.__dlpack__()
        handle = made_by(library().lz_array_from_dlpack_legacy, _capsule_pointer(capsule, b"dltensor"))
        _rename_capsule(capsule, b"used_dltensor")
        return Array(handle)

    def on(self, device: Device) -> "Array":
        """The same memory if it is there already, and otherwise a copy."""
        return Array(made_by(library().lz_array_to_device, self.handle, device), self._lender)

    def numpy(self) -> npt.NDArray[Any]:
        """Of a dense array. On the CPU nothing is copied."""
        host = self.on(HOST)
        return view(library().lz_array_data(host.handle), library().lz_array_type_of(host.handle), host)
