"""One loaded program serves every size, whether the sizes follow from the arguments' or from data."""

import re
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from arrays import Failure
from dialects import Program
from jax import export, lax

COMPILES = 0  # an lz_counter


def exported(lz, function, *shapes, constraints=()):
    scope = export.SymbolicScope(constraints)
    types = [jax.ShapeDtypeStruct(export.symbolic_shape(shape, scope=scope), jnp.float32) for shape in shapes]
    module = export.export(jax.jit(function, keep_unused=True))(*types)
    return Program(lz, module.mlir_module(), len(module.out_avals))


def pool(x):
    return lax.reduce_window(x, -jnp.inf, lax.max, (2, 2), (2, 2), "SAME")


def everything(x):
    """Each line has a dynamic op or custom call of its own."""
    rows, columns = x.shape
    start = (x[0, 0] * 100).astype(int)
    return [
        jax.nn.softmax(x @ x.T + jnp.tril(jnp.ones((rows, rows)))),
        x.reshape(columns, rows)[::-1, 1::2],
        jnp.pad(x, [(1, columns), (rows, 0)]),
        x[jnp.argsort(x[:, 0])],
        jnp.cumsum(x, 0),
        lax.reduce_window(x, 0.0, lax.add, (rows - 1, 2), (1, 1), "SAME"),
        *lax.top_k(x, columns - 1),
        *lax.approx_max_k(x, columns - 2),
        jax.random.uniform(jax.random.key(1), x.shape),
        jax.random.bits(jax.random.key(1, impl="rbg"), x.shape),
        lax.conv(x[None, None], jnp.ones((1, 1, 3, 3)), (2, 2), "SAME"),
        jax.grad(lambda x: pool(x).sum())(x),
        *jnp.nonzero(x > 0, size=rows),
        lax.dynamic_slice(x, (start, 0), (2, columns - 1)),
        lax.dynamic_update_slice(x, x[1:], (start, 0)),
        *lax.scan(lambda total, row: (total + row, total), x[0], x),
        lax.cond(x[0, 0] > 0, jnp.sin, jnp.cos, x),
    ]


def compiles(lz):
    return lz.c.lz_counter_value(COMPILES)


def test_an_export_agrees_with_jax_and_compiles_once_for_each_shape(lz, rng):
    program = exported(lz, everything, "a, b", constraints=["a >= 3", "b >= 3"])
    for shape in [(3, 4), (9, 5)]:
        x = rng.standard_normal(shape, np.float32)
        before = compiles(lz)
        program(x + 1)
        for i, (got, want) in enumerate(zip(program(x), jax.jit(everything)(x), strict=True)):
            np.testing.assert_allclose(got, want, 1e-5, 1e-5, err_msg=f"result {i}", strict=True)
        assert compiles(lz) == before + 1


def test_a_custom_call_takes_its_results_shapes_from_operands(lz, rng):
    program = exported(lz, lambda x: jnp.linalg.cholesky(x @ x.T), "n, 9")
    for n in (2, 7):
        x = rng.standard_normal((n, 9), np.float32)
        np.testing.assert_allclose(program(x)[0], np.linalg.cholesky(x @ x.T), atol=1e-4)


def test_shape_assertions_give_jaxs_message(lz):
    program = exported(lz, lambda x, y: x.reshape(2, -1) + y, "2 * n", "n", constraints=["n >= 2"])
    for sizes, message in [
        ((7, 3), "Division had remainder 1 when computing the value of 'n'"),
        ((6, 4), r"Found inconsistency between dimension size args\[1\].shape\[0\] \(= 4\)"),
        ((2, 1), "Expected 'n - 2' to be greater or equal to 0, but found -1"),
    ]:
        with pytest.raises(Failure, match=rf"test.mlir:\d+:\d+: error: shape_assertion: .*{message}"):
            program(*(np.ones(size, np.float32) for size in sizes))
    assert program(np.ones(6, np.float32), np.ones(3, np.float32))[0].shape == (2, 3)


BROADCAST = """func.func @main(%x: tensor<?x?xf32>, %y: tensor<{}xf32>) -> tensor<?x?xf32> {{
  %z = chlo.broadcast_add %x, %y {} : (tensor<?x?xf32>, tensor<{}xf32>) -> tensor<?x?xf32>
  return %z : tensor<?x?xf32>
}}"""


