"""Gradients through branches and loops, against the same in plain Python with PyTorch."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_void_p

import numpy as np
import pytest
import torch
from arrays import Failure
from gradients import check_gradients, gradient_of_sum
from tensors import Tensor

LIST = POINTER(c_void_p)


class Control:
    """lz_while and lz_cond, with Python functions as their callbacks."""

    def __init__(self, ops):
        self.ops, self.alive = ops, []

    def callback(self, function, *signature):
        self.alive.append(CFUNCTYPE(*signature)(function))
        return ctypes.cast(self.alive[-1], c_void_p).value

    def borrowed(self, pointers, count):
        for pointer in pointers[:count]:
            self.ops.c.lz_keep(c_void_p(pointer))
        return [Tensor(self.ops, pointer, []) for pointer in pointers[:count]]

    def store(self, values, places):
        for i, value in enumerate(values):
            self.alive.append(self.ops.tensor(value))
            places[i] = self.alive[-1]._as_parameter_.value
        return places[0]

    def loop(self, condition, body, *state):
        def ask(_, now):
            return self.store([condition(*self.borrowed(now, len(state)))], [None])

        def step(_, now, places):
            self.store(body(*self.borrowed(now, len(state))), places)

        ask, step = (
            self.callback(ask, c_void_p, c_void_p, LIST),
            self.callback(step, None, c_void_p, LIST, LIST),
        )
        self.alive.append(self.ops.apply("while", state, ask, step, None))
        return self.alive[-1]

    def repeat(self, count, body, *state):
        """body takes the counter first."""
        ops = self.ops
        count = np.int64(count) if isinstance(count, int) else count
        return self.loop(
            lambda i, *_: ops.less(i, count),
            lambda i, *x: [ops.add(i, np.int64(1)), *body(i, *x)],
            np.int64(0),
            *state,
        )[1:]

    def branch(self, condition, yes, no, count=1):
        sides = [lambda _, places, side=side: self.store(side(), places) for side in (yes, no)]
        sides = [self.callback(side, None, c_void_p, LIST) for side in sides]
        self.alive.append(self.ops.cond(condition, *sides, None, count))
        return self.alive[-1]


@pytest.fixture
def control(ops):
    return Control(ops)


@pytest.mark.parametrize("sign", [1, -1])
def test_only_the_branch_that_is_taken_has_a_say(ops, control, rng, sign):
    def ours(x, y):
        positive = ops.greater(ops.sum_all(x), np.float64(0))
        return control.branch(positive, lambda: [ops.sqrt(x), y], lambda: [ops.mul(x, y), ops.exp(x)], 2)

    def theirs(x, y):
        return [x.sqrt(), y] if x.sum() > 0 else [x * y, x.exp()]

    check_gradients(ops, ours, theirs, sign * rng.uniform(1, 2, 3), rng.normal(size=3), orders=3)


@pytest.mark.parametrize("trips", [0, 1, 5])
def test_a_recurrent_network(ops, control, rng, trips):
    def ours(h, w, inputs):
        def cell(i, h, w, outputs):
            row = ops.dynamic_slice(inputs, [i, np.int64(0)], [1, 3])
            h = ops.tanh(ops.add(ops.matmul(h, w), row))
            return h, w, ops.dynamic_update_slice(outputs, ops.softmax(h, 1), [i, np.int64(0)])

        return control.repeat(trips, cell, h, w, ops.zeros_like(inputs))[::2]

    def theirs(h, w, inputs):
        outputs = torch.zeros_like(inputs)
        for i in range(trips):
            h = (h @ w + inputs[i]).tanh()
            outputs[i] = h[0].softmax(0)
        return h, outputs

    check_gradients(
        ops, ours, theirs, rng.normal(size=(1, 3)), rng.normal(size=(3, 3)), rng.normal(size=(5, 3))
    )


def test_a_loop_that_ends_by_its_data(ops, control):
    def ours(a, b):
        return control.loop(
            lambda a, b: ops.less(a, np.float64(3)), lambda a, b: [b, ops.add(ops.sqrt(a), b)], a, b
        )

    def theirs(a, b):
        while a < 3:
            a, b = b, a.sqrt() + b
        return a, b

    check_gradients(ops, ours, theirs, np.array(0.3), np.array(0.2), orders=3)


def test_loops_and_branches_nest(ops, control, rng):
    def ours(x, w):
        def add_twice(x):
            return control.repeat(2, lambda _, x: [ops.add(x, w)], x)

        def outer(i, x):
            (x,) = control.repeat(2, lambda _, x: [ops.sin(ops.mul(x, w))], x)
            return control.branch(ops.equal(i, np.int64(1)), lambda: [ops.asinh(x)], lambda: add_twice(x))

        return control.repeat(3, outer, x)

    def theirs(x, w):
        for i in range(3):
            x = ((x * w).sin() * w).sin()
            x = x.asinh() if i == 1 else x + 2 * w
        return x

    check_gradients(ops, ours, theirs, *rng.normal(size=(2, 3)))


def test_a_stopped_gradient_stays_stopped_in_a_loop(ops, control):
    got = gradient_of_sum(
        ops, lambda x: control.repeat(2, lambda _, y: [ops.mul(y, ops.stop_gradient(y))], x)[0], 2.0
    )
    assert got == [8]


def test_an_endless_loop_in_a_branch_that_is_not_taken_does_not_run(ops, control):
    def function(x):
        def endless():
            return control.loop(lambda y: ops.equal(y, y), lambda y: [ops.sin(y)], x)

        return control.branch(ops.less(x, np.float64(0)), endless, lambda: [ops.square(x)])[0]

    assert gradient_of_sum(ops, function, 3.0) == [6]


def test_trips_that_vary_within_another_loop_are_refused(ops, control):
    def function(x):
        return control.repeat(3, lambda i, x: control.repeat(i, lambda _, x: [ops.sin(x)], x), x)[0]

    with pytest.raises(
        Failure, match="no gradient if its number of trips depends on the state of a loop around it"
    ):
        gradient_of_sum(ops, function, 1.0)
