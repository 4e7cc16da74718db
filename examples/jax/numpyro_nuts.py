"""Samples a logistic regression with NumPyro's NUTS, and prints the posterior's means and deviations."""

import jax
import numpy as np
import numpyro
from numpyro import distributions, infer


def model(x: jax.Array, y: jax.Array) -> None:
    scale = numpyro.sample("scale", distributions.HalfNormal(2))
    weights = numpyro.sample("weights", distributions.Normal(0, scale).expand([x.shape[1]]))
    numpyro.sample("y", distributions.Bernoulli(logits=x @ weights), obs=y)


rng = np.random.default_rng(0)
x = rng.normal(size=(1000, 8)).astype(np.float32)
y = rng.random(1000) < 1 / (1 + np.exp(-x @ np.linspace(-1, 1, 8)))
mcmc = infer.MCMC(infer.NUTS(model), num_warmup=500, num_samples=2000, progress_bar=False)
mcmc.run(jax.random.key(0), x, y.astype(np.float32))
weights = mcmc.get_samples()["weights"]
print(*weights.mean(0).tolist(), *weights.std(0).tolist(), sep="\n")
