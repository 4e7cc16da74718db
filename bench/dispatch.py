"""Times recording and running a cached graph of ten ops on tiny tensors, beside a warm jax.jit call."""

import argparse
import subprocess
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def graph(x: jax.Array, y: jax.Array) -> jax.Array:
    """As in dispatch.c."""
    a = jnp.tanh(x * y + x)
    b = jnp.exp(-jnp.abs(a - y))
    return jnp.maximum((a + b) / y, x)


def time_jax(x: jax.Array, y: jax.Array, calls: int = 50, batches: int = 400) -> float:
    """In the fastest batch. They are short, so that some run undisturbed even on a busy machine."""
    times = []
    for _ in range(batches):
        began = time.perf_counter()
        for _ in range(calls):
            graph(x, y).block_until_ready()
        times.append((time.perf_counter() - began) / calls * 1e6)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[1] / "build")
    parser.add_argument(
        "--rounds", type=int, default=3, help="the two take turns, and the best of each counts"
    )
    options = parser.parse_args()
    subprocess.run(
        ["cmake", "--build", options.build, "--target", "dispatch"], check=True, stdout=subprocess.DEVNULL
    )

    jax.config.update("jax_platforms", "cpu")
    x, y = jnp.float32([-1, 0, 0.25, 2]), jnp.float32([0.5, 1, 2, 3])
    ours, theirs = [], []
    for _ in range(options.rounds):
        microseconds, *result = map(
            float, subprocess.check_output([options.build / "bench/dispatch"]).split()
        )
        np.testing.assert_allclose(result, graph(x, y), rtol=1e-5)
        ours.append(microseconds)
        theirs.append(time_jax(x, y))
    print(f"Lazuli   {min(ours):6.2f} us a call")
    print(f"jax.jit  {min(theirs):6.2f} us a call")
    print(f"Lazuli is {min(theirs) / min(ours):.1f} times as fast")


if __name__ == "__main__":
    main()
