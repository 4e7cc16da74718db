"""The lazy API through ctypes: a whole binding, generated from the table behind lz_apply."""

import ctypes
import functools
import itertools
from ctypes import POINTER, Structure, c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p

import numpy as np
from arrays import BFLOAT16, DTYPES, Failure, sizes

TENSOR, TENSORS, INTEGER, INTEGERS, BOOL, DTYPE, REAL, STRING, ADDRESS = range(9)

BOOLS = [np.dtype("?")]
SIGNED = [np.dtype(code) for code in ("i1", "i2", "i4", "i8")]
UNSIGNED = [np.dtype(code) for code in ("u1", "u2", "u4", "u8")]
FLOATS = [np.dtype("f2"), BFLOAT16, np.dtype("f4"), np.dtype("f8")]
COMPLEX = [np.dtype("c8"), np.dtype("c16")]
INTS = SIGNED + UNSIGNED
REALS = INTS + FLOATS
NUMBERS = REALS + COMPLEX
EVERY = BOOLS + NUMBERS


class Argument(Structure):
    _fields_ = [("pointer", c_void_p), ("integer", c_int64), ("real", c_double)]


class Parameter(Structure):
    _fields_ = [("name", c_char_p), ("kind", c_int)]


class Operation(Structure):
    _fields_ = [
        ("name", c_char_p),
        ("parameters", POINTER(Parameter)),
        ("n_parameters", c_int),
        ("n_results", c_int),
        ("count_parameter", c_int),
    ]


class Window(Structure):
    _fields_ = [
        ("size", c_size_t),
        *[(name, c_int64 * 3) for name in ("strides", "dilations", "low", "high")],
        ("padding", c_int),
        *[(name, c_bool) for name in ("channels_first", "kernel_channels_first", "depthwise")],
        ("groups", c_int64),
    ]

    def __init__(self, **members):
        super().__init__(size=ctypes.sizeof(Window), **members)


class Tensor:
    """Owns one reference to an lz_tensor. lenders are the NumPy arrays that it may be borrowing."""

    def __init__(self, ops, pointer, lenders):
        self.ops, self._as_parameter_, self.lenders = ops, c_void_p(pointer), lenders

    def __del__(self):
        self.ops.c.lz_drop(self)

    @property
    def dtype(self):
        return DTYPES[self.ops.c.lz_tensor_dtype(self)]

    @property
    def physical_dtype(self):
        return DTYPES[self.ops.c.lz_tensor_physical_dtype(self)]

    @property
    def shape(self):
        return tuple(self.ops.c.lz_tensor_shape(self)[: self.ops.c.lz_tensor_rank(self)])

    def numpy(self):
        result = np.empty(self.shape, self.dtype)
        self.ops.read_data(self, result.dtype, result.size, result.ctypes.data)
        return result


