"""Custom calls: their layouts and aliases, and those that JAX makes when it exports for a CPU."""

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import pytest
from jax.experimental import sparse
from programs import assert_near, one_op, random_array


def hermitian(a):
    return a @ a.conj().mT + jnp.eye(a.shape[-2])


def product_of_svd(a, full):
    u, s, vh = jnp.linalg.svd(a, full_matrices=full)
    return (u[..., :3] * s[..., None, :]) @ vh, s


def product_of_eigh(a):
    w, v = jax.lax.linalg.eigh(jnp.triu(hermitian(a)), lower=False, symmetrize_input=False)[::-1]
    return (v * w[..., None, :]) @ v.conj().mT, w


def eig_residuals(a):
    w, left, right = jax.lax.linalg.eig(a[:, :3])
    left = left.conj().mT
    return 1 + a[:, :3] @ right - right * w[:, None], 1 + left @ a[:, :3] - w[..., None] * left, w.prod(-1)


def products_with_q(a):
    reflectors, tau = jnp.linalg.qr(a, mode="raw")
    return [
        jax.lax.linalg.ormqr(reflectors.mT, tau, a[..., :2] if left else a.mT, left=left, transpose=transpose)
        for left in (False, True)
        for transpose in (False, True)
    ]


FACTORISATIONS = {
    "ormqr": products_with_q,
    "cholesky": lambda a: (jnp.linalg.cholesky(hermitian(a)), jax.scipy.linalg.cholesky(hermitian(a))),
    "triangular": lambda a: jax.scipy.linalg.solve_triangular(hermitian(a), a, trans="C", unit_diagonal=True),
    "lu": lambda a: (jax.lax.linalg.lu(a), jnp.linalg.solve(hermitian(a), a), jnp.linalg.det(hermitian(a))),
    "qr": lambda a: (jnp.linalg.qr(a), jnp.linalg.qr(a, mode="complete")),
    "svd": lambda a: (product_of_svd(a, True), product_of_svd(a, False), jnp.linalg.svdvals(a)),
    "svd by qr": lambda a: jax.lax.linalg.svd(a, algorithm=jax.lax.linalg.SvdAlgorithm.QR)[1],
    "eigh": product_of_eigh,
    "schur": lambda a: jax.scipy.linalg.sqrtm(hermitian(a[0])),
    "reductions": lambda a: (jax.lax.linalg.hessenberg(a[:, :3]), jax.lax.linalg.tridiagonal(hermitian(a))),
    "pivoted qr": lambda a: jax.scipy.linalg.qr(a, pivoting=True),
    "eig": lambda a: (eig_residuals(a), jnp.linalg.eigvals(a[:, :3]).prod(-1)),
}


@pytest.mark.parametrize("dtype", ["f4", "c8"])
@pytest.mark.parametrize("name", FACTORISATIONS)
def test_the_lapack_calls_of_jax_run(run_jax, rng, name, dtype):
    a = random_array(rng, (2, 4, 3), dtype)
    results = run_jax(FACTORISATIONS[name], a), jax.jit(FACTORISATIONS[name])(a)
    for got, want in zip(*map(jax.tree.leaves, results), strict=True):
        assert_near(got.astype(np.complex64), np.asarray(want), 100)


@pytest.mark.parametrize("dtype", ["f4", "c8"])
@pytest.mark.parametrize("shape", [(1, 1), (90, 1), (3, 7, 40)])
def test_a_tridiagonal_solve_pivots(run_jax, rng, shape, dtype):
    below, middle, above = random_array(rng, (3, *shape[:-1]), dtype)
    below[..., 0] = above[..., -1] = middle[..., :-1:3] = 0
    x, n = random_array(rng, shape, dtype), shape[-2]
    a = sum(d[..., None] * np.eye(n, k=k) for k, d in enumerate((below, middle, above), -1))
    assert_near(
        run_jax(jax.lax.linalg.tridiagonal_solve, below, middle, above, x), np.linalg.solve(a, x), 500
    )
    assert np.isnan(run_jax(jax.lax.linalg.tridiagonal_solve, 0 * below, 0 * middle, above, x)).all()


