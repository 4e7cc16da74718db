"""Runs a torch.nn.Module on JAX's default platform through torchax, and checks it against PyTorch."""

import jax
import numpy as np
import torch
import torchax

torch.manual_seed(0)
model = torch.nn.Sequential(
    torch.nn.Conv2d(3, 8, 3),
    torch.nn.BatchNorm2d(8),
    torch.nn.ReLU(),
    torch.nn.MaxPool2d(2),
    torch.nn.Flatten(),
    torch.nn.LayerNorm(72),
    torch.nn.Linear(72, 10),
).eval()
x = torch.randn(4, 3, 8, 8)

inputs = (jax.numpy.asarray(x.numpy()),)
weights, forward = torchax.extract_jax(model)
y = jax.jit(forward)(weights, inputs)
gradients = jax.jit(jax.grad(lambda w: (forward(w, inputs) ** 2).sum(), allow_int=True))(weights)

want = model(x)
(want**2).sum().backward()
np.testing.assert_allclose(y, want.detach(), atol=1e-5)
for name, parameter in model.named_parameters():
    np.testing.assert_allclose(gradients[name], np.asarray(parameter.grad), rtol=1e-4, atol=1e-4)
print(f"The results and gradients on {y.device} are PyTorch's.")
