"""Trains a small convolutional network with Flax and Optax, and prints its losses."""

import jax
import numpy as np
import optax
from flax import nnx


class Network(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.first = nnx.Conv(1, 16, (3, 3), use_bias=False, rngs=rngs)
        self.norm = nnx.BatchNorm(16, rngs=rngs)
        self.second = nnx.Conv(16, 32, (3, 3), rngs=rngs)
        self.dropout = nnx.Dropout(0.1, rngs=rngs)
        self.head = nnx.Linear(32 * 4 * 4, 10, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        x = nnx.avg_pool(nnx.gelu(self.norm(self.first(x))), (2, 2), (2, 2))
        x = nnx.avg_pool(nnx.gelu(self.second(x)), (2, 2), (2, 2))
        return self.head(self.dropout(x.reshape(len(x), -1)))


@nnx.jit
def step(model: Network, optimizer: nnx.Optimizer, images: jax.Array, labels: jax.Array) -> jax.Array:
    def loss_of(model: Network) -> jax.Array:
        return optax.softmax_cross_entropy_with_integer_labels(model(images), labels).mean()

    loss, gradients = nnx.value_and_grad(loss_of)(model)
    optimizer.update(model, gradients)
    return loss


rng = np.random.default_rng(0)
patterns = rng.normal(size=(10, 16, 16, 1))
model = Network(nnx.Rngs(0))
optimizer = nnx.Optimizer(model, optax.adamw(1e-3), wrt=nnx.Param)
for count in range(200):
    labels = rng.integers(10, size=32)
    images = patterns[labels] + 3 * rng.normal(size=(32, 16, 16, 1))
    loss = step(model, optimizer, images.astype(np.float32), labels)
    if count % 20 == 19:
        print(float(loss))
