"""Draws groups far more widely than their sites would, and sets the shares that keep their weights bounded.

A weak peak can leave the data for a plateau, where its height is free. That is a small part of the flat site,
so a share in proportion to its mass would hardly ever reach it.
"""

import numpy as np

from mcfit.arrays import FloatArray, log_sum
from mcfit.inference.coordinates.groups import Marginal, Sites
from mcfit.inference.coordinates.natural import Natural
from mcfit.inference.tuning.chart import Chart
from mcfit.target import defined

RIVAL_SHARE, LEAST_SHARE = 0.01, 1e-4  # of a mode that counts, and of one that is kept at all
_EXPLORING = (0.02, 256, 2000)  # the seconds, and the fewest and most draws
_EXPLORING_DEGREES = 3.0
_MOST_DEFENCE = 0.5  # of a group's draws
_SHARE_STEPS = 8  # towards the best shares
_LARGEST_LOG_WEIGHT = 50  # which keeps the sums finite
_WIDE_SDS = 3.0  # above its mode, up to which a scatter is always plausible


def evenly(share: float, log_heights: FloatArray) -> FloatArray:
    is_site = log_heights > -np.inf
    return share * is_site / is_site.sum(axis=0)


def _exploring(sites: Sites) -> Sites:
    """Return sites that draw far more widely."""
    defence = evenly(_MOST_DEFENCE / 2, sites.log_heights)
    defence[-1] += _MOST_DEFENCE / 2
    return sites._replace(degrees=_EXPLORING_DEGREES, defence=defence)


def _widest(chart: Chart, sites: Sites, rng: np.random.Generator) -> FloatArray:
    """Return the shared parameters at each mode that counts, with the widest scatters that are plausible.

    That is a few sds out, and also the top of each prior if the posterior there is not negligible.
    """
    landscape, modes = chart.landscape, chart.unbiased(sites.modes)
    is_scatter, tops = landscape.is_scatter[chart.axes], landscape.high_guess[chart.axes]
    near = np.minimum(modes.means + _WIDE_SDS * modes.sds * is_scatter, landscape.upper[chart.axes])
    far = np.where(np.diag(tops > near[0]), tops, modes.means[0])[is_scatter & (tops > near[0])]
    if len(far):
        marginal = Marginal(chart.natural, _exploring(sites), chart.natural.cost.affords(*_EXPLORING))
        values = marginal.evaluate(np.vstack([modes.means[0], far]), rng).values
        far = far[values[1:] > values[0] + np.log(LEAST_SHARE)]
    return np.vstack([near[modes.weights > RIVAL_SHARE], far])


def explored(
    natural: Natural, sites: Sites, shared: FloatArray, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return members from the exploring sites, and their (particle, point, group) weights and log densities.

    Both are scaled so that each group's mass is 1.
    """
    explorer = Marginal(natural, _exploring(sites), 1)
    wide, count = explorer.conditional(shared), natural.cost.affords(*_EXPLORING)
    members = wide.members(explorer.noise(rng, count, len(shared)))
    values = defined(explorer.parts(shared, members)[2][..., :-1])
    log_weights = defined(values - wide.log_density(members))
    total = log_sum(log_weights)
    return members, np.nan_to_num(np.exp(log_weights - total)), values - total + np.log(count)


def _with_best_shares(natural: Natural, sites: Sites, shared: FloatArray, rng: np.random.Generator) -> Sites:
    """Raise the defensive shares to those that make the weights vary least (He and Owen 2014)."""
    members, weights, values = explored(natural, sites, shared, rng)
    marginal, defence = Marginal(natural, sites, 1), sites.defence.copy()
    conditional, mode = marginal.conditional(shared), marginal.nearest(shared)[0]
    parts = conditional.log_parts(conditional.standard(members))
    total = log_sum(parts)
    needs = np.nan_to_num(weights * np.exp(np.minimum(values - total, _LARGEST_LOG_WEIGHT)))[:, 0]
    # The densities of the whole proposal and then of each site, as multiples of the first.
    densities = np.nan_to_num(np.exp(parts - total) / conditional.weights[:, None])[:, :, 0]
    densities = np.vstack([np.ones((1, *needs.shape)), densities])
    shares = np.vstack([1 - defence[:, mode].sum(axis=0), defence[:, mode]])
    for _ in range(_SHARE_STEPS):
        mixed = np.einsum("sg,spg->pg", shares, densities)
        shares *= np.sqrt(np.einsum("pg,spg->sg", needs / mixed**2 + 1e-300, densities))
        shares /= shares.sum(axis=0)
    shares = np.maximum(shares[1:], defence[:, mode])
    defence[:, mode] = shares * np.minimum(1, _MOST_DEFENCE / shares.sum(axis=0))
    return sites._replace(defence=defence)


def defended(chart: Chart, sites: Sites, rng: np.random.Generator) -> Sites:
    for shared in _widest(chart, sites, rng):
        sites = _with_best_shares(chart.natural, sites, shared[None], rng)
    return sites
