"""Lazuli and MLIR, as JAX has it, read each other's text as the same program."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.interpreters import mlir

SAMPLE = Path(__file__).resolve().parents[1] / "data" / "ir" / "shared_ops.mlir"


def through_mlir(text, **form):
    with mlir.make_ir_context():
        return mlir.ir.Module.parse(text).operation.get_asm(**form)


@pytest.fixture
def through_lazuli(lazuli, tmp_path):
    def show(text):
        (tmp_path / "program.mlir").write_text(text)
        return lazuli("show", tmp_path / "program.mlir", "--stage", "ir").stdout

    return show


def test_mlir_reads_what_we_print_as_the_original(through_lazuli):
    text = SAMPLE.read_text()
    assert through_mlir(through_lazuli(text)) == through_mlir(text)


@pytest.mark.parametrize("generic", [False, True])
def test_we_read_what_mlir_prints_as_the_original(through_lazuli, generic):
    text = SAMPLE.read_text()
    theirs = through_mlir(text, print_generic_op_form=generic, enable_debug_info=True)
    assert through_lazuli(theirs) == through_lazuli(text)


@pytest.mark.parametrize("dtype", ["bool", "int4", "uint16", "bfloat16", "float32", "complex64"])
@pytest.mark.parametrize("size", [5, 203])
def test_constants_keep_their_values(through_lazuli, dtype, size):
    values = np.random.default_rng(size).uniform(0, 7, size) * (np.arange(size) % 3 != 0)
    text = jax.jit(lambda: jnp.asarray(values.astype(jnp.dtype(dtype)))).lower().as_text()

    def constants(program):
        return [line for line in program.splitlines() if "dense<" in line]

    assert constants(through_mlir(through_lazuli(text))) == constants(text) != []


def test_exported_programs_with_keys_and_symbolic_sizes_are_read(through_lazuli):
    def draw(key, x):
        key, other = jax.random.split(key)
        return key, jnp.sort(x + jax.random.normal(other, x.shape))[1:].sum(axis=0)

    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 4"), jnp.float32)
    text = jax.export.export(jax.jit(draw))(jax.random.key(0), x).mlir_module()
    assert "shape_assertion" in through_mlir(through_lazuli(text))
