"""Convergence and importance-weight diagnostics, on plain arrays."""

from mcfit.diagnostics.autocorrelation import autocorrelation, effective_size
from mcfit.diagnostics.convergence import MAX_R_HAT, MIN_ESS, Diagnostics, diagnose
from mcfit.diagnostics.weights import normalised_weights, pareto_smooth, pareto_threshold, weight_ess

__all__ = [
    "MAX_R_HAT",
    "MIN_ESS",
    "Diagnostics",
    "autocorrelation",
    "diagnose",
    "effective_size",
    "normalised_weights",
    "pareto_smooth",
    "pareto_threshold",
    "weight_ess",
]
