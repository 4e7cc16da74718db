"""Random scalar code, with branches, loops and reads that may be out of range, against Python.

A program must fail exactly if an element that it really reads is out of range. That holds the proofs which
remove checks, and the masks under which branches run, to account.
"""

import itertools
import operator
import os
import random

import numpy as np
import pytest
from arrays import Failure
from dialects import Program

TABLE = np.arange(7 * 9).reshape(7, 9) * 5 % 13
BINARY = {"addi": operator.add, "subi": operator.sub, "minsi": min, "maxsi": max, "andi": operator.and_}
BY_CONSTANT = {
    "muli": operator.mul,
    "floordivsi": operator.floordiv,
    "ceildivsi": lambda x, y: -(-x // y),
    "remsi": lambda x, y: int(np.fmod(x, y)),
    "remui": lambda x, y: x % 2**64 % y,
}
PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "uge"]


class Writer:
    """Each method writes ops, and returns the name of a value and a function that computes it."""

    def __init__(self, seed):
        self.random, self.lines, self.numbers = random.Random(seed), [], itertools.count()

    def name(self):
        return f"%v{next(self.numbers)}"

    def define(self, text, compute):
        name = self.name()
        self.lines.append(f"{name} = {text}")
        return name, compute

    def constant(self, low, high):
        n = self.random.randint(low, high)
        return self.define(f"arith.constant {n} : index", lambda _: n)

    def value(self, names, depth):
        if depth <= 0:
            name = self.random.choice([*names, None])
            return (name, lambda env: env[name]) if name else self.constant(0, 3)
        kinds = [self.binary] * 3 + [
            self.by_constant,
            self.read,
            self.read,
            self.branch,
            self.loop,
            self.search,
        ]
        return self.random.choice(kinds)(names, depth - 1)

    def some(self, names, depth):
        return self.value(names, self.random.randint(0, depth))

    def apply(self, op, function, first, second):
        (a, f), (b, g) = first, second
        return self.define(f"arith.{op} {a}, {b} : index", lambda env: function(f(env), g(env)))

    def binary(self, names, depth):
        op = self.random.choice(list(BINARY))
        return self.apply(op, BINARY[op], self.some(names, depth), self.some(names, depth))

    def by_constant(self, names, depth):
        op = self.random.choice(list(BY_CONSTANT))
        return self.apply(op, BY_CONSTANT[op], self.some(names, depth), self.constant(1, 4))

    def read(self, names, depth):
        (a, f), (b, g) = self.some(names, depth), self.some(names, depth)

        def compute(env):
            at = f(env), g(env)
            return int(TABLE[at if min(at) >= 0 else 99])

        return self.define(f"tensor.extract %table[{a}, {b}] : tensor<?x?xindex>", compute)

    def yielded(self, value, closing):
        self.lines += [f"scf.yield {value[0]} : index", closing]
        return value[1]

    def branch(self, names, depth):
        predicate, (a, f), (b, g) = (
            self.random.choice(PREDICATES),
            self.some(names, depth),
            self.constant(0, 4),
        )
        self.lines.append(f"{(condition := self.name())} = arith.cmpi {predicate}, {a}, {b} : index")
        name, _ = self.define(f"scf.if {condition} -> index {{", None)
        yes = self.yielded(self.value([*names, a], depth), "} else {")
        no = self.yielded(self.value([*names, a], depth), "}")

        def compute(env):
            x = f(env)
            holds = getattr(operator, predicate[-2:])(x % 2**64 if predicate[0] == "u" else x, g(env))
            return (yes if holds else no)(env | {a: x})

        return name, compute

    def loop(self, names, depth):
        (lower, f), (step, h) = self.value(names[:3], 0), self.constant(1, 3)
        upper, g = self.apply("minsi", min, self.some(names, depth), self.constant(2, 9))
        (initial, first), counter, state = self.value(names, 0), self.name(), self.name()
        head = (
            f"scf.for {counter} = {lower} to {upper} step {step} iter_args({state} = {initial}) -> index {{"
        )
        name, _ = self.define(head, None)
        body = self.yielded(self.value([*names, counter, counter, state], depth), "}")

        def compute(env):
            x = first(env)
            for i in range(f(env), g(env), h(env)):
                x = body(env | {counter: i, state: x})
            return x

        return name, compute

    def search(self, names, depth):
        """Counts up from a value until something is odd, or the count is past 5."""
        (initial, first), state = self.value(names[:3], 0), self.name()
        name, _ = self.define(f"scf.while ({state} = {initial}) : (index) -> index {{", None)
        (tested, test), (odd, even, small, both, later, following) = (
            self.some([*names, state], depth),
            (self.name() for _ in range(6)),
        )
        self.lines += [
            f"{odd} = arith.andi {tested}, %one : index",
            f"{even} = arith.cmpi ne, {odd}, %one : index",
            f"{small} = arith.cmpi sle, {state}, %five : index",
            f"{both} = arith.andi {even}, {small} : i1",
            f"scf.condition({both}) {state} : index\n}} do {{\n^bb0({later}: index):",
            f"{following} = arith.addi {later}, %one : index\nscf.yield {following} : index\n}}",
        ]

        def compute(env):
            x = first(env)
            while test(env | {state: x}) % 2 == 0 and x <= 5:
                x += 1
            return x

        return name, compute


FRAMES = {
    "generate": """%r = tensor.generate { ^bb0(%i: index, %j: index):
      BODY
      tensor.yield RESULT : index
    } : !r""",
    "forall": """%empty = tensor.empty() : !r
    %r = scf.forall (%i, %j) in (3, 5) shared_outs(%out = %empty) -> !r {
      BODY
      %element = tensor.from_elements RESULT : tensor<index>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %element into %out[%i, %j] [1, 1] [1, 1] : tensor<index> into !r
      }
    }""",
}


@pytest.mark.parametrize("frame", FRAMES)
def test_random_scalar_code(lz, frame):
    outcomes = set()
    for seed in range(int(os.environ.get("LAZULI_RANDOM_PROGRAMS", "300"))):
        writer = Writer(seed)
        result, compute = writer.value(["%i", "%j", "%k"], 1 + seed % 4)
        text = f"""!r = tensor<3x5xindex>
        func.func @main(%table: tensor<?x?xindex>, %k: index) -> !r {{
          %one = arith.constant 1 : index
          %five = arith.constant 5 : index
          {FRAMES[frame].replace("BODY", chr(10).join(writer.lines)).replace("RESULT", result)}
          return %r : !r
        }}"""
        program = Program(lz, text)
        for k in (-1, 2):
            try:
                want = [[compute({"%i": i, "%j": j, "%k": k}) for j in range(5)] for i in range(3)]
            except IndexError:
                want = "out of range"
            try:
                got = program(TABLE, k)[0].tolist()
            except Failure as failure:
                got = "out of range" if "is out of range" in str(failure) else str(failure)
            assert got == want, f"seed {seed}, k = {k}:\n{text}"
            outcomes.add(type(want))
    assert outcomes == {list, str}
