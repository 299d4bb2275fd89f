"""The shape of the population of true x values, as a mixture of normals.

A curve's parameters are biased if skewed or clustered values are taken for normal ones. A first mixture is
fitted to the recorded x alone, by extreme deconvolution (Bovy, Hogg and Roweis 2011). Holding that would make
the curve's intervals too narrow, so parameters of the model adjust its components' widths and places.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.formula.parser import expand
from mcfit.formula.tree import ZERO, Node, add_all, call, number

_MOST_COMPONENTS, _ITERATIONS, _MOST_ROWS = 5, 100, 2000
_FEWEST_ROWS_EACH = 10
# A component's sd is at least this share of a typical error, and of the sd of x. Less cannot be measured.
_LEAST_OF_ERROR, _LEAST_OF_SPREAD = 0.4, 0.05
# One unit of a shape parameter changes a component's log sd by this, or moves it by this many sds.
_FREEDOM = 0.4


class _Mixture(NamedTuple):
    """Each is (component, 1)."""

    weights: FloatArray
    means: FloatArray
    variances: FloatArray


def shape_parameters(recorded: FloatArray, errors: FloatArray) -> int:
    """Return how many parameters the shape needs: two for each component after the first.

    Hannan and Quinn's criterion chooses. BIC would often take one too few, which biases the curve.
    """
    counts = range(1, min(_MOST_COMPONENTS, len(recorded) // _FEWEST_ROWS_EACH) + 1)
    least = np.inf
    for count in counts if np.ptp(recorded) else ():
        score = 6 * count * np.log(np.log(len(recorded))) + _fitted(recorded, errors, count)[0]
        if score < least:
            least, best = score, count
        elif count > best + 1:
            break
    return 2 * best - 2 if least < np.inf else 0


class Component(NamedTuple):
    weight: Node
    mean: Node
    sd: Node


def components(shape: Sequence[Node], recorded: FloatArray, errors: FloatArray) -> list[Component]:
    """Return the mixture for the shape's parameters. As a whole, it has a mean of 0 and an sd of 1."""
    count = len(shape) // 2 + 1
    weights, places, variances = (part[:, 0] for part in _fitted(recorded, errors, count)[1])
    order = np.argsort(places)
    shares = [number(weight) for weight in weights[order]]
    # The mean and sd already place the first and the last.
    moves = [ZERO, *shape[count : 2 * count - 2], ZERO]
    means = [
        number(places[at] - weights @ places) + number(_FREEDOM * np.sqrt(variances[at])) * move
        for at, move in zip(order, moves, strict=True)
    ]
    sds = [
        number(np.sqrt(variances[at])) * call("exp", number(_FREEDOM) * change)
        for at, change in zip(order, shape, strict=False)
    ]
    raw = list(zip(shares, means, sds, strict=True))
    centre = add_all(w * m for w, m, _ in raw)
    spread = call("sqrt", add_all(w * (m * m + s * s) for w, m, s in raw) - centre * centre)
    return [Component(w, (m - centre) / spread, s / spread) for w, m, s in raw]


def log_mixture(mixture: Sequence[Component], u: Node) -> Node:
    """Return the log density at u, times √(2π)."""
    terms = (
        expand("w / s * exp(-0.5 * ((u - m) / s)^2)", u=u, w=weight, m=mean, s=sd)
        for weight, mean, sd in mixture
    )
    return call("log", add_all(terms))


@np.errstate(all="ignore")
def _fitted(x: FloatArray, errors: FloatArray, count: int) -> tuple[float, _Mixture]:
    """Return the deviance and the mixture, by expectation-maximisation."""
    rows = np.argsort(x)[:: -(-len(x) // _MOST_ROWS)]
    x, errors = x[rows], errors[rows]
    least = max(_LEAST_OF_ERROR * np.median(errors), _LEAST_OF_SPREAD * x.std()) ** 2
    parts = np.array_split(x, count)
    weights, means = np.full((count, 1), 1 / count), np.array([[part.mean()] for part in parts])
    variances = np.array([[part.var() + least] for part in parts])
    for _ in range(_ITERATIONS if count > 1 else 20):
        totals, misses = variances + errors**2, x - means
        densities = weights * np.exp(-0.5 * misses**2 / totals) / np.sqrt(totals) + 1e-300
        shares, trust = densities / densities.sum(axis=0), variances / totals
        sizes = shares.sum(axis=1, keepdims=True)
        shifts = np.vecdot(shares, trust * misses)[:, None] / sizes
        squares = np.vecdot(shares, (trust * misses - shifts) ** 2 + variances * (1 - trust))[:, None]
        weights, means, variances = sizes / len(x), means + shifts, np.maximum(squares / sizes, least)
    return -2 * np.log(densities.sum(axis=0)).sum(), _Mixture(weights, means, variances)
