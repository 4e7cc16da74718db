"""The C library, and the parts of its API that this package uses."""

import ctypes
import functools
import os
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

UNKNOWN = -1


class Error(Exception):
    """A failure that the library reports. `status` is its lz_status."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


class Device(ctypes.Structure):
    _fields_ = [("kind", c_int), ("index", ctypes.c_int32)]


class Type(ctypes.Structure):
    _fields_ = [("dtype", c_int), ("rank", c_int), ("shape", POINTER(c_int64))]


class Signature(ctypes.Structure):
    _fields_ = [
        ("n_arguments", c_int),
        ("n_results", c_int),
        ("arguments", POINTER(Type)),
        ("results", POINTER(Type)),
    ]


class CallOptions(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("device", Device),
        ("portable", ctypes.c_bool),
        ("unfused", ctypes.c_bool),
        ("no_cache", ctypes.c_bool),
        ("donated", c_void_p),
    ]


class CustomCall(ctypes.Structure):
    _fields_ = [
        ("signature", Signature),
        ("arguments", POINTER(c_void_p)),
        ("results", POINTER(c_void_p)),
        ("config", c_char_p),
    ]


CustomFunction = ctypes.CFUNCTYPE(c_void_p, POINTER(CustomCall), c_void_p)

# Each function's result, and then its arguments. A status is raised as an Error.
_STATUS = object()
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "lz_array_data": (c_void_p, c_void_p),
    "lz_array_drop": (None, c_void_p),
    "lz_array_from_dlpack_legacy": (_STATUS, c_void_p, c_void_p),
    "lz_array_to_device": (_STATUS, c_void_p, Device, c_void_p),
    "lz_array_type_of": (Type, c_void_p),
    "lz_array_wrap": (_STATUS, c_void_p, c_int, c_int, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p),
    "lz_custom_register": (_STATUS, c_char_p, CustomFunction, c_void_p),
    "lz_device_find": (_STATUS, c_char_p, c_void_p),
    "lz_dtype_name": (c_char_p, c_int),
    "lz_entry_call": (_STATUS, c_void_p, c_void_p, c_int, c_void_p, c_int, c_void_p),
    "lz_entry_name": (c_char_p, c_void_p),
    "lz_entry_signature": (POINTER(Signature), c_void_p),
    "lz_last_error": (c_char_p,),
    "lz_program_find": (_STATUS, c_void_p, c_char_p, c_void_p),
    "lz_program_free": (None, c_void_p),
    "lz_program_load": (_STATUS, c_char_p, c_void_p),
    "lz_program_parse": (_STATUS, c_char_p, c_char_p, c_size_t, c_void_p),
}


def library_path() -> Path:
    """The shared library, which is also the PJRT plugin. LAZULI_LIBRARY names another one."""
    return Path(os.environ.get("LAZULI_LIBRARY") or Path(__file__).parent / "lib" / "liblazuli.so")


def _raise_failure(status: Any, *_: Any) -> Any:
    if status:
        raise Error(library().lz_last_error().decode(errors="replace"), status)


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(library_path()))
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(loaded, name)
        function.argtypes = arguments
        function.restype = c_int if result is _STATUS else result
        if result is _STATUS:
            function.errcheck = _raise_failure
    return loaded


def made_by(function: Any, *arguments: Any) -> c_void_p:
    """What a function stores in its last argument."""
    handle = c_void_p()
    function(*arguments, ctypes.byref(handle))
    return handle
