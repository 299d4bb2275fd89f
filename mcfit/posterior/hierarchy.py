"""A prior whose location or scale is set by other parameters, as a sampler needs to see it."""

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.formula.tree import Node
from mcfit.model.priors.prior import Prior
from mcfit.posterior.slopes import Nudge, Slopes
from mcfit.posterior.term import add_slopes


def location_and_scale(prior: Prior) -> list[Node]:
    """Return the two trees of a hierarchical prior, or nothing for any other."""
    names = prior.distribution.location_and_scale
    if not (names and any(argument.by_point for argument in prior.arguments)):
        return []
    return [prior.distribution.tree(name, prior.arguments) for name in names]


class PriorLevel:
    def __init__(self, prior: Prior, nudge: Nudge) -> None:
        self.indices = prior.indices
        self.logarithmic = prior.distribution.logarithmic
        trees = location_and_scale(prior)
        self._values = prior.frame.compile(trees)
        self._slopes = Slopes(prior.frame, trees, [], nudge)

    def location_and_scale(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        location, scale = self._values(points)
        return location, scale

    def pull_back(self, points: FloatArray, by_location: FloatArray, by_scale: FloatArray) -> FloatArray:
        gradient = np.zeros_like(points)
        for slopes, outer in zip(self._slopes(points)[0], (by_location, by_scale), strict=True):
            add_slopes([(position, values * outer) for position, values in slopes], gradient)
        return gradient
