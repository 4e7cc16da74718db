"""Views, copies and DLPack, against NumPy and PyTorch."""

import ctypes
import sys
from ctypes import c_char_p, c_int, c_int64, c_void_p, py_object

import numpy as np
import pytest
from arrays import BFLOAT16, NUMPY_TYPES, Array, Failure, assert_same, random_array, sizes


def random_shape(rng, count):
    shape = [1] * rng.integers(1, 5)
    for prime in range(2, count + 1):
        while count % prime == 0:
            shape[rng.integers(len(shape))] *= prime
            count //= prime
    return shape if count else [0, *shape]


def random_view(rng, array):
    """A function of ours, its arguments, and NumPy's view or None if there can be none."""
    rank = array.ndim
    axis = int(rng.integers(-rank, rank)) if rank else 0
    before = (slice(None),) * (axis % max(rank, 1))
    kind = rng.integers(8) if rank else 0
    if kind == 1:
        start, stop = (int(bound) for bound in rng.choice([-(2**63), 2**63 - 1, *range(-7, 8)], 2))
        step = int(rng.choice([-(2**63), -3, -2, -1, 1, 1, 2, 3, 2**63 - 1]))
        return "slice", [axis, *map(c_int64, (start, stop, step))], array[(*before, slice(start, stop, step))]
    if kind == 2 and array.shape[axis]:
        index = int(rng.integers(-array.shape[axis], array.shape[axis]))
        return "select", [axis, c_int64(index)], array[(*before, index, ...)]
    if kind == 3:
        axes = rng.permutation(rank)
        return "transpose", [rank, sizes(axes)], array.transpose(axes)
    if kind == 4 and rank > 1:
        offset, axes = int(rng.integers(-3, 4)), rng.permutation(rank)[:2].tolist()
        return "diagonal", [c_int64(offset), *axes], array.diagonal(offset, *axes)
    if kind == 5:
        shape = [2, *(3 if size == 1 else size for size in array.shape)]
        return "broadcast_to", [len(shape), sizes(shape)], np.broadcast_to(array, shape)
    if kind == 6:
        shape = random_shape(rng, array.size)
        shape[0] = -1 if rng.random() < 0.3 else shape[0]
        try:
            return "reshape", [len(shape), sizes(shape)], array.reshape(shape, copy=False)
        except ValueError:
            return "reshape", [len(shape), sizes(shape)], None
    if kind == 7 and array.shape[axis] == 1:
        return "squeeze", [axis], array.squeeze(axis)
    if kind == 7:
        axes = rng.permutation(rank)[: rng.integers(rank + 1)] - rank
        return "flip", [len(axes), sizes(axes)], np.flip(array, axes)
    return "unsqueeze", [axis], np.expand_dims(array, axis)


@pytest.mark.parametrize("seed", range(4))
def test_chains_of_views(lz, seed):
    rng = np.random.default_rng(seed)
    for _ in range(400):
        want = random_array(rng, rng.choice(NUMPY_TYPES), rng.integers(1, 7, rng.integers(1, 5)))
        got = lz.wrap(want)
        for _ in range(5):
            name, arguments, view = random_view(rng, want)
            if view is None:
                with pytest.raises(Failure, match="clone it first"):
                    got.derive(name, *arguments)
                continue
            got, want = got.derive(name, *arguments), view
            assert_same(got.numpy(), want)
            assert_same(got.derive("clone").numpy(), want)
            assert want.size == 0 or got.address == want.ctypes.data
            assert lz.c.lz_array_is_contiguous(got) == want.flags.c_contiguous


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8", "c16"])
def test_copies_between_views_that_may_overlap(lz, dtype):
    rng = np.random.default_rng(5)

    def window(size):
        step = int(rng.choice([1, 1, 2, -1]))
        start = int(rng.integers(0, 90 - size * abs(step)))
        return slice(start, start + size * abs(step), abs(step)), step

    def view_of(array, windows, axes):
        view = array.transpose(axes)[tuple(part for part, _ in windows)]
        return view[tuple(slice(None, None, np.sign(step)) for _, step in windows)]

    got = random_array(rng, np.dtype(dtype), (90, 90, 90))
    want = got.copy()
    for _ in range(40):
        shape = rng.choice([1, 2, 5, 33, 40], 3)
        to, source = (([window(size) for size in shape], rng.permutation(3)) for _ in range(2))
        view_of(want, *to)[...] = view_of(want, *source).copy()
        lz.call("array_copy", lz.wrap(view_of(got, *to)), lz.wrap(view_of(got, *source)))
    assert_same(got, want)


