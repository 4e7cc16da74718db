"""A program's function as a Python callable."""

import ctypes
import dataclasses
import os
import weakref
from ctypes import c_void_p
from typing import Any

import numpy as np

from lazuli._arrays import Array, dtypes
from lazuli._library import UNKNOWN, CallOptions, Type, library, made_by


@dataclasses.dataclass(frozen=True)
class ArrayType:
    """A declared type. None stands for a size, or a whole shape, that the program leaves open."""

    dtype: np.dtype[Any]
    shape: tuple[int | None, ...] | None

    def __str__(self) -> str:
        sizes = ["*"] if self.shape is None else ["?" if n is None else str(n) for n in self.shape]
        return f"{self.dtype}[{','.join(sizes)}]"


def _declared(of: Type) -> ArrayType:
    if of.rank == UNKNOWN:
        return ArrayType(dtypes()[of.dtype], None)
    return ArrayType(dtypes()[of.dtype], tuple(None if n == UNKNOWN else n for n in of.shape[: of.rank]))


def _argument(value: Any, declared: ArrayType) -> Array:
    """An array keeps its element type, which the library checks. Numbers take the declared one."""
    if isinstance(value, (np.ndarray, np.generic)):
        return Array.of_numpy(np.asarray(value))
    if hasattr(value, "__dlpack__"):
        return Array.of_dlpack(value)
    given = np.asarray(value)
    if given.dtype.kind in ("biufc" if declared.dtype.kind == "c" else "biuf"):
        converted = np.asarray(value, declared.dtype)
        may_round = declared.dtype.name.startswith(("float", "bfloat", "complex"))
        if may_round or np.array_equal(converted.astype(given.dtype), given):
            return Array.of_numpy(converted)
    raise TypeError(f"cannot pass a {type(value).__name__} of {given.dtype} as {declared}")


class Function:
    """Comes from `load` or `parse`. Any number of threads may call it at once.

    It takes NumPy arrays, objects with `__dlpack__`, and Python's numbers and lists. It returns a NumPy
    array, or a tuple of them unless the function has one result. It is compiled when it is first called,
    and again for each new set of shapes.
    """

    name: str
    arguments: tuple[ArrayType, ...]
    results: tuple[ArrayType, ...]

    def __init__(self, program: c_void_p, entry: str | None, device: str) -> None:
        weakref.finalize(self, library().lz_program_free, program).atexit = False
        self._entry = made_by(library().lz_program_find, program, entry.encode() if entry else None)
        self._options = CallOptions(ctypes.sizeof(CallOptions))
        library().lz_device_find(device.encode(), ctypes.byref(self._options.device))
        signature = library().lz_entry_signature(self._entry).contents
        self.name = library().lz_entry_name(self._entry).decode(errors="replace")
        self.arguments = tuple(map(_declared, signature.arguments[: signature.n_arguments]))
        self.results = tuple(map(_declared, signature.results[: signature.n_results]))

    def __copy__(self) -> "Function":
        """It never changes, and a second one would not keep the program alive."""
        return self

    def __deepcopy__(self, _: Any) -> "Function":
        return self

    def __repr__(self) -> str:
        arguments, results = (", ".join(map(str, types)) for types in (self.arguments, self.results))
        return f"<lazuli.Function {self.name}({arguments}) -> ({results})>"

    def __call__(self, *values: Any) -> Any:
        if len(values) != len(self.arguments):
            raise TypeError(f"{self.name} takes {len(self.arguments)} arguments, but was given {len(values)}")
        arrays = [array.on(self._options.device) for array in map(_argument, values, self.arguments)]
        given = (c_void_p * len(arrays))(*(array.handle for array in arrays))
        made = (c_void_p * len(self.results))()
        library().lz_entry_call(self._entry, ctypes.byref(self._options), len(given), given, len(made), made)
        results = tuple(map(Array.numpy, [Array(c_void_p(handle)) for handle in made]))
        return results[0] if len(results) == 1 else results


def load(path: str | os.PathLike[str], entry: str | None = None, *, device: str = "cpu") -> Function:
    """Reads a file of MLIR text or a StableHLO portable artifact. By default, the entry is main."""
    return Function(made_by(library().lz_program_load, os.fsencode(path)), entry, device)


def parse(program: str | bytes, entry: str | None = None, *, device: str = "cpu") -> Function:
    """As `load`, from the file's contents."""
    contents = program.encode() if isinstance(program, str) else bytes(program)
    return Function(made_by(library().lz_program_parse, None, contents, len(contents)), entry, device)
