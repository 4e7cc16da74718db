"""Ops on tensors that are large enough for vectors, blocks and threads, and for 64-bit indices."""

import ctypes

import numpy as np
import pytest
import scipy.special
from tensors import BFLOAT16, FLOATS, check, sample, strided, widen

SHAPES = [(40009,), (3, 20011), (1031, 67), (9001, 3), (37, 41, 43)]
TYPES = [np.dtype(code) for code in ("u1", "i2", "i4", "i8", BFLOAT16, "f4", "f8")]
each_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)
each_type = pytest.mark.parametrize("dtype", TYPES, ids=str)


@each_shape
@each_type
def test_along_each_axis(ops, rng, shape, dtype):
    x = sample(rng, "i1", shape, -50, 50).astype(dtype)  # whole numbers, so that sums are exact
    wide = widen(x)
    for axis in range(len(shape)):
        tensor = ops.tensor(strided(x) if axis else x)
        check(ops.sum(tensor, [axis], False), wide.sum(axis), dtype)
        check(ops.min(tensor, [axis], True), wide.min(axis, keepdims=True), dtype)
        check(ops.argmax(tensor, axis, False), wide.argmax(axis))
        check(ops.cumsum(tensor, axis, False, True), np.flip(np.flip(wide, axis).cumsum(axis), axis), dtype)
        order = wide.argsort(axis, stable=True)
        check(ops.argsort(tensor, axis, False), order)
        check(ops.top_k(tensor, 3, axis, False)[1], order.take(range(3), axis))
        check(ops.roll(tensor, axis, 2), np.roll(x, 2, axis))
        indices = sample(rng, "i4", (shape[axis] + 1,), -shape[axis], shape[axis] - 1)
        check(ops.take(tensor, indices, axis), x.take(indices, axis))
    check(ops.boolean_mask(x, wide > 40), x[wide > 40])
    segments, sums = sample(rng, "i4", shape[:1], 0, 6), np.zeros((7, *shape[1:]), wide.dtype)
    np.add.at(sums, segments, wide)
    check(ops.segment_sum(x, segments, 7), sums, dtype)


@each_shape
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_several_passes_over_a_row(ops, rng, shape, dtype):
    x = sample(rng, dtype, shape)
    wide = widen(x)
    for axis in range(len(shape)):
        check(ops.log_softmax(x, axis), scipy.special.log_softmax(wide, axis), dtype, 8, 1)
        check(ops.variance(x, [axis], False, 1), wide.var(axis, ddof=1), dtype, 64, 1)
    centred = wide - wide.mean(-1, keepdims=True)
    check(ops.layer_norm(x, None, None, 1), centred / np.sqrt(wide.var(-1, keepdims=True) + 1), dtype, 16, 1)


@each_type
def test_products(ops, rng, dtype):
    for left, right in [((131, 301), (301, 67)), ((2003,), (2003, 35)), ((5, 33, 70), (5, 70, 1))]:
        a, b = (sample(rng, "i1", shape).astype(dtype) for shape in (left, right))
        check(ops.matmul(strided(a), b), widen(a) @ widen(b), dtype)


@pytest.fixture(scope="module")
def vast():
    """More than 2^31 bytes. Pages that are never written take no memory."""
    x = np.zeros(3 * (2**30 // 3 * 2 + 1001), "u1")
    assert x.size > 2**31 + 100
    x[[5, 2**31 - 1, 2**31 + 7, -1]] = [3, 40, 200, 100]
    return x


def test_more_than_two_billion_elements_reduce(ops, vast):
    check(ops.sum_all(ops.cast(vast, "i8")), np.int64(343))
    check(ops.argmax(vast, 0, False), np.int64(2**31 + 7))
    check(ops.max(vast.reshape(3, -1), [1], False), np.uint8([3, 0, 200]))


def test_more_than_two_billion_elements_index(lz, ops, vast):
    places = np.int64([2**31 + 7, -1, 5, 2**31 - 1, 2**31])
    check(ops.take(vast, places, 0), vast[places])
    check(ops.take(vast, np.uint32([2**31 + 7]), 0), np.uint8([200]))
    check(ops.take(vast[::-1], places, 0), vast[::-1][places])
    check(ops.select(vast, 0, 2**31 + 7), np.uint8(200))
    check(ops.slice(vast, 0, 2**31 + 9, 2**31 - 4, -2), vast[2**31 + 9 : 2**31 - 4 : -2])
    check(ops.dynamic_slice(vast, [np.int64(2**31 - 2)], [20]), vast[2**31 - 2 :][:20])
    rows = vast.reshape(3, -1)
    check(ops.gather(rows, np.int32([[2, rows.shape[1] - 1]]), 0), np.uint8([100]))
    check(ops.take(ops.swap_axes(rows, 0, 1), np.int32([5, -1]), 0), rows.T[[5, -1]])
    lz.c.lz_array_is_indexable.restype = ctypes.c_bool
    assert not lz.c.lz_array_is_indexable(lz.wrap(vast), ctypes.c_int64(2**31 - 1))
