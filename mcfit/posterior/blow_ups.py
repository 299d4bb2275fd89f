"""Finds out whether trajectories that blow up, and so have zero density, cut the posterior off."""

import numpy as np

from mcfit.arrays import BoolArray, FloatArray
from mcfit.limits import MAX_ODE_STEPS
from mcfit.posterior.posterior import Posterior

_PROBES = 500
_REACH = 0.4  # of a probe, as a share of the gap between two draws
_HALVINGS = 7
_MOST_DROP = 2.0  # in log density from a draw to the edge, for the edge to have mass
_FEWEST_EDGES = 3  # an edge 2.5 sds from the centre of a normal is met about this often


def blow_up_alarm(posterior: Posterior, draws: FloatArray) -> str:
    """Probe around (chain, draw, parameter) `draws`. Where a solve fails, find the density at the edge."""
    if not (posterior.model.config.odes and draws.size):
        return ""
    draws = draws.reshape(-1, draws.shape[-1])
    inside, first, second = draws[np.random.default_rng(0).integers(len(draws), size=(3, _PROBES))]
    outside = inside + _REACH * (first - second)
    fails = _fails(posterior, outside)
    if fails.sum() < _FEWEST_EDGES:
        return ""
    inside, outside = inside[fails], outside[fails]
    at_draws = posterior(inside)
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        fails = _fails(posterior, middle)[:, None]
        inside, outside = np.where(fails, inside, middle), np.where(fails, middle, outside)
    has_mass = posterior(inside) > at_draws - _MOST_DROP
    if has_mass.sum() < _FEWEST_EDGES:
        return ""
    example = ", ".join(
        f"{name} = {value:.4g}"
        for name, value in zip(posterior.model.names[:6], outside[has_mass][0], strict=False)
    )
    return (
        f"The differential equations cannot be solved where the posterior has mass, as at {example}: a state "
        f"blows up, a rate is undefined, or they take more than {MAX_ODE_STEPS:,} steps. Such values had "
        "zero density, which cuts the posterior off. Mend the rates, or rule the values out in the priors."
    )


def _fails(posterior: Posterior, points: FloatArray) -> BoolArray:
    """Mark the points that the priors allow, but at which some fitted value is undefined."""
    fails = (posterior.log_prior(points) > -np.inf) & (posterior(points) == -np.inf)
    is_undefined = np.zeros(fails.sum(), dtype=bool)
    for dataset in posterior.model.datasets if fails.any() else ():
        for _, (values,) in dataset.frame.in_blocks([dataset.formula], points[fails]):
            is_undefined |= np.isnan(values).any(axis=1)
    fails[fails] = is_undefined
    return fails
