"""What JAX leaves to each platform, written with its public API.

Each function takes the types of the primitive's results, and then its operands and parameters.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

Types = Sequence[Any]

LAPACK_TYPES = (jnp.float32, jnp.float64, jnp.complex64, jnp.complex128)


def _call(target: str, types: Types, *operands: Array) -> list[Array]:
    if operands[0].dtype not in LAPACK_TYPES:
        raise NotImplementedError(f"Unsupported dtype {operands[0].dtype}")
    results = [jax.ShapeDtypeStruct(type.shape, type.dtype) for type in types]
    return list(jax.ffi.ffi_call(target, results)(*operands))


def _direct(target: str) -> Callable[..., list[Array]]:
    """For a primitive whose parameters only decide its results' types, or are hints."""
    return lambda types, *operands, **_: _call(target, types, *operands)


def _refuse_subset(subset: tuple[int, int] | None, size: int) -> None:
    if subset not in (None, (0, size)):
        raise NotImplementedError("subset_by_index is not implemented on Lazuli")


def _eigh(types: Types, a: Array, *, lower: bool, subset_by_index: Any, **_: Any) -> list[Array]:
    _refuse_subset(subset_by_index, a.shape[-1])
    return _call("lazuli.eigh", types[::-1], a if lower else a.mT.conj())[::-1]


def _eig(
    types: Types, a: Array, *, compute_left_eigenvectors: bool, compute_right_eigenvectors: bool, **_: Any
) -> list[Array]:
    if not compute_left_eigenvectors:
        return _call("lazuli.eig", types, a)
    values, right, left = _call("lazuli.eig", [types[0], types[1], types[1]], a)
    return [values, left, right] if compute_right_eigenvectors else [values, left]


def _svd(types: Types, a: Array, *, subset_by_index: Any, **_: Any) -> list[Array]:
    _refuse_subset(subset_by_index, min(a.shape[-2:]))
    return _call("lazuli.svd", types, a)


def _schur(types: Types, a: Array, *, sort_eig_vals: bool, **_: Any) -> list[Array]:
    if sort_eig_vals:
        raise NotImplementedError("sorting the Schur form is not implemented on Lazuli")
    return _call("lazuli.schur", types, a)


def _tridiagonal(types: Types, a: Array, *, lower: bool) -> list[Array]:
    return _call("lazuli.tridiagonal_lower" if lower else "lazuli.tridiagonal_upper", types, a)


def _approx_top_k(
    types: Types, x: Array, *, reduction_dimension: int, is_max_k: bool, **_: Any
) -> list[Array]:
    """It is exact."""
    axis = reduction_dimension % x.ndim
    positions = lax.top_k(x if is_max_k else -x, types[0].shape[axis], axis=axis)[1]
    return [jnp.take_along_axis(x, positions, axis), positions]


# By the primitive's name.
RULES: dict[str, Callable[..., list[Array]]] = {
    "approx_top_k": _approx_top_k,
    "eig": _eig,
    "eigh": _eigh,
    "geqp3": _direct("lazuli.pivoted_qr"),
    "geqrf": _direct("Qr"),
    "hessenberg": _direct("lazuli.hessenberg"),
    "lu": _direct("lazuli.lu"),
    "schur": _schur,
    "svd": _svd,
    "tridiagonal": _tridiagonal,
}
