"""Reductions, scans, sorts and products against NumPy and SciPy."""

import ctypes
import itertools

import numpy as np
import pytest
import scipy.special
from tensors import BOOLS, COMPLEX, FLOATS, NUMBERS, REALS, check, sample, strided, widen

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ORDERED = BOOLS + REALS
REDUCTIONS = {
    "sum": (NUMBERS, np.sum),
    "prod": (NUMBERS, np.prod),
    "mean": (FLOATS + COMPLEX, np.mean),
    "max": (ORDERED, np.max),
    "min": (ORDERED, np.min),
    "all": (BOOLS, np.all),
    "any": (BOOLS, np.any),
    "logsumexp": (FLOATS, scipy.special.logsumexp),
}


@pytest.mark.parametrize(
    ("name", "dtype"), [(name, dtype) for name in REDUCTIONS for dtype in REDUCTIONS[name][0]], ids=str
)
def test_reductions(ops, rng, name, dtype):
    oracle = REDUCTIONS[name][1]
    layouts = [((3, 2, 5), axes) for axes in [(), (1,), (-1, 0)]] + [((0, 3), (1,))]
    if name != "logsumexp":  # SciPy's makes a scalar a vector
        layouts.append(((), ()))
    if name not in ("max", "min", "logsumexp"):
        layouts.append(((0, 3), (0,)))
    for (shape, axes), keep in itertools.product(layouts, [False, True]):
        x = strided(sample(rng, dtype, shape, -2, 2))
        check(ops.apply(name, x, axes, keep), oracle(widen(x), axes, keepdims=keep), dtype, 16, 1)
    for shape in [(), (3, 4)] if f"{name}_all" in ops.table else []:
        x = sample(rng, dtype, shape, -2, 2)
        check(ops.apply(f"{name}_all", x), oracle(widen(x)), dtype, 16, 1)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_reductions_of_extreme_rows(ops, dtype):
    x = np.array([[-np.inf] * 3, [1, np.inf, 2], [np.nan, 9, np.nan], [3, np.nan, -1], [6e4] * 3]).astype(
        dtype
    )
    for name in ("max", "min", "logsumexp", "mean"):
        check(ops.apply(name, x, [1], False), REDUCTIONS[name][1](widen(x), 1), dtype, 2)
    check(ops.argmax(x, 1, False), np.argmax(widen(x), 1))
    check(ops.argmin(x, 1, False), np.argmin(widen(x), 1))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_variance_does_not_cancel(ops, rng, dtype):
    layouts = [((3, 40), (-1,)), ((0, 2), (1,)), ((0, 2), (0,)), ((), ())]
    for (shape, axes), correction in itertools.product(layouts, [0, 1]):
        x = strided(sample(rng, dtype, shape, 100, 104))
        want = np.var(widen(x), axes, ddof=correction, keepdims=True)
        check(ops.variance(x, axes, True, correction), want, dtype, 8)


@pytest.mark.parametrize("dtype", ORDERED, ids=str)
def test_argmax_and_argmin_find_the_first(ops, rng, dtype):
    for shape, axis, keep in [((40,), 0, False), ((3, 9, 4), -2, True), ((0, 3), 1, False)]:
        x = strided(sample(rng, "u1", shape).astype(dtype))
        check(ops.argmax(x, axis, keep), np.argmax(widen(x), axis, keepdims=keep))
        check(ops.argmin(x, axis, keep), np.argmin(widen(x), axis, keepdims=keep))


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
@pytest.mark.parametrize(("name", "oracle"), [("cumsum", np.cumulative_sum), ("cumprod", np.cumulative_prod)])
def test_scans(ops, rng, name, oracle, dtype):
    layouts = [((3, 9), -1), ((5, 2), 0), ((1, 2), 0), ((0, 2), 0)]
    for (shape, axis), exclusive, reverse in itertools.product(layouts, [False, True], [False, True]):
        x = strided(sample(rng, dtype, shape, -2, 2))
        turn = (lambda y, axis=axis: np.flip(y, axis)) if reverse else (lambda y: y)
        running = oracle(turn(widen(x)), axis=axis, include_initial=exclusive)
        want = turn(np.take(running, np.arange(shape[axis]), axis))
        check(ops.apply(name, x, axis, exclusive, reverse), want, dtype, 8, 2)


def stable_order(x, axis, descending):
    keys = widen(x).astype("f8")
    return np.argsort(-keys if descending else keys, axis, stable=True)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", ORDERED, ids=str)
