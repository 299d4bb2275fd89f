"""bumps: DREAM called directly on the vectorised density, without the slower FitProblem around it."""

import sys
import time
from types import SimpleNamespace

import numpy as np
from bumps.dream.core import Dream
from numpy_density import SIZE, batched

steps, seed, _ = map(int, sys.argv[1:])
np.random.seed(seed)
chains, burn = 64, max(30, steps // 10)
thin = max(1, steps // 500)  # still several draws for each autocorrelation time
stamps = []
sampler = Dream(
    model=SimpleNamespace(map=batched, labels=list(map(str, range(SIZE))), bounds=None),
    population=0.5 * np.random.randn(1, chains, SIZE),
    draws=chains * steps,
    burn=chains * burn,
    thinning=thin,
    alpha=0,  # no early stop
    monitor=lambda *_: stamps.append(time.perf_counter()),
)
draws = sampler.sample().chains()[1][-(steps // thin) :]
print(stamps[-1] - stamps[-steps - 1])
np.save("draws.npy", draws.swapaxes(0, 1))
