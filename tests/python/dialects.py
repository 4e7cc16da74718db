"""Writing small programs in MLIR's own dialects, and asking MLIR 19 about them."""

import re
import shutil
import subprocess
from ctypes import c_size_t, c_void_p

import numpy as np
import pytest
from arrays import Array, Failure

ELEMENTS = {"bool": "i1", "bfloat16": "bf16", "complex64": "complex<f32>"}


def element(dtype):
    dtype = np.dtype(dtype)
    return ELEMENTS.get(dtype.name) or {"f": "f", "i": "i", "u": "ui"}[dtype.kind] + str(8 * dtype.itemsize)


def type_of(value, dynamic=False):
    """A Python int is an index, a NumPy scalar is a scalar, and an array is a tensor."""
    if isinstance(value, int):
        return "index"
    if isinstance(value, np.generic):
        return element(value.dtype)
    return f"tensor<{''.join('?x' if dynamic else f'{size}x' for size in value.shape)}{element(value.dtype)}>"


def function(body, arguments, results, dynamic=False):
    """@main of named arguments, whose body leaves its results in %r, %r1, %r2 and so on.

    In the body, T(name) is the type of an argument or result, and <n> is a size that is `?` if dynamic.
    """
    named = {f"r{i or ''}": value for i, value in enumerate(results)}
    types = {name: type_of(value, dynamic) for name, value in (arguments | named).items()}
    body = re.sub(r"T\((\w+)\)", lambda match: types[match[1]], body)
    body = re.sub(r"<(\d+)>", lambda match: "?" if dynamic else match[1], body)
    returned = ", ".join(types[name] for name in named)
    return (
        f"func.func @main({', '.join(f'%{name}: {types[name]}' for name in arguments)}) -> ({returned}) {{\n"
        + "".join(f"  %c{i} = arith.constant {i} : index\n" for i in range(4))
        + f"  {body}\n  return {', '.join(f'%{name}' for name in named)} : {returned}\n}}\n"
    )


def mlir_opt(text, *flags):
    if not shutil.which("mlir-opt-19"):
        pytest.skip("mlir-opt-19 is not installed (mlir-19-tools)")
    return subprocess.run(["mlir-opt-19", *flags], input=text, capture_output=True, text=True)


class Program:
    """Loaded once, and called with NumPy arrays."""

    def __init__(self, lz, text, n_results=1):
        self.lz, self.n_results, self.handle = lz, n_results, None
        self.handle = lz.make("program_parse", b"test.mlir", text.encode(), c_size_t(len(text.encode())))

    def __del__(self):
        self.lz.c.lz_program_free(self.handle)

    def __call__(self, *arguments):
        arrays = [self.lz.wrap(np.asarray(argument)) for argument in arguments]
        given = (c_void_p * len(arrays))(*(array._as_parameter_ for array in arrays))
        results = (c_void_p * self.n_results)()
        entry = self.lz.make("program_find", self.handle, None)
        self.lz.call("entry_call", entry, None, len(given), given, len(results), results)
        return [Array(self.lz, c_void_p(result)).numpy() for result in results]


def parses(lz, text):
    try:
        Program(lz, text)
    except Failure:
        return False
    return True
