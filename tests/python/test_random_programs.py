"""Random programs give NumPy's and XLA's results: a check on the passes, which all executors share."""

import os
import subprocess

import jax
import lazuli as package
import numpy as np
import pytest
from interpreter import convert, interpret, is_float
from jax.extend.backend import get_backend, get_compile_options

FIRST = int(os.environ.get("LAZULI_FIRST_SEED", 1))
COUNT = int(os.environ.get("LAZULI_SEEDS", 300))


@pytest.fixture(scope="module")
def programs(build):
    def printed(kind):
        words = [build / "tests/random_graph_test", f"--print-{kind}", str(FIRST), str(COUNT)]
        return subprocess.check_output(words, text=True).split("// -----")

    return {kind: printed(kind) for kind in ("portable", "integers")}


def random_array(rng, type):
    """Mostly small numbers; in some arrays, special and extreme ones too."""
    if is_float(type.dtype):
        usual, rare = rng.normal(0, 7, type.shape), [0, -0.0, 1, np.inf, -np.inf, np.nan, 1e-40, 6e4, 0.5]
        usual, rare = convert(usual, type.dtype), convert(rare, type.dtype)
    else:
        usual = np.asarray(rng.integers(-40, 40, type.shape)).astype(type.dtype)
        rare = np.array([0, 1, -1, 127, 2**15, 2**31 - 1, 2**31, 2**63 - 1, -(2**63)]).astype(type.dtype)
    return np.where(rng.random(type.shape) < rng.choice([0, 0, 0.2]), rng.choice(rare, type.shape), usual)


def run_on_xla(text, *arguments):
    backend = get_backend("cpu")
    options = get_compile_options(num_replicas=1, num_partitions=1)
    options.executable_build_options.debug_options.xla_backend_optimization_level = 0
    compiled = backend.compile_and_load(text, backend.devices()[:1], options)
    with jax.enable_x64():
        return [np.asarray(r) for r in compiled.execute([jax.device_put(a) for a in arguments])]


def check(text, seed, oracle):
    function, rng = package.parse(text), np.random.default_rng(seed)
    arguments = [random_array(rng, type) for type in function.arguments]
    results = function(*arguments)
    results = results if isinstance(results, tuple) else [results]
    for index, (got, want) in enumerate(zip(results, oracle(text, *arguments), strict=True)):
        assert got.dtype == want.dtype
        if is_float(got.dtype):
            got, want = got.astype("f8"), want.astype("f8")
            assert np.array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0])), index
        np.testing.assert_array_equal(got, want, f"result {index}", strict=True)


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_results_are_numpys(seed, programs):
    check(programs["portable"][seed - FIRST], seed, interpret)


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT // 15))
def test_results_are_xlas(seed, programs):
    check(programs["integers"][seed - FIRST], seed, run_on_xla)
