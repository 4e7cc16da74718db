"""The Python package without JAX: programs as callables."""

import copy
import gc
import subprocess
import sys

import lazuli as package
import ml_dtypes
import numpy as np
import pytest
import torch

PROGRAM = """
func.func @main(%x: tensor<?x2xf32>, %n: tensor<i32>) -> (tensor<?x2xf32>, tensor<i32>) {
  %0 = stablehlo.add %x, %x : tensor<?x2xf32>
  %1 = stablehlo.negate %n : tensor<i32>
  return %0, %1 : tensor<?x2xf32>, tensor<i32>
}
func.func @negate(%x: tensor<*xbf16>) -> tensor<*xbf16> {
  %0 = stablehlo.negate %x : tensor<*xbf16>
  return %0 : tensor<*xbf16>
}
"""
X = np.arange(6, dtype=np.float32).reshape(3, 2)


@pytest.fixture
def function(tmp_path):
    (tmp_path / "é.mlir").write_text(PROGRAM)
    return package.load(tmp_path / "é.mlir")


def test_it_has_the_declared_types(function):
    assert function.arguments[0] == package.ArrayType(np.dtype("f4"), (None, 2))
    assert repr(function) == "<lazuli.Function main(float32[?,2], int32[]) -> (float32[?,2], int32[])>"


@pytest.mark.parametrize(
    "x", [X, X[::-2], np.asfortranarray(X), X.astype(">f4"), X[:0], X.tolist(), torch.tensor(X.T.copy()).T]
)
def test_it_takes_arrays_however_they_are_stored(function, x):
    doubled, negated = function(x, 4)
    np.testing.assert_array_equal(doubled, 2 * np.asarray(x).astype("f4"), strict=True)
    assert negated == -4 and negated.shape == ()


def test_any_byte_but_zero_is_true():
    invert = package.parse("""func.func @main(%x: tensor<3xi1>) -> tensor<3xi1> {
      %0 = stablehlo.not %x : tensor<3xi1>
      return %0 : tensor<3xi1>
    }""")
    assert invert(np.uint8([0, 96, 255]).view(bool)).tolist() == [True, False, False]


def test_results_outlive_the_function_and_may_have_narrow_types():
    results = [
        package.parse(PROGRAM, "negate")(x)
        for x in (torch.ones(2, dtype=torch.bfloat16), np.ones(2, ml_dtypes.bfloat16))
    ]
    gc.collect()
    assert [(y.dtype, y.tolist()) for y in results] == [(ml_dtypes.bfloat16, [-1, -1])] * 2


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((X,), TypeError, "takes 2 arguments, but was given 1"),
        ((X.astype("f8"), 1), package.Error, r"argument 0 of @main must be f32\[\?,2\], but was given f64"),
        ((X.T, 1), package.Error, r"was given f32\[2,3\]"),
        ((X, 1.5), TypeError, r"cannot pass a float of float64 as int32\[\]"),
        (([[1j, 1]], 1), TypeError, "complex"),
        ((X, 1 << 40), OverflowError, "int32"),
        ((X.astype(str), 1), TypeError, "no element type"),
    ],
)
def test_wrong_arguments(function, arguments, error, message):
    with pytest.raises(error, match=message):
        function(*arguments)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_outlives_its_original(duplicate):
    function = duplicate(package.parse(PROGRAM))
    gc.collect()
    assert function(X, 4)[1] == -4


def test_numbers_become_integers_only_if_they_keep_their_values():
    same = package.parse("func.func @main(%x: tensor<?xi4>) -> tensor<?xi4> { return %x : tensor<?xi4> }")
    assert [same(values).tolist() for values in ([], [-8, 7], [2.0])] == [[], [-8, 7], [2]]
    for values in ([1.5], [100]):
        with pytest.raises(TypeError, match="as int4"):
            same(values)


def test_wrong_programs(tmp_path):
    with pytest.raises(package.Error, match="absent.mlir"):
        package.load(tmp_path / "absent.mlir")
    with pytest.raises(package.Error, match="no function @other"):
        package.parse(PROGRAM, "other")
    with pytest.raises(package.Error, match="unknown device"):
        package.parse(PROGRAM, device="abacus")


def test_importing_it_does_not_import_jax():
    subprocess.run([sys.executable, "-c", "import lazuli, sys; assert 'jax' not in sys.modules"], check=True)
