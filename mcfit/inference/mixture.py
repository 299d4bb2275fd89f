"""A mixture of Student-t distributions: the shape of every proposal, and the metric around every mode."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcfit.arrays import (
    ROUNDING,
    FloatArray,
    IntArray,
    diagonal,
    factor_of_vectors,
    finite_or_zero,
    in_chunks,
    inverse_of,
    log_sum,
    slices,
)
from mcfit.inference.costs import product_seconds, value_seconds

_CACHED_VALUES = 100_000  # work in pieces of this size stays in the processor's cache
_MOST_GATHERED = 16  # up to this many parameters, a copy of the matrix for each point beats a loop


def degrees_for(size: int) -> float:
    """Heavy tails are a safeguard that costs more the more parameters share them."""
    return 5.0 + 1.5 * size


def roots_of_scatter(vectors: FloatArray) -> FloatArray:
    """Return upper triangular R with (RᵀR)⁻¹ = V Vᵀ, for V of shape (component, parameter, any)."""
    factors = finite_or_zero(factor_of_vectors(vectors[:, ::-1]))
    least = ROUNDING * np.abs(factors).max(axis=1, initial=0) + 1e-150
    diagonal(factors)[...] = np.maximum(diagonal(factors), least)
    return inverse_of(factors.swapaxes(1, 2)[:, ::-1, ::-1])


@dataclass(frozen=True, eq=False, repr=False)
class Mixture:
    """Each component covers one turn of each angle, centred on the angle's mean given the other parameters.

    So a phase that winds many times along a ridge needs only one component. A draw beyond that turn is NaN.
    """

    weights: FloatArray  # (component,), summing to 1
    means: FloatArray  # (component, parameter)
    roots: FloatArray  # (component, parameter, parameter): upper triangular R, where RᵀR inverts the scatter
    degrees: FloatArray  # (component,)
    angles: IntArray

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def size(self) -> int:
        return self.means.shape[1]

    @cached_property
    def axes(self) -> FloatArray:
        """R⁻¹, whose columns are steps of one sd."""
        return inverse_of(self.roots)

    @cached_property
    def sds(self) -> FloatArray:
        return np.sqrt(np.einsum("kij,kij->ki", self.axes, self.axes))

    @property
    def seconds(self) -> float:
        """The cost of drawing and weighing one point."""
        return value_seconds(2 * self.size) + len(self) * product_seconds(self.size)

    def take(self, components: IntArray | slice) -> "Mixture":
        arrays = self.weights, self.means, self.roots, self.degrees
        weights, means, roots, degrees = (array[components] for array in arrays)
        return Mixture(weights / weights.sum(), means, roots, degrees, self.angles)

    def weighted(self, weights: FloatArray) -> "Mixture":
        return Mixture(weights / weights.sum(), self.means, self.roots, self.degrees, self.angles)

    def widened(self, factor: float, degrees: float) -> "Mixture":
        return Mixture(
            self.weights, self.means, self.roots / factor, np.full(len(self), degrees), self.angles
        )

    def marginal(self, axes: IntArray) -> "Mixture":
        angles = np.flatnonzero(np.isin(axes, self.angles))
        roots = roots_of_scatter(self.axes[:, axes])
        return Mixture(self.weights, self.means[:, axes], roots, self.degrees, angles)

    @cached_property
    def _to_angles(self) -> FloatArray:
        """Maps an offset from the mean to the angles' offsets from their conditional means."""
        return np.linalg.pinv(self.roots[:, :, self.angles]) @ self.roots

    @cached_property
    def _whitening(self) -> FloatArray:
        """(component, parameter + angle, parameter + 1) maps of a point's offset from the first mean, and 1.

        They give the point in each component's sds, and then its angles' offsets. Stacked, they take one
        matrix product for all the components, which is several times as fast as one for each.
        """
        maps = np.hstack([self.roots, self._to_angles]) if self.angles.size else self.roots
        return np.concatenate([maps, maps @ (self.means[0] - self.means)[..., None]], axis=2)

    def whitened(self, points: FloatArray, components: slice = slice(None)) -> FloatArray:
        """Map points to (component, parameter, point), in each component's sds."""
        offsets, maps = np.empty((self.size + 1, len(points))), self._whitening[components]
        offsets[:-1], offsets[-1] = points.T, 1
        offsets[:-1] -= self.means[0, :, None]
        mapped = (maps.reshape(-1, self.size + 1) @ offsets).reshape(*maps.shape[:2], len(points))
        whitened = mapped[:, : self.size]
        if self.angles.size:
            whitened -= self.roots[components][..., self.angles] @ whole_turns(mapped[:, self.size :])
        return whitened

    def squared_distances(self, points: FloatArray) -> FloatArray:
        """Return (component, point)."""
        squares, step = np.empty((len(self), len(points))), max(_CACHED_VALUES // (self.means.size + 1), 128)
        for some in slices(len(points) if len(self) else 0, step):
            whitened = self.whitened(points[some])
            np.einsum("kip,kip->kp", whitened, whitened, out=squares[:, some])
        return squares

    @cached_property
    def log_scales(self) -> FloatArray:
        """The log of each component's weight over its volume."""
        return np.log(self.weights) + np.log(diagonal(self.roots)).sum(axis=1)

    @cached_property
    def _log_heights(self) -> FloatArray:
        ratios = [
            math.lgamma((degrees + self.size) / 2) - math.lgamma(degrees / 2)
            for degrees in self.degrees.tolist()
        ]
        return self.log_scales + ratios - self.size / 2 * np.log(self.degrees * np.pi)

    def log_parts(self, points: FloatArray) -> FloatArray:
        """Return each component's weighted log density, (component, point)."""
        parts, degrees = self.squared_distances(points), self.degrees[:, None]
        parts /= degrees
        parts += 1
        np.log(parts, out=parts)  # log1p is slower, and its precision is not needed
        parts *= -(degrees + self.size) / 2
        parts += self._log_heights[:, None]
        return parts

    def log_density(self, points: FloatArray) -> FloatArray:
        return in_chunks(lambda some: log_sum(self.log_parts(some)), points, _CACHED_VALUES // len(self))

    def to_standard(self, points: FloatArray, labels: IntArray) -> FloatArray:
        offsets = points - self.means[labels]
        if self.angles.size:
            offsets[:, self.angles] -= whole_turns(_products(self._to_angles, labels, offsets))
        return _products(self.roots, labels, offsets)

    def from_standard(self, standard: FloatArray, labels: IntArray) -> FloatArray:
        offsets = _products(self.axes, labels, standard)
        if self.angles.size:
            offsets[whole_turns(_products(self._to_angles, labels, offsets)).any(axis=1)] = np.nan
        return self.means.take(labels, axis=0) + offsets

    def draw_labels(self, rng: np.random.Generator, count: int) -> IntArray:
        return self.weights.cumsum()[:-1].searchsorted(rng.random(count))

    def draw(self, rng: np.random.Generator, count: int) -> FloatArray:
        labels = self.draw_labels(rng, count)
        scales = np.sqrt((degrees := self.degrees[labels]) / rng.chisquare(degrees))
        return self.from_standard(rng.standard_normal((count, self.size)) * scales[:, None], labels)


def whole_turns(offsets: FloatArray) -> FloatArray:
    return 2 * np.pi * np.rint(offsets / (2 * np.pi))


def _products(matrices: FloatArray, labels: IntArray, vectors: FloatArray) -> FloatArray:
    """Multiply each vector by the matrix that its label names."""
    if vectors.shape[1] <= _MOST_GATHERED:
        return np.einsum("pij,pj->pi", matrices.take(labels, axis=0), vectors)
    products = np.empty((len(vectors), matrices.shape[1]))
    for label in np.flatnonzero(np.bincount(labels)):
        products[labels == label] = vectors[labels == label] @ matrices[label].T
    return products


def students(means: FloatArray, roots: FloatArray, angles: IntArray, weights: FloatArray) -> Mixture:
    degrees = np.full(len(means), degrees_for(means.shape[1]))
    return Mixture(weights / weights.sum(), means, roots, degrees, angles)


def blended(parts: Sequence[Mixture], shares: Sequence[float] | FloatArray) -> Mixture:
    weights = np.concatenate([share * part.weights for part, share in zip(parts, shares, strict=True)])
    means, roots, degrees = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("means", "roots", "degrees")
    )
    return Mixture(weights / weights.sum(), means, roots, degrees, parts[0].angles)
