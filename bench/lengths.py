"""Exports a six-layer GPT once, with a symbolic length, and runs it at many lengths beside XLA.

Fails unless every result agrees with JAX's, and every length compiles in under a fiftieth of XLA's time.
"""

import argparse
import ctypes
import os
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import jax
import numpy as np
import workloads
from jax import export

ROOT = Path(__file__).resolve().parents[1]
LAYERS, WIDTH, VOCABULARY, LONGEST = 6, 128, 512, 256
LEAST_RATIO = 50
COMPILES, COMPILE_NS = 0, 1  # of lz_counter


def export_gpt(weights: Any) -> str:
    shape = export.symbolic_shape("1, length", constraints=[f"length <= {LONGEST}"])
    ids = jax.ShapeDtypeStruct(shape, np.int32)
    return str(export.export(jax.jit(workloads.gpt))(weights, ids).mlir_module())


def run_xla(weights: Any, ids: np.ndarray) -> tuple[float, np.ndarray]:
    """Only compiling is timed, and not tracing or lowering."""
    lowered = jax.jit(workloads.gpt).lower(weights, ids)
    start = time.perf_counter()
    compiled = lowered.compile()
    return (time.perf_counter() - start) * 1e3, np.asarray(compiled(weights, ids))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--lengths", type=int, default=100, help="how many")
    options = parser.parse_args()
    os.environ["LAZULI_LIBRARY"] = str(options.build.resolve() / "liblazuli.so")
    sys.path.insert(0, str(ROOT / "python"))
    import lazuli

    counter = ctypes.CDLL(str(lazuli.library_path())).lz_counter_value
    counter.restype = ctypes.c_int64
    weights = workloads.gpt_weights(LAYERS, WIDTH, VOCABULARY, LONGEST)
    gpt = lazuli.parse(export_gpt(weights))

    rows = []
    for length in np.random.default_rng(0).permutation(LONGEST)[: options.lengths] + 1:
        ids = workloads.integers(VOCABULARY, 1, length)
        theirs, want = run_xla(weights, ids)
        compiles, spent = counter(COMPILES), counter(COMPILE_NS)
        got = gpt(*jax.tree.leaves(weights), ids)
        ours = (counter(COMPILE_NS) - spent) / 1e6
        error = np.linalg.norm(got - want) / np.linalg.norm(want)
        print(f"length {length:3}: {ours:6.2f} ms, XLA {theirs:5.0f} ms, error {error:.1e}", flush=True)
        if got.shape != want.shape or not error < 1e-4 or counter(COMPILES) != compiles + 1:
            sys.exit("the result differs from JAX's, or was not compiled exactly once")
        rows.append((ours, theirs, theirs / ours))
        jax.clear_caches()

    all_ours, all_theirs, ratios = zip(*rows, strict=True)
    print(
        f"{len(rows)} lengths. Median compile: {median(all_ours):.2f} ms, XLA {median(all_theirs):.0f} ms. "
        f"Ratio: median {median(ratios):.0f}, least {min(ratios):.0f}."
    )
    if min(ratios) < LEAST_RATIO:
        sys.exit(f"a length took more than 1/{LEAST_RATIO} of XLA's time to compile")


if __name__ == "__main__":
    main()
