"""Arrays print exactly as NumPy's do."""

import numpy as np
import pytest
from arrays import BFLOAT16, NARROW_TYPES, NUMPY_TYPES, random_array

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
INEXACT = [dtype for dtype in NUMPY_TYPES if dtype.kind in "fc"]
SPECIALS = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf]
SHAPES = [(), (0,), (2, 0), (1,), (7,), (40,), (3, 5), (2, 30), (2, 1, 3), (2, 2, 2, 9), (1000,), (1001,)]
SHAPES += [(6, 200), (7, 200), (200, 6), (8, 2, 70), (1,) * 31 + (12,)]


def assert_prints_alike(lz, array):
    assert str(lz.wrap(array)) == str(array)


@pytest.mark.parametrize("dtype", NUMPY_TYPES, ids=str)
def test_every_shape(lz, dtype):
    rng = np.random.default_rng(1)
    for shape in SHAPES:
        assert_prints_alike(lz, random_array(rng, dtype, shape))
        assert_prints_alike(lz, np.asarray(rng.integers(-40, 400, shape) / 4).astype(dtype).T)


@pytest.mark.parametrize("dtype", INEXACT, ids=str)
def test_floats_of_every_scale_and_length(lz, dtype):
    rng = np.random.default_rng(2)

    def part(count):
        values = rng.normal(size=count).round(rng.integers(0, 12)) * 10.0 ** rng.integers(-6, 10)
        return np.where(rng.random(count) < 0.15, rng.choice(SPECIALS, count), values)

    for _ in range(600):
        array = part(rng.integers(1, 9)).astype(dtype)
        if dtype.kind == "c":
            array.imag = part(array.size)
        assert_prints_alike(lz, array)
        assert_prints_alike(lz, array[0, ...])


@pytest.mark.parametrize("dtype", [dtype for dtype in INEXACT if dtype.kind == "f"], ids=str)
def test_shortest_digits_at_the_boundaries(lz, dtype):
    info = np.finfo(dtype)
    twos = np.ldexp(1.0, np.arange(info.minexp - info.nmant, info.maxexp))
    tens = [float(f"1e{power}") for power in range(-45, 39)]
    values = np.array([*twos, *tens, info.max, 7.038531e-26], dtype)
    for value in np.concatenate([values, np.nextafter(values, 0), np.nextafter(values, np.inf)]):
        assert_prints_alike(lz, np.array(value))
        assert_prints_alike(lz, np.array([value]))
    for pair in ([1, 1000], [1, 1001], [0.001, 1], [0.1, 100], [1e-100, 1], [9.999999999e99, 1]):
        assert_prints_alike(lz, np.array(pair, dtype))


@pytest.mark.parametrize("dtype", [BFLOAT16, *NARROW_TYPES], ids=str)
def test_types_that_numpy_lacks_print_as_wider_ones(lz, dtype):
    array = np.array([-3.3, -1, 0, 0.4, 1, 5.7]).astype(dtype)
    assert str(lz.wrap(array)) == str(array.astype(np.int8 if "int" in dtype.name else np.float32))
