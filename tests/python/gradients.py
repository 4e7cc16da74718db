"""Comparing gradients, and the gradients of those, with PyTorch's."""

import contextlib
import ctypes

import numpy as np
import torch


@contextlib.contextmanager
def tracking(ops, *arrays):
    """Gives a tracked tensor for each array, until the block ends."""
    scope = (ctypes.c_int32 * 4)()
    tensors = [ops.tensor(array) for array in arrays]
    ops.scope_begin(scope)
    try:
        ops.track(tensors)
        yield tensors
    finally:
        ops.scope_end(scope)


def listed(results):
    return list(results) if isinstance(results, (list, tuple)) else [results]


def weights_like(rng, shape, dtype):
    parts = rng.uniform(0.5, 1.5, (2, *shape))
    return np.asarray(parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def our_loss(ops, results):
    """A real number that bends with every element, so that even a linear op has a second derivative."""
    rng = np.random.default_rng(1)
    terms = [ops.real(ops.mul(y, weights_like(rng, y.shape, y.dtype))) for y in results]
    return ops.sum_all(ops.stack([ops.cast(ops.sum_all(ops.sin(term)), "f8") for term in terms], 0))


def their_loss(results):
    rng = np.random.default_rng(1)
    terms = [
        y * torch.from_numpy(weights_like(rng, y.shape, y.detach().numpy(force=True).dtype)) for y in results
    ]
    return sum(torch.real(term).sin().sum().double() for term in terms)


def our_gradients(ops, function, arrays, orders):
    found = []
    with tracking(ops, *arrays) as inputs:
        results = listed(function(*inputs))
        for _ in range(orders):
            results = ops.grad(our_loss(ops, results), inputs)
            found += results
    ops.eval(found)
    return [gradient.numpy() for gradient in found]


def their_gradients(function, arrays, orders):
    inputs = [torch.from_numpy(np.array(array)).requires_grad_() for array in arrays]
    results, found = listed(function(*inputs)), []
    for _ in range(orders):
        loss = their_loss(results) + sum(0 * x.real.sum() for x in inputs)
        results = torch.autograd.grad(loss, inputs, create_graph=True)
        found += results
    return [gradient.numpy(force=True) for gradient in found]


def check_gradients(ops, ours, theirs, *arrays, orders=2, tolerance=1e-8):
    wanted = their_gradients(theirs, arrays, orders)
    for got, want in zip(our_gradients(ops, ours, arrays, orders), wanted, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert np.isfinite(want).all()
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * np.abs(want).max(initial=1))


def gradient_of_sum(ops, function, *arrays):
    with tracking(ops, *arrays) as inputs:
        return [gradient.numpy() for gradient in ops.grad(ops.sum_all(function(*inputs)), inputs)]
