"""Programs in other shapes and styles than workloads.py's, so that a gain there is seen to be general."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from workloads import Maker, Program, cross_entropy, dense, integers, normal, registry

WORKLOADS: dict[str, Maker] = {}
workload = registry(WORKLOADS)


def rms_norm(x: Any, gain: Any) -> Any:
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * gain


def doubles(*shape: int) -> np.ndarray:
    return normal(*shape).astype(np.float64)


# Networks.


@workload
def mobile_block_nchw(_: bool) -> Program:
    def block(x: Any, widen: Any, depthwise: Any, narrow: Any) -> Any:
        x = jax.nn.relu6(lax.conv(x, widen, (1, 1), "SAME"))
        x = jax.nn.relu6(lax.conv_general_dilated(x, depthwise, (2, 2), "SAME", feature_group_count=144))
        return lax.conv(x, narrow, (1, 1), "SAME")

    filters = [normal(*shape, scale=0.2) for shape in ((144, 24, 1, 1), (144, 1, 3, 3), (32, 144, 1, 1))]
    return block, (normal(4, 24, 56, 56), *filters)


@workload
def batch_norm_train_nchw(_: bool) -> Program:
    def loss(w: Any, gain: Any, x: Any) -> Any:
        y = lax.conv(x, w, (1, 1), "SAME")
        y = (y - y.mean((0, 2, 3), keepdims=True)) * lax.rsqrt(y.var((0, 2, 3), keepdims=True) + 1e-5)
        return (jax.nn.silu(y * gain[:, None, None]).mean((2, 3)) ** 2).sum()

    return jax.grad(loss, (0, 1)), (normal(48, 24, 3, 3, scale=0.1), normal(48), normal(16, 24, 30, 30))


@workload
def grouped_query_block(_: bool) -> Program:
    def rotate(x: Any) -> Any:
        angle = jnp.arange(x.shape[0], dtype=x.dtype)[:, None, None] * 1e4 ** -(
            jnp.arange(32, dtype=x.dtype) / 32
        )
        a, b = jnp.split(x, 2, -1)
        return jnp.concatenate(
            [a * jnp.cos(angle) - b * jnp.sin(angle), a * jnp.sin(angle) + b * jnp.cos(angle)], -1
        )

    def block(x: Any, gain: Any, wq: Any, wk: Any, wv: Any, wo: Any) -> Any:
        h = rms_norm(x, gain)
        q, k, v = ((h @ w).reshape(len(x), -1, 64) for w in (wq, wk, wv))
        mixed = jax.nn.dot_product_attention(rotate(q), rotate(k), v, is_causal=True)
        return x + mixed.reshape(x.shape) @ wo

    return block, (normal(777, 512), normal(512), *(dense(512, n) for n in (512, 128, 128, 512)))


@workload
def padded_attention(_: bool) -> Program:
    def attend(q: Any, k: Any, v: Any, lengths: Any) -> Any:
        bias = jnp.where(jnp.arange(k.shape[2]) <= lengths[:, None, None, None], 0, -1e9).astype(q.dtype)
        return jax.nn.softmax(q @ k.swapaxes(-1, -2) / 6.3 + bias) @ v

    return attend, (*(normal(4, 6, 333, 40) for _ in range(3)), integers(333, 4))


@workload
def bf16_mlp(_: bool) -> Program:
    def forward(x: Any, up: Any, gate: Any, down: Any) -> Any:
        x, up, gate, down = (a.astype(jnp.bfloat16) for a in (x, up, gate, down))
        hidden = jnp.dot(x, up, preferred_element_type=jnp.float32)
        return (
            jax.nn.silu(jnp.dot(x, gate, preferred_element_type=jnp.float32))
            * hidden
            @ down.astype(jnp.float32)
        )

    return forward, (normal(8, 1024), dense(1024, 2816), dense(1024, 2816), dense(2816, 1024))


@workload
def embedding_train(_: bool) -> Program:
    def loss(table: Any, w: Any, ids: Any, labels: Any) -> Any:
        return cross_entropy(table[ids].mean(1) @ w, labels)

    return jax.grad(loss, (0, 1)), (
        normal(20000, 50),
        dense(50, 37),
        integers(20000, 999, 30),
        integers(37, 999),
    )


@workload
def per_example_grads(_: bool) -> Program:
    def loss(layers: Any, x: Any) -> Any:
        for w in layers:
            x = jnp.tanh(x @ w)
        return (x**2).sum()

    def clipped(layers: Any, xs: Any) -> Any:
        grads = jax.vmap(jax.grad(loss), (None, 0))(layers, xs)
        norms = jnp.sqrt(sum((g**2).sum((1, 2)) for g in grads))
        return [(g / jnp.maximum(norms, 1)[:, None, None]).mean(0) for g in grads]

    return clipped, ([dense(60, 90), dense(90, 90), dense(90, 5)], normal(250, 60))


# Science, in f64.


@workload
def conjugate_gradient(_: bool) -> Program:
    def laplacian(u: Any) -> Any:
        p = jnp.pad(u, 1)
        return 4.5 * u - p[:-2, 1:-1] - p[2:, 1:-1] - p[1:-1, :-2] - p[1:-1, 2:]

    return lambda b: jax.scipy.sparse.linalg.cg(laplacian, b, tol=0, maxiter=40)[0], (doubles(301, 301),)


@workload
def lennard_jones(_: bool) -> Program:
    def energy(x: Any) -> Any:
        d = x[:, None] - x[None]
        r6 = (((d - 10 * jnp.round(d / 10)) ** 2).sum(-1) + 0.5) ** -3
        return jnp.triu(r6 * r6 - r6, 1).sum()

    return jax.value_and_grad(energy), (3 * doubles(700, 3),)


@workload
def black_scholes(_: bool) -> Program:
    def price(spot: Any, strike: Any, time: Any) -> Any:
        spread = 0.3 * jnp.sqrt(time)
        d = (jnp.log(spot / strike) + 0.065 * time) / spread
        cdf = jax.scipy.special.erf
        return spot * (1 + cdf(d / 2**0.5)) - strike * jnp.exp(-0.02 * time) * (
            1 + cdf((d - spread) / 2**0.5)
        )

    return price, tuple(1 + doubles(500_001) ** 2 for _ in range(3))


@workload
def kalman_filter(_: bool) -> Program:
    def run(a: Any, h: Any, observations: Any) -> Any:
        def step(state: Any, y: Any) -> Any:
            x, p = a @ state[0], a @ state[1] @ a.T + 0.01 * jnp.eye(4)
            gain = p @ h / (h @ p @ h + 0.1)
            x = x + gain * (y - h @ x)
            return (x, p - jnp.outer(gain, h @ p)), x

        return lax.scan(step, (jnp.zeros(4), jnp.eye(4)), observations)[1]

    return run, (0.3 * doubles(4, 4), doubles(4), doubles(5000))


@workload
def lorenz_ensemble(_: bool) -> Program:
    def step(_: Any, s: Any) -> Any:
        x, y, z = s
        return s + 1e-3 * jnp.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    return jax.vmap(lambda s: lax.fori_loop(0, 500, step, s)), (doubles(1003, 3),)


@workload
def matmul_f64(_: bool) -> Program:
    return lambda a, b: a.T @ b, (doubles(613, 509), doubles(613, 701))


@workload
def small_matrices(_: bool) -> Program:
    return lambda a, b, x: jnp.einsum("nij,nj->ni", a @ b, x), (
        normal(50000, 4, 4),
        normal(50000, 4, 4),
        normal(50000, 4),
    )


# Clustering and statistics.


@workload
def k_means(_: bool) -> Program:
    def run(points: Any, centres: Any) -> Any:
        def step(_: Any, centres: Any) -> Any:
            nearest = ((points[:, None] - centres) ** 2).sum(-1).argmin(1)
            counts = jnp.bincount(nearest, length=len(centres))[:, None]
            return (jax.ops.segment_sum(points, nearest, len(centres)) // jnp.maximum(counts, 1)).astype(
                points.dtype
            )

        return lax.fori_loop(0, 5, step, centres)

    return run, tuple(integers(100, n, 13).astype(np.float32) for n in (20000, 21))


@workload
def nearest_neighbours(_: bool) -> Program:
    def search(queries: Any, points: Any) -> Any:
        return lax.top_k(2 * queries @ points.T - (points**2).sum(1), 10)[0]

    return search, (normal(200, 50), normal(20001, 50))


@workload
def gaussian_mixture(_: bool) -> Program:
    def likelihood(means: Any, scales: Any, x: Any) -> Any:
        return jax.nn.logsumexp(
            (-0.5 * ((x[:, None] - means) * jnp.exp(-scales)) ** 2 - scales).sum(-1), 1
        ).mean()

    return jax.value_and_grad(likelihood, (0, 1)), (normal(10, 6), normal(10, 6, scale=0.1), normal(30000, 6))


@workload
def column_statistics(_: bool) -> Program:
    return lambda x: (x.mean(0), x.std(0), x.max(0), x.argmin(0), jnp.cumsum(x, 0)[::100]), (
        normal(30001, 67) + 1,
    )


@workload
def row_argmax(_: bool) -> Program:
    return lambda x: (x.argmax(1), x.argmax()), (normal(40, 50257),)


@workload
def long_cumsum(_: bool) -> Program:
    return lambda x, n: (jnp.cumsum(x * x), jnp.cumsum(n)), (normal(1_000_003), integers(9, 1_000_003))


@workload
def row_medians(_: bool) -> Program:
    return lambda x: jnp.median(x, 1), (normal(10000, 25),)


@workload
def histogram(_: bool) -> Program:
    return lambda x: jnp.histogram(x, 100, (-4, 4))[0], (normal(500_000),)


# Dynamic programming and integer grids.


@workload
def edit_distance(_: bool) -> Program:
    def distance(a: Any, b: Any) -> Any:
        ramp = jnp.arange(len(b) + 1, dtype=jnp.int32)

        def row(above: Any, letter: Any) -> Any:
            best = jnp.concatenate([above[:1] + 1, jnp.minimum(above[1:] + 1, above[:-1] + (b != letter))])
            return lax.cummin(best - ramp) + ramp, None

        return lax.scan(row, ramp, a)[0][-1]

    return distance, (integers(4, 1500), integers(4, 1499))


@workload
def viterbi(_: bool) -> Program:
    def decode(transitions: Any, emissions: Any) -> Any:
        def forward(best: Any, emission: Any) -> Any:
            scores = best[:, None] + transitions
            return scores.max(0) + emission, scores.argmax(0)

        best, links = lax.scan(forward, emissions[0], emissions[1:])
        return lax.scan(lambda state, link: (link[state], state), best.argmax(), links, reverse=True)[1]

    return decode, (normal(45, 45), normal(2000, 45))


@workload
def floyd_warshall(_: bool) -> Program:
    def paths(d: Any) -> Any:
        return lax.fori_loop(0, len(d), lambda k, d: jnp.minimum(d, d[:, k, None] + d[k]), d)

    return paths, (integers(1000, 301, 301),)


@workload
def game_of_life(_: bool) -> Program:
    def step(_: Any, cells: Any) -> Any:
        near = sum(jnp.roll(cells, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
        return ((near == 3) | (cells == 1) & (near == 2)).astype(jnp.uint8)

    return lambda cells: lax.fori_loop(0, 20, step, cells), (integers(2, 701, 701).astype(np.uint8),)


@workload
def image_pipeline(_: bool) -> Program:
    def edges(rgb: Any) -> Any:
        rgb = rgb.astype(jnp.int32)
        grey = (77 * rgb[..., 0] + 150 * rgb[..., 1] + 29 * rgb[..., 2]) >> 8
        slope = abs(grey[1:-1, 2:] - grey[1:-1, :-2]) + abs(grey[2:, 1:-1] - grey[:-2, 1:-1])
        return lax.reduce_window(
            slope.clip(0, 255).astype(jnp.uint8), np.uint8(0), lax.max, (3, 3), (2, 2), "SAME"
        )

    return edges, (integers(256, 1080, 1920, 3).astype(np.uint8),)


@workload
def int8_matmul(_: bool) -> Program:
    return (
        lambda a, b: lax.dot(a, b, preferred_element_type=jnp.int32),
        tuple(integers(256, *shape).astype(np.int8) for shape in ((200, 500), (500, 300))),
    )


@workload
def mandelbrot(_: bool) -> Program:
    def escape(c: Any) -> Any:
        def step(s: Any) -> Any:
            x, y, n = s
            return (x * x - y * y >> 12) + c[0], (x * y >> 11) + c[1], n + 1

        return lax.while_loop(
            lambda s: (abs(s[0]) + abs(s[1]) < 12288) & (s[2] < 100), step, (c[0], c[1], 0)
        )[2]

    return jax.vmap(escape), (integers(12288, 100_000, 2) - 8192,)
