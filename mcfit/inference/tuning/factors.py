"""A proposal that draws each block of dependent coordinates on its own.

Where several peaks or steps each have a few places, a mixture needs a component for every combination of
them. A product of the blocks' marginals holds all the combinations at once.
"""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import ROUNDING, FloatArray, IntArray, median
from mcfit.inference.mixture import Mixture
from mcfit.inference.tuning.refit import refit

_LOGITS = np.linspace(-6, 6, 31)  # of the shares at which quantiles are taken
_TAIL_STRETCH = 2.0  # beyond the outermost quantiles
_BINS = 5
# Two coordinates are dependent if their mutual information exceeds chance by this much.
_LEAST_INFORMATION = 0.03
_SHARE_RANGE = (0.1, 0.85)  # below which a product is not worth its cost, and which it may not exceed
_SHARE_STEPS = 8  # of expectation-maximisation
_NARROWEST_GAP = 1e-4  # between quantiles, as a share of their range


class Quantiles(NamedTuple):
    """One coordinate, as a piecewise linear function of a logistic variable."""

    logits: FloatArray
    values: FloatArray
    seconds: float = 1e-7

    def draw(self, rng: np.random.Generator, count: int) -> FloatArray:
        return np.interp(rng.logistic(size=(count, 1)), self.logits, self.values)

    def log_density(self, points: FloatArray) -> FloatArray:
        logits = np.abs(np.interp(points[:, 0], self.values, self.logits))
        slopes = np.diff(self.values) / np.diff(self.logits)
        return (
            -logits
            - 2 * np.log1p(np.exp(-logits))
            - np.log(slopes)[np.searchsorted(self.values[1:-1], points[:, 0])]
        )


def _quantiles(values: FloatArray, weights: FloatArray) -> Quantiles:
    order = np.argsort(values)
    shares = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    found = np.interp(1 / (1 + np.exp(-_LOGITS)), shares, values[order])
    # Copies of one point must not make a spike.
    gaps = np.convolve(np.pad(np.diff(found), 1, "edge"), [1, 0, 1], "valid") / 10
    gaps = np.maximum(
        np.maximum(np.diff(found), np.minimum(gaps, median(gaps))), _NARROWEST_GAP * np.ptp(found) + 1e-300
    )
    found = found[len(found) // 2] + np.append(0, np.cumsum(gaps)) - gaps[: len(found) // 2].sum()
    far = 700
    below, above = _TAIL_STRETCH * far * (found[[4, -1]] - found[[0, -5]]) / (_LOGITS[4] - _LOGITS[0])
    return Quantiles(np.r_[-far, _LOGITS, far], np.r_[found[0] - below, found, found[-1] + above])


def _dependent_blocks(points: FloatArray, weights: FloatArray) -> list[IntArray]:
    (count, size), ranks = points.shape, np.argsort(np.argsort(points, axis=0), axis=0)
    marks = np.eye(_BINS)[ranks * _BINS // count].reshape(count, -1)
    joint = (marks.T * (weights / weights.sum())) @ marks + ROUNDING
    alone = np.diag(joint)
    information = (
        (joint * np.log(joint / np.outer(alone, alone))).reshape(size, _BINS, size, _BINS).sum(axis=(1, 3))
    )
    chance = _BINS**2 * (weights**2).sum() / weights.sum() ** 2
    linked = (information > _LEAST_INFORMATION + chance) | np.eye(size, dtype=bool)
    for _ in range(size.bit_length()):
        linked = linked @ linked
    return [np.flatnonzero(row) for axis, row in enumerate(linked) if row.argmax() == axis]


class Product(NamedTuple):
    share: float  # of the whole proposal
    blocks: tuple[IntArray, ...]
    factors: tuple[Quantiles | Mixture, ...]

    def log_density(self, points: FloatArray) -> FloatArray:
        pairs = zip(self.blocks, self.factors, strict=True)
        return np.sum([factor.log_density(points[:, block]) for block, factor in pairs], axis=0)


class WithProduct(NamedTuple):
    """Implements `Proposal`."""

    mixture: "Mixture | WithProduct"
    product: Product

    @property
    def seconds(self) -> float:
        return self.mixture.seconds + sum(factor.seconds for factor in self.product.factors)

    def draw(self, rng: np.random.Generator, count: int) -> FloatArray:
        share, blocks, factors = self.product
        points, rows = self.mixture.draw(rng, count), np.flatnonzero(rng.random(count) < share)
        for block, factor in zip(blocks, factors, strict=True):
            points[rows[:, None], block] = factor.draw(rng, len(rows))
        return points

    def log_density(self, points: FloatArray) -> FloatArray:
        share = self.product.share
        return np.logaddexp(
            np.log1p(-share) + self.mixture.log_density(points),
            np.log(share) + self.product.log_density(points),
        )


def product_for(
    core: Mixture, points: FloatArray, weights: FloatArray, log_densities: FloatArray
) -> Product | None:
    """Fit a product to weighted points, unless it would add little to the densities that they have."""
    if not core.size:
        return None
    factors: list[Quantiles | Mixture] = []
    for block in (blocks := _dependent_blocks(points, weights)):
        if len(block) == 1 and block[0] not in core.angles:
            factors.append(_quantiles(points[:, block[0]], weights))
        elif len(blocks) > 1:
            factors.append(
                refit(refit(core.marginal(block), points[:, block], weights), points[:, block], weights)
            )
        else:
            return None
    product = Product(0.5, tuple(blocks), tuple(factors))
    ratios, share = np.exp(np.minimum(product.log_density(points) - log_densities, 50)), 0.5
    for _ in range(_SHARE_STEPS):
        share = float(np.average(share * ratios / (1 - share + share * ratios), weights=weights))
    return product._replace(share=min(share, _SHARE_RANGE[1])) if share > _SHARE_RANGE[0] else None
