"""Solves Robertson's stiff reactions in f64 with Diffrax, and prints the end state and a gradient."""

import diffrax
import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)


def rates(_: jax.Array, y: jax.Array, k: jax.Array) -> jax.Array:
    flows = k * jnp.stack([y[0], y[1] ** 2, y[1] * y[2]])
    return jnp.stack([flows[2] - flows[0], flows[0] - flows[1] - flows[2], flows[1]])


def solve(k: jax.Array) -> tuple[jax.Array, jax.Array]:
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(rates),
        diffrax.Kvaerno5(),
        t0=0,
        t1=100,
        dt0=2e-4,
        y0=jnp.array([1.0, 0, 0]),
        args=k,
        stepsize_controller=diffrax.PIDController(rtol=1e-8, atol=1e-10),
    )
    return solution.ys[-1, 0], solution.ys[-1]


gradient, state = jax.jit(jax.grad(solve, has_aux=True))(jnp.array([0.04, 3e7, 1e4]))
print(*state.tolist(), *gradient.tolist(), sep="\n")