def test_chlo_broadcasts_by_the_sizes_of_each_call(lz, rng):
    numpy_style = Program(lz, BROADCAST.format("*", "", "*"))
    by_rows = Program(lz, BROADCAST.format("?", "{broadcast_dimensions = array<i64: 0>}", "?"))
    for first, second in [((2, 3), (3,)), ((2, 1), (1, 5)), ((1, 1), (0,)), ((4, 4), ())]:
        x, y = rng.random(first, np.float32), rng.random(second, np.float32)
        np.testing.assert_array_equal(numpy_style(x, y)[0], x + y, strict=True)
    x, y = rng.random((2, 3), np.float32), rng.random(2, np.float32)
    np.testing.assert_array_equal(by_rows(x, y)[0], x + y[:, None])
    message = "test.mlir:2:8: error: chlo.broadcast_add: cannot broadcast f32[2,3] with f32[2]"
    with pytest.raises(Failure, match=re.escape(message)):
        numpy_style(x, y)


# Sizes that depend on data. Each program takes and gives a vector.


def on_vectors(body):
    return f"""!v = tensor<?xi64>
    func.func private @head(%x: !v, %n: index) -> !v {{
      %head = tensor.extract_slice %x[0] [%n] [1] : !v to !v
      return %head : !v
    }}
    func.func private @size_at(%x: !v, %i: index) -> index {{
      %item = tensor.extract %x[%i] : !v
      %size = arith.index_cast %item : i64 to index
      return %size : index
    }}
    func.func @main(%x: !v) -> !v {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %n = tensor.dim %x, %c0 : !v
      %none = tensor.empty(%c0) : !v
      {body}
      return %r : !v
    }}"""


def doubled(x):
    return x if len(x) >= 20 else doubled(np.concatenate([x, x]))


