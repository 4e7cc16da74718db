"""Writing small StableHLO programs around NumPy arrays, and measuring their errors."""

import numpy as np

ELEMENTS = {"bool": "i1", "complex64": "complex<f32>", "complex128": "complex<f64>"}


def element_type(dtype):
    name = np.dtype(dtype).name
    return ELEMENTS.get(name) or name.replace("float", "f").replace("uint", "ui").replace("int", "i")


def type_of(array):
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{element_type(array.dtype)}>"


def one_op(name, operands, results, attributes="", regions=""):
    """A program of one op in generic form. Its types are those of the arrays."""
    given, made = (", ".join(map(type_of, arrays)) for arrays in (operands, results))
    return f"""
    func.func @main({", ".join(f"%x{i}: {type_of(x)}" for i, x in enumerate(operands))}) -> ({made}) {{
      %y:{len(results)} = "{name}"({", ".join(f"%x{i}" for i in range(len(operands)))}) {regions}
          {{{attributes}}} : ({given}) -> ({made})
      return {", ".join(f"%y#{i}" for i in range(len(results)))} : {made}
    }}"""


def random_array(rng, shape, dtype):
    values = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return np.asarray(values).astype(dtype)


def ulps(got, exact):
    """Each error, in units of the last place of got's type. Specials must match exactly."""
    with np.errstate(all="ignore"):
        rounded = exact.astype(got.dtype)
        unit = np.spacing(np.minimum(np.abs(rounded), np.finfo(got.dtype).max / 2))
        error = np.abs(got.astype(np.longdouble) - exact) / unit
    same = (got == rounded) | (np.isnan(got) & np.isnan(rounded))
    return np.where(np.isfinite(got) & np.isfinite(rounded), error, np.where(same, 0, np.inf))


def assert_near(got, want, units=20):
    """To within that many roundings of got's type, at the size of the largest element."""
    assert got.shape == want.shape
    tolerance = units * np.finfo(got.dtype).eps * np.abs(want).max(initial=0)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance)
