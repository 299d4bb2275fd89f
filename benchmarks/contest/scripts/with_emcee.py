"""emcee: vectorised, with differential evolution alone, which beats its default move on these problems."""

import os
import sys
import time
from importlib import import_module

import emcee
import numpy as np

density = import_module(os.environ["DENSITY"])
SIZE, batched = density.SIZE, density.batched
steps, seed, _ = map(int, sys.argv[1:])
np.random.seed(seed)
# emcee refuses fewer than two for each parameter.
walkers = getattr(density, "WALKERS", 64 if SIZE <= 32 else 4 * SIZE)
thin = max(1, steps // 500)  # still several draws for each autocorrelation time
sampler = emcee.EnsembleSampler(walkers, SIZE, batched, moves=emcee.moves.DEMove(), vectorize=True)
state = sampler.run_mcmc(0.5 * np.random.randn(walkers, SIZE), max(30, steps // 10), store=False)
began = time.perf_counter()
sampler.run_mcmc(state, steps // thin, thin_by=thin)
print(time.perf_counter() - began)
np.save("draws.npy", sampler.get_chain().swapaxes(0, 1))
