"""The shape of the population of true x values, as a mixture of normals.

A curve's parameters are biased if skewed or clustered values are taken for normal ones. The shape is fitted
once, to the recorded x alone, by extreme deconvolution (Bovy, Hogg and Roweis 2011). Its mean and sd stay
parameters of the model.
"""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.formula.parser import expand
from mcfit.formula.tree import ZERO, Node, add_all, number

_MOST_COMPONENTS, _ITERATIONS, _MOST_ROWS = 5, 100, 2000
_FEWEST_ROWS_EACH = 10
# A component's sd is at least this share of a typical error, and of the sd of x. Less cannot be measured.
_LEAST_OF_ERROR, _LEAST_OF_SPREAD = 0.4, 0.05


class _Mixture(NamedTuple):
    """Each is (component, 1)."""

    weights: FloatArray
    means: FloatArray
    variances: FloatArray


def log_ratio_to_normal(standardised: Node, recorded: FloatArray, errors: FloatArray) -> Node:
    """Return the log of the population's density over that of a normal one with its mean and sd."""
    rows = np.argsort(recorded)[:: -(-len(recorded) // _MOST_ROWS)]
    counts = range(1, min(_MOST_COMPONENTS, len(rows) // _FEWEST_ROWS_EACH) + 1)
    fits = [_fitted(recorded[rows], errors[rows], count) for count in counts if np.ptp(recorded)]
    if not fits or len((best := min(fits, key=lambda fit: fit[0])[1]).weights) == 1:
        return ZERO
    weights, means, variances = (part[:, 0] for part in best)
    means = means - weights @ means
    spread = np.sqrt(weights @ (variances + means**2))
    components = (
        expand("w / s * exp(-0.5 * ((u - m) / s)^2)", u=standardised, w=number(w), m=number(m), s=number(s))
        for w, m, s in zip(weights, means / spread, np.sqrt(variances) / spread, strict=True)
    )
    return expand("log(density) + 0.5 * u^2", density=add_all(components), u=standardised)


@np.errstate(all="ignore")
def _fitted(x: FloatArray, errors: FloatArray, count: int) -> tuple[float, _Mixture]:
    """Return the BIC and the mixture, by expectation-maximisation. `x` is in rising order."""
    least = max(_LEAST_OF_ERROR * np.median(errors), _LEAST_OF_SPREAD * x.std()) ** 2
    parts = np.array_split(x, count)
    weights, means = np.full((count, 1), 1 / count), np.array([[part.mean()] for part in parts])
    variances = np.array([[part.var() + least] for part in parts])
    for _ in range(_ITERATIONS):
        totals, misses = variances + errors**2, x - means
        densities = weights * np.exp(-0.5 * misses**2 / totals) / np.sqrt(totals) + 1e-300
        shares, trust = densities / densities.sum(axis=0), variances / totals
        sizes = shares.sum(axis=1, keepdims=True)
        shifts = np.vecdot(shares, trust * misses)[:, None] / sizes
        squares = np.vecdot(shares, (trust * misses - shifts) ** 2 + variances * (1 - trust))[:, None]
        weights, means, variances = sizes / len(x), means + shifts, np.maximum(squares / sizes, least)
    return 3 * count * np.log(len(x)) - 2 * np.log(densities.sum(axis=0)).sum(), _Mixture(
        weights, means, variances
    )
