"""Complex numbers, tuples and tokens, through every kind of op."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from programs import assert_near, one_op, random_array

INDICES = np.array([4, 0, 4, 2], np.int32)


def iterate(z, w):
    def step(state):
        i, z, rows = state
        z = lax.cond(i % 2 == 0, lambda: z * w / 4, lambda: lax.fori_loop(0, 2, lambda _, y: y + w, z))
        return i + 1, z, rows.at[i].set(z[0])

    return lax.while_loop(lambda state: state[0] < 5, step, (0, z, w))[1:]


CASES = {
    "identity": lambda z, w: (z, w.conj(), z.real, w.imag, lax.complex(w.imag, z.real), z[:0], z[1, 2]),
    "arithmetic": lambda z, w: (-z * w + z / w - (2 - 1j), z**3, abs(z), jnp.angle(w)),
    "conversions": lambda z, w: (z.real.astype(z.dtype), z.astype("c8"), lax.iota(z.dtype, 5), z.view("i4")),
    "comparisons": lambda z, w: (z == w, z != z[:1], z < w, z >= z[::-1], jnp.maximum(z, w), lax.min(z, w)),
    "movement": lambda z, w: (
        jnp.concatenate([z.T[::-2], w.T]).reshape(-1, 3),
        jnp.pad(z, 2, constant_values=1j),
    ),
    "selection": lambda z, w: (jnp.where(z.real > 0, z, w), jnp.tril(z), lax.optimization_barrier(z + w)),
    "indexing": lambda z, w: (z[INDICES], z.at[INDICES].add(w[:4]), z.at[1:3].set(1j), z.at[INDICES].mul(2j)),
    "dynamic slices": lambda z, w: lax.dynamic_update_slice(z, w[:2], (jnp.argmax(z.real[:, 0]), 0)),
    "reductions": lambda z, w: (z.sum(0), z.prod(1), w.mean(), jnp.var(z), jnp.tile(z, (100, 30)).sum(0)),
    "scans": lambda z, w: (jnp.cumsum(z, 1), lax.cumprod(z, 0, reverse=True), lax.cummax(w, 1)),
    "windows": lambda z, w: lax.reduce_window(z, 0j, lax.add, (2, 3), (1, 2), "SAME"),
    "sorting": lambda z, w: (jnp.sort(z.round()), jnp.argsort(w, 0), lax.sort((z.real, w), num_keys=1)),
    "products": lambda z, w: (
        z @ w.T,
        z.real @ w.T,
        jnp.vdot(z, w),
        jnp.tile(z, (9, 5)) @ jnp.tile(w, (9, 5)).T,
    ),
    "convolutions": lambda z, w: (jnp.convolve(z[0], w[1]), jnp.convolve(jnp.tile(z[0], 99), w.ravel())),
    "control flow": iterate,
    "scan": lambda z, w: lax.scan(lambda c, x: (c * x / 2 + 1j, c), w[0], z),
    "gradient": lambda z, w: jax.grad(lambda z: abs(jnp.fft.fft(jnp.tanh(z) @ w.T)).sum())(z / 4),
}


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("case", CASES)
def test_complex_programs_agree_with_xla(run_jax, rng, case, dtype):
    z, w = (random_array(rng, (6, 8), dtype) for _ in range(2))
    with jax.enable_x64(dtype == "c16"):
        results = run_jax(CASES[case], z, w), jax.jit(CASES[case])(z, w)
    for got, want in zip(*map(jax.tree.leaves, results), strict=True):
        assert got.dtype == want.dtype
        if got.dtype.kind in "fc":
            assert_near(got, np.asarray(want), 50)
        else:
            np.testing.assert_array_equal(got, want)


def test_a_short_complex_product_is_not_fused(run_jax, rng):
    z, w = random_array(rng, (9, 2), "c8"), random_array(rng, (2, 9), "c8")
    terms = [
        [f(z)[:, k, None] * g(w)[k] for f in (np.real, np.imag) for g in (np.real, np.imag)] for k in (0, 1)
    ]
    want = sum((rr - ii) + 1j * (ri + ir) for rr, ri, ir, ii in terms)
    np.testing.assert_array_equal(run_jax(jnp.matmul, z, w), want)


def test_a_long_complex_scan_takes_linear_time(run_jax):
    z = np.full(1_000_000, 1j, np.complex64)
    np.testing.assert_array_equal(run_jax(jnp.cumprod, z), np.tile([1j, -1, -1j, 1], 250_000))


def test_complex_bits_change_width(run_text, rng):
    wide = random_array(rng, 3, "c16")
    narrow = wide.view("c8").reshape(3, 2)
    for x, want in [(wide, narrow), (narrow, wide)]:
        (got,) = run_text(one_op("stablehlo.bitcast_convert", [x], [want]), x)
        assert got.tobytes() == want.tobytes()


def test_complex_top_k_is_lexicographic(run_text):
    z = np.array([1 + 5j, 2 - 1j, 2 + 1j, 1 + 5j, 0], np.complex64)
    values, places = run_text(one_op("chlo.top_k", [z], [z[:4], np.zeros(4, "i4")], "k = 4 : i64"), z)
    assert list(places) == [2, 1, 0, 3] and list(values) == list(z[places])


def test_a_complex_remainder_is_refused(lazuli, tmp_path):
    z = np.zeros(2, np.complex64)
    (tmp_path / "p.mlir").write_text(one_op("stablehlo.remainder", [z, z], [z]))
    refusal = lazuli("show", tmp_path / "p.mlir", "--stage", "optimized", status=1).stderr
    assert "stablehlo.remainder is not defined on complex numbers" in refusal


def test_tuples_and_tokens_pass_through_calls_loops_and_branches(run_text):
    count, z, token = run_text(
        """
        !inner = tuple<tensor<2xcomplex<f32>>, !stablehlo.token, tuple<>>
        !state = tuple<tensor<i32>, tuple<tensor<2xcomplex<f32>>, !stablehlo.token, tuple<>>>
        func.func private @step(%s: !state) -> !state {
          %i = stablehlo.get_tuple_element %s[0] : (!state) -> tensor<i32>
          %inner = stablehlo.get_tuple_element %s[1] : (!state) -> !inner
          %next = "stablehlo.case"(%i) ({
            stablehlo.return %inner : !inner
          }, {
            %z = stablehlo.get_tuple_element %inner[0] : (!inner) -> tensor<2xcomplex<f32>>
            %t = stablehlo.get_tuple_element %inner[1] : (!inner) -> !stablehlo.token
            %e = stablehlo.get_tuple_element %inner[2] : (!inner) -> tuple<>
            %zz = stablehlo.multiply %z, %z : tensor<2xcomplex<f32>>
            %tt = stablehlo.after_all %t, %t : !stablehlo.token
            %made = stablehlo.tuple %zz, %tt, %e : !inner
            stablehlo.return %made : !inner
          }) : (tensor<i32>) -> !inner
          %one = stablehlo.constant dense<1> : tensor<i32>
          %j = stablehlo.add %i, %one : tensor<i32>
          %r = stablehlo.tuple %j, %next : !state
          return %r : !state
        }
        func.func @main(%z: tensor<2xcomplex<f32>>, %n: tensor<i32>) -> !state {
          %zero = stablehlo.constant dense<0> : tensor<i32>
          %t = stablehlo.create_token : !stablehlo.token
          %e = "stablehlo.tuple"() : () -> tuple<>
          %inner = stablehlo.tuple %z, %t, %e : !inner
          %first = stablehlo.tuple %zero, %inner : !state
          %held:2 = stablehlo.optimization_barrier %first, %t : !state, !stablehlo.token
          %last:2 = stablehlo.while(%s = %held#0, %u = %held#1) : !state, !stablehlo.token
          cond {
            %i = stablehlo.get_tuple_element %s[0] : (!state) -> tensor<i32>
            %more = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
            stablehlo.return %more : tensor<i1>
          } do {
            %next = stablehlo.composite "test.step" %s {decomposition = @step} : (!state) -> !state
            %v = stablehlo.after_all %u : !stablehlo.token
            stablehlo.return %next, %v : !state, !stablehlo.token
          }
          return %last#0 : !state
        }""",
        np.array([1 + 1j, 2j], np.complex64),
        np.array(3, np.int32),
    )
    assert count == 3 and list(z) == [-4, 16] and token.size == 0
