"""Random programs of integers give XLA's results: a check on the passes, which all executors share."""

import os
import subprocess

import jax
import numpy as np
import pytest
from jax._src.interpreters import mlir
from jax._src.lib.mlir import ir
from jax.extend.backend import get_backend, get_compile_options

FIRST = int(os.environ.get("LAZULI_FIRST_SEED", 1))
COUNT = int(os.environ.get("LAZULI_SEEDS", 40))


@pytest.fixture(scope="module")
def programs(build):
    words = [build / "tests/random_graph_test", "--print", str(FIRST), str(COUNT)]
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout.split("// -----")


def random_arguments(text, seed):
    rng = np.random.default_rng(seed)
    with mlir.make_ir_context():
        module = ir.Module.parse(text)
        types = [(t.shape, str(t.element_type)) for t in module.body.operations[0].type.inputs]
    names = {"i1": "bool", "f32": "float32", "f64": "float64"}
    return [
        rng.integers(-40, 40, shape).astype(names.get(name, name.replace("i", "int")))
        for shape, name in types
    ]


def run_on_xla(text, arguments):
    backend = get_backend("cpu")
    options = get_compile_options(num_replicas=1, num_partitions=1)
    options.executable_build_options.debug_options.xla_backend_optimization_level = 0
    compiled = backend.compile_and_load(text, backend.devices()[:1], options)
    with jax.enable_x64():
        return [np.asarray(r) for r in compiled.execute([jax.device_put(a) for a in arguments])]


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_results_are_xlas(seed, programs, run_text):
    text = programs[seed - FIRST]
    arguments = random_arguments(text, seed)
    for got, want in zip(run_text(text, *arguments), run_on_xla(text, arguments), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