STAGED = {
    "a count": (
        """%zero = stablehlo.constant dense<0> : tensor<i64>
        %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
          : (!v, tensor<i64>) -> tensor<i64>
        %shape = stablehlo.reshape %sum : (tensor<i64>) -> tensor<1xi64>
        %r = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<1xi64>) -> !v""",
        lambda x: np.arange(x.sum()),
    ),
    "a bounded size": (
        """%first = stablehlo.slice %x [0:1] : (!v) -> tensor<1xi64>
        %wide = stablehlo.reshape %first : (tensor<1xi64>) -> tensor<i64>
        %size = stablehlo.convert %wide : (tensor<i64>) -> tensor<i32>
        %r = stablehlo.set_dimension_size %x, %size, dim = 0 : (!v, tensor<i32>) -> !v""",
        lambda x: x[: x[0]],
    ),
    "a vector that grows in a for": (
        """%r = scf.for %i = %c0 to %n step %c1 iter_args(%all = %none) -> !v {
          %size = func.call @size_at(%x, %i) : (!v, index) -> index
          %more = func.call @head(%x, %size) : (!v, index) -> !v
          %next = tensor.concat dim(0) %all, %more : (!v, !v) -> !v
          scf.yield %next : !v
        }""",
        lambda x: np.concatenate([x[:size] for size in x]),
    ),
    "branches of two shapes": (
        """%size = func.call @size_at(%x, %c0) : (!v, index) -> index
        %few = arith.cmpi slt, %size, %c3 : index
        %r = scf.if %few -> !v {
          %both = tensor.concat dim(0) %x, %x : (!v, !v) -> !v
          scf.yield %both : !v
        } else {
          %fixed = arith.constant dense<[4, 5]> : tensor<2xi64>
          %loose = tensor.cast %fixed : tensor<2xi64> to !v
          scf.yield %loose : !v
        }""",
        lambda x: np.tile(x, 2) if x[0] < 3 else np.array([4, 5]),
    ),
    "a branch that does not fit, and is not taken": (
        """%size = func.call @size_at(%x, %c0) : (!v, index) -> index
        %never = arith.cmpi sgt, %size, %n : index
        %r = scf.if %never -> !v {
          %bad = arith.addi %x, %none : !v
          scf.yield %bad : !v
        } else {
          scf.yield %x : !v
        }""",
        lambda x: x,
    ),
    "a vector that grows in StableHLO's while": (
        """%r = stablehlo.while(%all = %x) : !v cond {
          %size = stablehlo.get_dimension_size %all, dim = 0 : (!v) -> tensor<i32>
          %most = stablehlo.constant dense<20> : tensor<i32>
          %go = stablehlo.compare LT, %size, %most : (tensor<i32>, tensor<i32>) -> tensor<i1>
          stablehlo.return %go : tensor<i1>
        } do {
          %next = stablehlo.concatenate %all, %all, dim = 0 : (!v, !v) -> !v
          stablehlo.return %next : !v
        }""",
        doubled,
    ),
    "a vector that shrinks in scf.while": (
        """%end:2 = scf.while (%left = %x) : (!v) -> (!v, index) {
          %size = tensor.dim %left, %c0 : !v
          %go = arith.cmpi sgt, %size, %c3 : index
          scf.condition(%go) %left, %size : !v, index
        } do {
        ^bb0(%left: !v, %size: index):
          %fewer = arith.subi %size, %c1 : index
          %next = func.call @head(%left, %fewer) : (!v, index) -> !v
          scf.yield %next : !v
        }
        %r = arith.addi %end#0, %end#0 : !v""",
        lambda x: 2 * x[:3],
    ),
    "a size for each generated element": (
        """%made = tensor.generate %n {
        ^bb0(%i: index):
          %size = func.call @size_at(%x, %i) : (!v, index) -> index
          %head = func.call @head(%x, %size) : (!v, index) -> !v
          %length = tensor.dim %head, %c0 : !v
          %sum = arith.addi %length, %i : index
          %item = arith.index_cast %sum : index to i64
          tensor.yield %item : i64
        } : !v
        %r = tensor.pad %made low[%c1] high[2] {
        ^bb0(%i: index):
          %room = tensor.empty(%i) : !v
          %length = tensor.dim %room, %c0 : !v
          %item = arith.index_cast %length : index to i64
          tensor.yield %item : i64
        } : !v to !v""",
        lambda x: np.concatenate([[0], x + np.arange(len(x)), [len(x) + 1, len(x) + 2]]),
    ),
    "loops within the conditions of loops": (
        "".join(f"%r{i or ''} = scf.while : () -> !v {{\n" for i in range(40))
        + "%r40 = arith.addi %x, %x : !v\n"
        + "".join(
            f"""%go{i} = arith.cmpi eq, %n, %c0 : index
            scf.condition(%go{i}) %r{i + 1} : !v }} do {{ ^bb0(%unused: !v): scf.yield }}\n"""
            for i in reversed(range(40))
        ),
        lambda x: x + x,
    ),
    "tiles with a remainder": (
        """%both:2 = scf.forall (%i) = (0) to (%n) step (3) shared_outs(%out = %x, %same = %x) -> (!v, !v) {
          %left = arith.subi %n, %i : index
          %size = arith.minsi %left, %c3 : index
          %tile = tensor.extract_slice %same[%i] [%size] [1] : !v to !v
          %squares = arith.muli %tile, %tile : !v
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %squares into %out[%i] [%size] [1] : !v into !v
          }
        }
        %r = arith.addi %both#0, %both#1 : !v""",
        lambda x: x * x + x,
    ),
}


@pytest.mark.parametrize("name", STAGED)
def test_sizes_may_depend_on_data(lz, rng, name):
    body, expected = STAGED[name]
    program = Program(lz, on_vectors(body))
    vectors = [rng.integers(0, n + 1, n) for n in (1, 2, 5, 5, 5, 7, 11, 100) for _ in range(2)]
    copies = [x.copy() for x in vectors]
    with ThreadPoolExecutor(3) as threads:
        for x, (got,) in zip(copies, threads.map(program, vectors), strict=True):
            np.testing.assert_array_equal(got, expected(x), strict=True)
    assert all(map(np.array_equal, vectors, copies))


def test_stages_are_compiled_for_sizes_and_not_for_each_trip_or_call(lz):
    program = Program(lz, on_vectors(STAGED["tiles with a remainder"][0]))
    start = compiles(lz)
    program(np.arange(301))
    first = compiles(lz)
    program(np.arange(301) + 1)
    assert compiles(lz) == first < start + 12


def test_a_mismatch_in_a_later_stage_names_the_op_and_both_shapes(lz):
    program = Program(
        lz,
        on_vectors("""%size = func.call @size_at(%x, %c0) : (!v, index) -> index
        %head = func.call @head(%x, %size) : (!v, index) -> !v
        %r = arith.addi %x, %head : !v"""),
    )
    message = "test.mlir:19:14: error: arith.addi: i64[3] and i64[2] must have the same shape"
    with pytest.raises(Failure, match=re.escape(message)):
        program(np.array([2, 0, 0]))
    assert list(program(np.array([2, 5]))[0]) == [4, 10]
