"""PyMC with nutpie, a chain for each core. The density's coordinates make its diagonal mass matrix enough."""

import sys
import time

import numpy as np
import nutpie
import pymc
from pytensor_density import SIZE, log_density

WARM_UP = 200

steps, seed, cores = map(int, sys.argv[1:])
with pymc.Model() as model:
    pymc.Potential("density", log_density(pymc.Flat("z", shape=SIZE)))
compiled = nutpie.compile_pymc_model(model)
began = time.perf_counter()
trace = nutpie.sample(compiled, draws=steps, tune=WARM_UP, chains=cores, seed=seed, progress_bar=False)
print((time.perf_counter() - began) * steps / (steps + WARM_UP))
np.save("draws.npy", trace.posterior["z"].to_numpy())
