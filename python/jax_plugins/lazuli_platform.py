"""JAX imports every module in this namespace when it looks for back ends."""

from lazuli._jax import initialize

__all__ = ["initialize"]