def capsule_function(name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((f"PyCapsule_{name}", ctypes.pythonapi))


new_capsule = capsule_function("New", py_object, c_void_p, c_char_p, c_void_p)
capsule_pointer = capsule_function("GetPointer", c_void_p, py_object, c_char_p)
rename_capsule = capsule_function("SetName", c_int, py_object, c_char_p)
VERSIONED = "", b"dltensor_versioned", b"used_dltensor_versioned", (1, 0)
LEGACY = "_legacy", b"dltensor", b"used_dltensor", None
both_versions = pytest.mark.parametrize("version", [VERSIONED, LEGACY], ids=["versioned", "legacy"])


def borrow(lz, lender, version):
    suffix, name, used, number = version
    capsule = lender.__dlpack__(max_version=number)
    array = Array(lz, lz.make(f"array_from_dlpack{suffix}", c_void_p(capsule_pointer(capsule, name))))
    rename_capsule(capsule, used)
    return array


class Loan:
    def __init__(self, array, version):
        self.capsule = new_capsule(array.lz.make(f"array_to_dlpack{version[0]}", array), version[1], None)

    def __dlpack__(self, **_):
        return self.capsule

    def __dlpack_device__(self):
        return 1, 0


@both_versions
@pytest.mark.parametrize("dtype", NUMPY_TYPES, ids=str)
def test_dlpack_shares_numpys_memory_both_ways(lz, dtype, version):
    whole = random_array(np.random.default_rng(6), dtype, (4, 6))
    for original in (whole, whole[::-1, 1::2].T, whole[1, 2, ...], whole[:0]):
        references = sys.getrefcount(original)
        ours = borrow(lz, original, version)
        assert_same(ours.numpy(), original)
        back = np.from_dlpack(Loan(ours, version))
        del ours
        assert_same(back, original)
        assert original.size == 0 or back.ctypes.data == original.ctypes.data
        assert sys.getrefcount(original) > references
        del back
        assert sys.getrefcount(original) == references


def test_a_lent_tensor_reaches_numpy_without_a_copy(lz, ops):
    tensor = ops.arange("f4", 0, 100, 1)
    first, second = (Array(lz, lz.make("lend", tensor)) for _ in range(2))
    del tensor
    shared = np.from_dlpack(Loan(first, VERSIONED))
    assert_same(shared, np.arange(100, dtype="f4"))
    assert shared.ctypes.data == second.address
    assert not shared.flags.writeable


def test_dlpack_keeps_memory_read_only(lz):
    original = np.arange(3.0)
    original.flags.writeable = False
    ours = borrow(lz, original, VERSIONED)
    with pytest.raises(Failure, match="read-only"):
        lz.call("array_copy", ours, lz.wrap(np.zeros(3)))
    with pytest.raises(Failure, match="read-only"):
        Loan(ours, LEGACY)
    assert not np.from_dlpack(Loan(ours, VERSIONED)).flags.writeable


@both_versions
def test_dlpack_with_pytorchs_narrow_floats(lz, version):
    torch = pytest.importorskip("torch")
    for name in (BFLOAT16.name, "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e8m0fnu"):
        original = torch.tensor([[0.5, 1], [2, 8]]).to(getattr(torch, name)).T
        ours = borrow(lz, original, version)
        assert (ours.numpy().dtype.name, ours.numpy().astype(float).tolist()) == (name, [[0.5, 2], [1, 8]])
        back = torch.from_dlpack(Loan(ours, version))
        assert (back.dtype, back.data_ptr(), back.stride()) == (original.dtype, original.data_ptr(), (1, 2))
