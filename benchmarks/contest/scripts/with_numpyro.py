"""NumPyro: NUTS in float64, a chain for each core. The density's coordinates supply the dense mass matrix."""

import sys
import time

import jax
import numpy as np
import numpyro
from jax_density import SIZE, log_density
from numpyro.infer import NUTS

BLOCK, WARM_UP_BLOCKS = 50, 3  # sampling in blocks lets one compiled program serve any length

steps, seed, cores = map(int, sys.argv[1:])
numpyro.enable_x64()
numpyro.set_host_device_count(cores)
kernel = NUTS(potential_fn=lambda z: -log_density(z), adapt_mass_matrix=False)


@jax.pmap
def start(key):
    return kernel.init(key, BLOCK * WARM_UP_BLOCKS, jax.numpy.zeros(SIZE))


@jax.pmap
def advance(state):
    def step(state, _):
        state = kernel.sample(state, (), {})
        return state, state.z

    return jax.lax.scan(step, state, length=BLOCK)


state = start(jax.random.split(jax.random.PRNGKey(seed), cores))
for _ in range(WARM_UP_BLOCKS):
    state, _ = jax.block_until_ready(advance(state))
began, blocks = time.perf_counter(), []
for _ in range(0, steps, BLOCK):
    state, block = advance(state)
    blocks.append(block)
draws = np.concatenate(blocks, axis=1)
print(time.perf_counter() - began)
np.save("draws.npy", draws)
