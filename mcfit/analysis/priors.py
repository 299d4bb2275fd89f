"""A parameter's prior beside its posterior."""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.chain.stored import StoredChain, best_draw
from mcfit.errors import InputError
from mcfit.model.priors.prior import Prior

_BINS = 72
_SMOOTHING = np.array([1, 2, 3, 2, 1])


class PriorAndPosterior(NamedTuple):
    """Two densities at the same evenly spaced values, each 1 at its highest."""

    prior: FloatArray
    posterior: FloatArray


@np.errstate(all="ignore")
def prior_and_posterior(chain: StoredChain, prior: Prior, member: int) -> PriorAndPosterior | None:
    """Look at twice the posterior's range, on a log scale if the prior has one or the draws span decades.

    A prior that depends on other parameters is taken at their best values.
    """
    index = prior.indices[member]
    draws = chain.draws[:, :, index].ravel()
    least, most = np.quantile(draws, [0.25, 0.75])
    is_log = draws.min() > 0 and (prior.distribution.logarithmic or most > 10 * least)
    values = np.log(draws) if is_log else draws
    low, high = np.quantile(values, [0.002, 0.998])
    edges = np.linspace(low - (high - low) / 2, high + (high - low) / 2, _BINS + 1)
    if not (np.diff(edges) > 0).all():
        return None
    places = (edges[1:] + edges[:-1]) / 2
    points = np.tile(best_draw(chain), (_BINS, 1))
    points[:, index] = np.exp(places) if is_log else places
    try:
        log_density = prior.frame.evaluate([prior.log_density()], points)[0][:, member]
    except InputError:  # It calls Python code, which a chain never runs.
        return None
    lower, upper = (bound[member] for bound in prior.bounds)
    is_allowed = (lower <= points[:, index]) & (points[:, index] <= upper) & np.isfinite(log_density)
    if not is_allowed.any():
        return None
    log_density = np.where(is_allowed, log_density + places * is_log, -np.inf)
    # Smoothing must not carry draws across a bound, nor thin them out beside it.
    counts = np.convolve(np.histogram(values, edges)[0], _SMOOTHING, "same")
    heights = np.where(is_allowed, counts / np.convolve(is_allowed, _SMOOTHING, "same"), 0)
    return PriorAndPosterior(np.exp(log_density - log_density.max()), heights / heights.max())