def test_sorts_are_stable(ops, rng, dtype, descending):
    for shape, axis in [((70,), 0), ((3, 9, 2), -2), ((0, 3), 1), ((3, 0), 1), ((2, 1), 1)]:
        x = sample(rng, "i1" if dtype in FLOATS else dtype, shape).astype(dtype)  # with many ties
        x = strided(x)
        order = stable_order(x, axis, descending)
        check(ops.argsort(x, axis, descending), order)
        check(ops.sort(x, axis, descending), np.take_along_axis(x, order, axis))
        for k in {0, shape[axis] // 3, shape[axis]}:
            values, positions = ops.top_k(x, k, axis, descending)
            check(positions, np.take(order, np.arange(k), axis))
            check(values, np.take_along_axis(x, np.take(order, np.arange(k), axis), axis))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_floats_sort_in_total_order(ops, rng, dtype):
    ordered = np.array([-np.nan, -np.inf, -1, -0.0, 0.0, 1, np.inf, np.nan]).astype(dtype)
    shuffle = rng.permutation(8)
    x, order = ordered[shuffle], np.argsort(shuffle)
    check(ops.argsort(x, 0, False), order)
    check(ops.argsort(x, 0, True), order[::-1])
    check(ops.top_k(x, 5, 0, False)[1], order[:5])
    check(ops.top_k(x, 5, 0, True)[1], order[::-1][:5])


NONE, TOTAL_LESS, TOTAL_GREATER, LESS, GREATER = range(5)


@pytest.mark.parametrize(
    "comparators",
    [(TOTAL_LESS, NONE, NONE), (NONE, GREATER, TOTAL_LESS), (LESS, TOTAL_GREATER, LESS), (NONE,) * 3],
)
def test_operands_sort_lexicographically(ops, rng, comparators):
    operands = [sample(rng, "i1", (40, 2), -1, 1).astype(dtype) for dtype in ("i2", "f4", "f8")]
    keys = [
        x * (1 if c in (LESS, TOTAL_LESS) else -1) for x, c in zip(operands, comparators, strict=True) if c
    ]
    order = np.lexsort([np.indices((40, 2))[0], *keys[::-1]], axis=0)
    results = ops.sort_together(operands, (ctypes.c_int * 3)(*comparators), 0)
    for got, x in zip(results, operands, strict=True):
        check(got, np.take_along_axis(x, order, 0))


def test_zeros_tie_unless_the_order_is_total(ops):
    zeros, places = np.float32([0.0, -0.0, 0.0]), np.int32([0, 1, 2])
    for comparator, want in [(LESS, [0, 1, 2]), (TOTAL_LESS, [1, 0, 2])]:
        check(ops.sort_together([zeros, places], (ctypes.c_int * 2)(comparator, NONE), 0)[1], np.int32(want))


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_products(ops, rng, dtype):
    shapes = [
        ((5,), (5,)),
        ((5,), (5, 3)),
        ((3, 5), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5, 4)),
        ((3, 5), (2, 5, 4)),
        ((2, 1, 3, 5), (4, 5, 2)),
        ((3, 0), (0, 2)),
        ((0, 3), (3, 2)),
    ]
    for left, right in shapes:
        a, b = strided(sample(rng, dtype, left)), sample(rng, dtype, right)
        check(ops.matmul(a, b), widen(a) @ widen(b), dtype, 2, 40)
    a, b = sample(rng, dtype, (3, 4, 2)), strided(sample(rng, dtype, (2, 5, 3)))
    for axes in [((0, -1), (2, 0)), ((), ())]:
        check(ops.tensordot(a, b, *axes), np.tensordot(widen(a), widen(b), axes), dtype, 2, 40)


EQUATIONS = [
    ("ij,jk", (3, 4), (4, 5)),
    ("bij,bjk->kbi", (2, 3, 4), (2, 4, 5)),
    ("ji", (3, 4)),
    ("Ab,a", (3, 4), (2,)),
    ("ii", (4, 4)),
    ("iji->ij", (3, 2, 3)),
    ("iijij,jk->ik", (2, 2, 3, 2, 3), (3, 4)),
    ("ij->", (3, 4)),
    (",i", (), (3,)),
    ("ab,cd->ac", (2, 3), (4, 5)),
    ("i, i, i -> i", (3,), (3,), (3,)),
    ("ij,jk,kl,li->", (2, 3), (3, 4), (4, 5), (5, 2)),
    ("...ij,...jk", (2, 1, 3, 4), (5, 4, 2)),
    ("i...j,j->...i", (2, 3, 4, 5), (5,)),
    ("ij,ij->j", (1, 4), (3, 4)),
    ("ij,jk", (3, 0), (0, 2)),
]


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_einsum(ops, rng, dtype):
    for equation, *shapes in EQUATIONS:
        operands = [strided(sample(rng, dtype, shape, -2, 2)) for shape in shapes]
        check(ops.einsum(equation, operands), np.einsum(equation, *map(widen, operands)), dtype, 4, 40)
