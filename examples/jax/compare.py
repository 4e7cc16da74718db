"""Runs three JAX programs on XLA and on Lazuli, compares what they print, and times them."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

# Relative and absolute. Rounding sends two Markov chains apart, so they agree only in distribution.
TOLERANCES = {"flax_cnn": (1e-3, 0), "numpyro_nuts": (0, 0.015), "diffrax_stiff": (1e-6, 0)}


def run(name: str, platforms: str) -> tuple[list[float], float]:
    script = Path(__file__).with_name(f"{name}.py")
    began = time.perf_counter()
    printed = subprocess.check_output([sys.executable, script], env=os.environ | {"JAX_PLATFORMS": platforms})
    return [float(word) for word in printed.split()], time.perf_counter() - began


for name in sys.argv[1:] or TOLERANCES:
    (want, xla), (got, lazuli) = run(name, "cpu"), run(name, "lazuli,cpu")
    relative, absolute = TOLERANCES[name]
    np.testing.assert_allclose(got, want, relative, absolute)
    difference = np.abs(np.subtract(got, want) / (1 if absolute else np.array(want))).max()
    print(f"{name}: XLA {xla:.1f} s, Lazuli {lazuli:.1f} s, largest difference {difference:.1e}")
