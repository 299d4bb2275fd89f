"""The independence proposal: a mixture of Student-t components, some with histograms for axes."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray, diagonal, factor_of_vectors, inverse_of


class Histogram(NamedTuple):
    axis: int
    edges: FloatArray
    masses: FloatArray  # sum to 1

    def draw(self, rng: np.random.Generator, count: int) -> FloatArray:
        return np.interp(rng.random(count), np.append(0, np.cumsum(self.masses)), self.edges)

    def log_density(self, values: FloatArray) -> FloatArray:
        cells = np.clip(np.searchsorted(self.edges, values, side="right") - 1, 0, len(self.masses) - 1)
        inside = (values >= self.edges[0]) & (values <= self.edges[-1])
        return np.where(
            inside, np.log(self.masses[cells] / (self.edges[cells + 1] - self.edges[cells])), -np.inf
        )


class Component:
    """Independent histograms on their axes, times a Student-t with scatter UᵀU on the others.

    Its methods take points as columns, (parameter, point), where NumPy is much faster.
    """

    def __init__(
        self, mean: FloatArray, factor: FloatArray, degrees: float, histograms: Sequence[Histogram] = ()
    ) -> None:
        self.mean, self.factor, self.degrees, self.histograms = mean, factor, degrees, tuple(histograms)
        size = len(mean)
        self.axes: slice | IntArray = slice(None)
        if histograms:
            self.axes = np.delete(
                np.arange(size + len(histograms)), [histogram.axis for histogram in histograms]
            )
        self.whitening = inverse_of(factor).T
        self._log_normaliser = (
            math.lgamma((degrees + size) / 2)
            - math.lgamma(degrees / 2)
            - size / 2 * math.log(degrees * math.pi)
        ) - np.log(diagonal(factor)).sum()

    def whitened(self, columns: FloatArray) -> FloatArray:
        return self.whitening @ (columns[self.axes] - self.mean[:, None])

    def squared_distances(self, columns: FloatArray) -> FloatArray:
        whitened = self.whitened(columns)
        return np.einsum("kp,kp->p", whitened, whitened)

    def log_density(self, columns: FloatArray, distances: FloatArray | None = None) -> FloatArray:
        distances = self.squared_distances(columns) if distances is None else distances
        values = self._log_normaliser - (self.degrees + len(self.mean)) / 2 * np.log1p(
            distances / self.degrees
        )
        for histogram in self.histograms:
            values += histogram.log_density(columns[histogram.axis])
        return values

    def draw(self, rng: np.random.Generator, count: int) -> FloatArray:
        """Return (point, parameter) draws."""
        standard = rng.standard_normal((count, len(self.mean)))
        standard *= np.sqrt(self.degrees / rng.chisquare(self.degrees, (count, 1)))
        points = np.empty((count, len(self.mean) + len(self.histograms)))
        points[:, self.axes] = self.mean + standard @ self.factor
        for histogram in self.histograms:
            points[:, histogram.axis] = histogram.draw(rng, count)
        return points

    def widened(self, factor: float, degrees: float) -> "Component":
        return Component(self.mean, factor * self.factor, degrees, self.histograms)

    def swept(self, histograms: Sequence[Histogram], degrees: float) -> "Component":
        """Return this component's marginal on the other axes, times the histograms."""
        rest = np.delete(np.arange(len(self.mean)), [histogram.axis for histogram in histograms])
        return Component(self.mean[rest], scatter_factor(self.factor[:, rest].T), degrees, histograms)


def scatter_factor(vectors: FloatArray) -> FloatArray:
    """Return U with UᵀU = V Vᵀ and a positive diagonal, for V of shape (parameter, any)."""
    if not len(vectors):
        return np.empty((0, 0))
    factor = np.nan_to_num(factor_of_vectors(vectors[None])[0], posinf=0, neginf=0)
    diagonal(factor)[...] = np.maximum(diagonal(factor), 1e-15 * np.abs(factor).max(axis=0) + 1e-150)
    return factor


def log_sum(logs: FloatArray) -> FloatArray:
    """Return log Σ exp over the first axis."""
    top = np.maximum(logs.max(axis=0), -1e300)
    return top + np.log(np.exp(np.maximum(logs - top, -700)).sum(axis=0))


class Mixture(NamedTuple):
    components: tuple[Component, ...]
    weights: FloatArray  # sum to 1

    def draw(self, rng: np.random.Generator, count: int) -> FloatArray:
        counts = rng.multinomial(count, self.weights)
        parts = [
            component.draw(rng, share)
            for component, share in zip(self.components, counts, strict=True)
            if share
        ]
        return np.concatenate(parts)[rng.permutation(count)]

    def log_parts(self, columns: FloatArray) -> FloatArray:
        """Return each component's weighted log density, (component, point)."""
        return (
            np.array([component.log_density(columns) for component in self.components])
            + np.log(self.weights)[:, None]
        )

    def log_density(self, points: FloatArray) -> FloatArray:
        return log_sum(self.log_parts(np.ascontiguousarray(points.T)))

    def with_share(self, other: "Mixture", share: float) -> "Mixture":
        weights = np.concatenate([(1 - share) * self.weights, share * other.weights])
        return Mixture(self.components + other.components, weights)

    def to_arrays(self, prefix: str) -> dict[str, np.ndarray]:
        arrays = {f"{prefix}/weights": self.weights}
        for number, component in enumerate(self.components):
            key = f"{prefix}/{number}"
            axes = [histogram.axis for histogram in component.histograms]
            arrays[f"{key}/shape"] = np.vstack([component.mean, component.factor])
            arrays[f"{key}/degrees and axes"] = np.array([component.degrees, *axes], dtype=np.float64)
            for histogram in component.histograms:
                arrays[f"{key}/cells {histogram.axis}"] = np.concatenate([histogram.edges, histogram.masses])
        return arrays


def mixture_of(components: Sequence[Component], weights: Sequence[float] | FloatArray) -> Mixture:
    return Mixture(tuple(components), np.asarray(weights) / np.sum(weights))


def mixture_from_arrays(arrays: Mapping[str, np.ndarray], prefix: str) -> Mixture:
    components = []
    for number in range(len(weights := arrays[f"{prefix}/weights"])):
        key = f"{prefix}/{number}"
        shape, (degrees, *axes) = arrays[f"{key}/shape"], arrays[f"{key}/degrees and axes"]
        cells = {int(axis): arrays[f"{key}/cells {int(axis)}"] for axis in axes}
        histograms = [Histogram(axis, *np.array_split(joined, 2)) for axis, joined in cells.items()]
        components.append(Component(shape[0], shape[1:], float(degrees), histograms))
    return Mixture(tuple(components), weights)