class Ops:
    """ops.NAME(...) calls lz_NAME. A NumPy array stands for a tensor that borrows it."""

    def __init__(self, lz, device="cpu"):
        self.lz, self.c = lz, lz.c
        self.device = c_int64()  # the two members of an lz_device
        assert self.c.lz_device_find(device.encode(), ctypes.byref(self.device)) == 0
        assert self.c.lz_set_default_device(self.device) == 0
        self.c.lz_operation_at.restype = POINTER(Operation)
        self.c.lz_context_error.restype = c_char_p
        self.c.lz_tensor_shape.restype = POINTER(c_int64)
        rows = itertools.takewhile(bool, map(self.c.lz_operation_at, itertools.count()))
        self.table = {row.contents.name.decode(): row for row in rows}
        for name in self.table:
            setattr(self, name, functools.partial(self.apply, name))

    def tensor(self, value):
        if isinstance(value, Tensor):
            return value
        array = self.lz.wrap(np.asarray(value))
        if self.device:
            array = array.derive("to_device", self.device)
        tensor = self.apply("borrow", array._as_parameter_.value)
        tensor.lenders = [array]
        return tensor

    def argument(self, kind, value, alive):
        if value is None:
            return Argument()
        if kind == TENSOR:
            alive.append(self.tensor(value))
            return Argument(alive[-1]._as_parameter_)
        if kind == TENSORS:
            pointers = [self.argument(TENSOR, item, alive).pointer for item in value]
            alive.append((c_void_p * len(value))(*pointers))
        elif kind == INTEGERS:
            alive.append(sizes(value))
        elif kind == STRING:
            alive.append(ctypes.create_string_buffer(value.encode()))
        elif kind == ADDRESS:
            return Argument(value if isinstance(value, int) else ctypes.addressof(value))
        elif kind == REAL:
            return Argument(real=value)
        else:
            return Argument(integer=DTYPES.index(np.dtype(value)) if kind == DTYPE else value)
        return Argument(ctypes.addressof(alive[-1]), len(value))

    def apply(self, name, *values):
        row, alive = self.table[name], []
        kinds = [parameter.kind for parameter in row.contents.parameters[: row.contents.n_parameters]]
        arguments = [self.argument(kind, value, alive) for kind, value in zip(kinds, values, strict=True)]
        fixed = row.contents.n_results
        count = fixed if fixed >= 0 else arguments[row.contents.count_parameter].integer
        results = (c_void_p * count)()
        if self.c.lz_apply(None, row, len(kinds), (Argument * len(kinds))(*arguments), count, results):
            raise Failure(self.c.lz_context_error(None).decode())
        lenders = {id(one): one for item in alive if isinstance(item, Tensor) for one in item.lenders}
        tensors = [Tensor(self, result, list(lenders.values())) for result in results]
        return tensors[0] if fixed == 1 else tensors


def is_float(dtype):
    return dtype in FLOATS


def widen(array):
    """In the type in which an oracle should compute."""
    array = np.asarray(array)
    if array.dtype in FLOATS + COMPLEX:
        return array.astype(np.complex128 if array.dtype in COMPLEX else np.float64)
    return array


def sample(rng, dtype, shape, low=-4, high=4):
    """Random values in that range, as far as the type goes."""
    dtype = np.dtype(dtype)
    if dtype in BOOLS:
        return np.asarray(rng.random(shape) < 0.5)
    if dtype in INTS:
        return rng.integers(max(low, 0) if dtype in UNSIGNED else low, high + 1, shape).astype(dtype)
    values = np.asarray(rng.uniform(low, high, shape))
    return np.asarray(values + 1j * rng.uniform(-1, 1, shape) if dtype in COMPLEX else values).astype(dtype)


def strided(array):
    """The same values, laid out with the axes in reverse, gaps, and negative strides."""
    backing = np.zeros([2 * size + 1 for size in array.shape[::-1]], array.dtype).T
    view = backing[(*[slice(-2, None, -2) if size else slice(0) for size in array.shape], ...)]
    view[...] = array
    return view


def epsilon(dtype):
    return 2.0**-7 if dtype == BFLOAT16 else float(np.finfo(dtype).eps)


def check(tensor, want, dtype=None, ulps=0, scale=0):
    """The tensor has want's shape and values, to that many ulps of each value or else of scale."""
    got, want = tensor.numpy(), np.asarray(want)
    dtype = np.dtype(dtype or want.dtype)
    assert (got.dtype, got.shape) == (dtype, want.shape)
    with np.errstate(all="ignore"):
        want = want.astype(dtype)
        if not ulps or dtype not in FLOATS + COMPLEX:
            np.testing.assert_array_equal(widen(got), widen(want))
            return
        tiny = 2.0**-24 if dtype == np.float16 else 0
        tolerance = ulps * epsilon(dtype)
        np.testing.assert_allclose(widen(got), widen(want), rtol=tolerance, atol=tolerance * scale + tiny)
