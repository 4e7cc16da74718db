"""Random programs of many different ops, each computed at once, against NumPy.

The elements are small whole numbers, so every result is exact whatever is fused or reordered."""

import os

import numpy as np
import pytest
from tensors import check, strided

SIZES = [0, 1, 1, 2, 2, 3, 3, 4, 5, 8, 9, 17, 33, 70]
PROGRAMS = int(os.environ.get("LAZULI_RANDOM_PROGRAMS", "300"))


class Program:
    """Each method takes a tensor and its value in NumPy, and gives another such pair."""

    def __init__(self, ops, seed):
        self.ops, self.rng = ops, np.random.default_rng(seed)
        self.dtype = np.dtype(self.pick(["f4", "f4", "f8", "i4", "i8", "i2"]))
        self.values = [self.data([self.pick(SIZES[1:]) for _ in range(self.pick([1, 2, 2, 3]))])]

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def axis(self, x):
        return self.pick(range(x.ndim))

    def data(self, shape):
        x = self.rng.integers(-3, 4, shape).astype(self.dtype)
        return self.ops.tensor(self.pick([x, x, strided(x)])), x

    def partner(self, x):
        fitting = [pair for pair in self.values if pair[1].shape == x.shape]
        return self.pick([*fitting, self.data([self.pick([1, size]) for size in x.shape])])

    def binary(self, t, x):
        name, oracle = self.pick([("add", np.add), ("mul", np.multiply), ("maximum", np.maximum)])
        u, y = self.partner(x)
        return self.ops.apply(name, t, u), oracle(x, y)

    def choose(self, t, x):
        u, y = self.partner(x)
        return self.ops.where(self.ops.less(t, u), self.ops.neg(t), u), np.where(x < y, -x, y)

    def reduce(self, t, x):
        name, keep = self.pick(["sum", "max"]) if x.size else "sum", self.pick([False, True])
        axes = tuple({self.axis(x), self.axis(x)})
        return self.ops.apply(name, t, axes, keep), getattr(np, name)(x, axes, keepdims=keep)

    def centre(self, t, x):
        axis = self.axis(x)
        return self.ops.sub(t, self.ops.sum(t, [axis], True)), x - x.sum(axis, keepdims=True)

    def scan(self, t, x):
        axis = self.axis(x)
        return self.ops.cumsum(t, axis, True, False), x.cumsum(axis) - x

    def sort(self, t, x):
        axis = self.axis(x)
        return self.ops.sort(t, axis, False), np.sort(x, axis)

    def transpose(self, t, x):
        axes = self.rng.permutation(x.ndim).tolist()
        return self.ops.transpose(t, axes), x.transpose(axes)

    def reshape(self, t, x):
        shape = self.pick([x.shape[::-1], (x.size,), (x.shape[0], 1, int(np.prod(x.shape[1:])))])
        return self.ops.reshape(t, shape), x.reshape(shape)

    def slice(self, t, x):
        axis, step = self.axis(x), self.pick([1, 1, 2, 3, -1, -2])
        start, stop = (self.pick([0, 1, 2]), self.pick([-1, 99]))[:: np.sign(step)]
        return self.ops.slice(t, axis, start, stop, step), x[
            (slice(None),) * axis + (slice(start, stop, step),)
        ]

    def pad(self, t, x):
        widths = self.rng.integers(0, 3, (x.ndim, 2))
        if min(x.shape) > 2 and self.pick([False, True]):
            return self.ops.mirror_pad(t, widths.ravel().tolist(), 0), np.pad(x, widths, "reflect")
        fill = self.dtype.type(2)
        return self.ops.pad(t, widths.ravel().tolist(), fill), np.pad(x, widths, constant_values=fill)

    def concat(self, t, x):
        axis = self.axis(x)
        u, y = self.data([self.pick(SIZES) if i == axis else size for i, size in enumerate(x.shape)])
        return self.ops.concat([t, u, t], axis), np.concatenate([x, y, x], axis)

    def tile(self, t, x):
        multiples = [self.pick([1, 1, 2, 3]) for _ in x.shape]
        return self.ops.tile(t, multiples), np.tile(x, multiples)

    def take(self, t, x):
        axis = self.axis(x)
        indices = self.rng.integers(max(x.shape[axis], 1), size=self.pick(SIZES) if x.shape[axis] else 0)
        return self.ops.take(t, indices, axis), x.take(indices, axis)

    def segments(self, t, x):
        segments, sums = self.rng.integers(5, size=len(x)), np.zeros((5, *x.shape[1:]), x.dtype)
        np.add.at(sums, segments, x)
        return self.ops.segment_sum(t, segments, 5), sums

    def update(self, t, x):
        axis, y = self.axis(x), x.copy()
        size = x.shape[axis] // self.pick([2, 6])
        starts = [x.shape[axis] - size if i == axis else 0 for i in range(x.ndim)]
        np.moveaxis(y, axis, 0)[starts[axis] :] = np.moveaxis(x, axis, 0)[:size]
        return self.ops.update_slice(t, self.ops.slice(t, axis, 0, size, 1), starts), y

    def product(self, t, x):
        if x.ndim > 1 and self.pick([False, True]):
            return self.ops.matmul(t, self.ops.swap_axes(t, -1, -2)), x @ x.swapaxes(-1, -2)
        u, y = self.data([x.shape[-1], self.pick(SIZES)])
        return self.ops.matmul(t, u), x @ y

    def grow(self):
        t, x = self.pick(self.values[-3:])
        x = x.astype("i8")
        if not x.ndim:
            t, x = self.ops.unsqueeze(t, 0), x[None]
        if abs(x).max(initial=0) > 10:
            t, x = self.ops.rem(t, self.dtype.type(7)), np.fmod(x, 7)
        t, x = self.pick(self.STEPS)(self, t, x)
        if x.size < 20000 and abs(x).max(initial=0) < 150:
            self.values.append((t, np.asarray(x).astype(self.dtype)))

    STEPS = (
        *(binary, binary, binary, choose, reduce, centre, scan, sort, product, product),
        *(transpose, reshape, slice, pad, concat, tile, take, segments, update),
    )


@pytest.mark.parametrize("first", range(0, PROGRAMS, 50))
def test_random_programs(ops, first):
    for seed in range(first, first + 50):
        print("seed", seed)
        program = Program(ops, seed)
        for _ in range(seed % 20 + 2):
            program.grow()
        wanted = [program.values[-1], program.pick(program.values), program.pick(program.values)]
        program.values.clear()
        ops.eval([tensor for tensor, _ in wanted])
        for tensor, value in wanted:
            check(tensor, value)