def test_a_factorisation_may_have_symbolic_sizes(run_text, rng):
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, n, n"), jnp.complex64)
    a = random_array(rng, (2, 5, 5), "c8")
    (inverse,) = run_text(jax.export.export(jax.jit(jnp.linalg.inv))(shape).mlir_module(), a)
    assert_near(inverse, np.linalg.inv(a), 100)


def layouts(operands, results):
    def listed(orders):
        return ", ".join(f"dense<{order}> : tensor<{len(order)}xindex>" for order in orders)

    return f"operand_layouts = [{listed(operands)}], result_layouts = [{listed(results)}]"


def alias(result, operand):
    fields = f"output_tuple_indices = {result}, operand_index = {operand}, operand_tuple_indices = []"
    return f"output_operand_aliases = [#stablehlo.output_operand_alias<{fields}>]"


def lu_call(a, attributes):
    results = [a, np.zeros(a.shape[:-1], np.int32)]
    return one_op("stablehlo.custom_call", [a], results, f'call_target_name = "lazuli.lu", {attributes}')


@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_a_callee_sees_memory_in_the_order_of_the_layouts(run_text, rng, dtype):
    a = random_array(rng, (3, 3, 3), dtype)
    lu, pivots = run_text(lu_call(a, layouts([[1, 2, 0]], [[0, 2, 1], [0, 1]])), a)
    want_lu, want_pivots, _ = jax.lax.linalg.lu(a.mT)
    assert_near(lu, np.asarray(want_lu).transpose(2, 0, 1))
    assert (pivots == want_pivots.T).all()


@pytest.mark.parametrize(
    ("attributes", "complaint"),
    [
        (layouts([[1, 0]], [[1, 0]]), "result_layouts has too few items"),
        (layouts([[1, 0], [0]], [[1, 0], [0]]), "operand_layouts must have only 1 items"),
        (layouts([[0]], [[1, 0], [0]]), "a layout [0] must have"),
        (layouts([[2, 0]], [[1, 0], [0]]), "a layout [2, 0]"),
        (alias([2], 0), "an alias names element [2]"),
        (alias([0], 1), "an alias names element [1]"),
        (alias([1], 0), "a result i32[2] cannot be an alias of an operand f32[2,2]"),
    ],
)
def test_layouts_and_aliases_are_verified(lazuli, tmp_path, attributes, complaint):
    (tmp_path / "p.mlir").write_text(lu_call(np.eye(2, dtype="f4"), attributes))
    assert complaint in lazuli("verify", tmp_path / "p.mlir", status=1).stderr


def test_layouts_and_aliases_are_printed(lazuli, tmp_path):
    attributes = layouts([[1, 0]], [[0, 1], [0]]).split(", result")[0], alias([0], 0)
    text = lu_call(np.eye(2, dtype="f4"), f"{layouts([[1, 0]], [[0, 1], [0]])}, {alias([0], 0)}")
    (tmp_path / "p.mlir").write_text(text)
    printed = lazuli("show", tmp_path / "p.mlir", "--stage", "ir").stdout
    assert all(attribute in printed for attribute in attributes)


def test_placement_changes_nothing(run_text):
    x = np.arange(3, dtype="f4")
    assert list(
        run_text(one_op("stablehlo.custom_call", [x], [x], 'call_target_name = "Sharding"'), x)[0]
    ) == [0, 1, 2]


@pytest.mark.parametrize("dtype", ["f4", "c8", "i4"])
@pytest.mark.parametrize("shape", [(5,), (5, 3)])
def test_a_product_with_compressed_rows(run_jax, rng, shape, dtype):
    a = (rng.integers(-9, 9, (7, 5)) * (rng.random((7, 5)) < 0.5)).astype(dtype)
    a[[0, 3, 4, 6]] = 0
    padded = sparse.BCSR.fromdense(a, nse=np.count_nonzero(a) + 2)
    x = rng.integers(-9, 9, shape).astype(dtype)

    def product(data, indices, starts, x):
        return sparse.BCSR((data, indices, starts), shape=a.shape) @ x

    arguments = [*map(np.asarray, (padded.data, padded.indices, padded.indptr)), x]
    assert "cpu_csr_sparse_dense_ffi" in jax.jit(product).lower(*arguments).as_text()
    np.testing.assert_array_equal(run_jax(product, *arguments), a @ x)
