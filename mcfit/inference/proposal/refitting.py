"""Fits the mixture to weighted points by expectation-maximisation, splitting lopsided components."""

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.inference.proposal.mixture import Component, Mixture, log_sum, mixture_of, scatter_factor

MOST_COMPONENTS = 24


def degrees_for(size: int) -> float:
    """Heavy tails are a safeguard that costs more the more parameters share them."""
    return 5.0 + 1.5 * size


def effective_count(weights: FloatArray) -> float:
    return float(weights.sum() ** 2 / max((weights**2).sum(), 1e-300))


def fitted(
    parent: Component, columns: FloatArray, weights: FloatArray, distances: FloatArray | None = None
) -> Component:
    """One EM update of a Student-t, drawn towards its parent so that few points cannot collapse it."""
    size = len(parent.mean)
    distances = parent.squared_distances(columns) if distances is None else distances
    relevant = np.flatnonzero(weights > 1e-4 * weights.max())
    columns, weights = columns[parent.axes].take(relevant, axis=1), weights[relevant]
    # Fitting as if the tails were lighter than they are leaves the proposal a little too wide.
    degrees = 3 * parent.degrees
    pull = weights / weights.sum() * (degrees + size) / (degrees + distances[relevant])
    offsets = columns - parent.mean[:, None]
    shift = offsets @ pull / pull.sum()
    vectors = (offsets - shift[:, None]) * np.sqrt(pull)
    # The share of the change that sampling noise cannot explain (Ledoit and Wolf 2004).
    count, whitened = effective_count(weights), parent.whitening @ np.column_stack([shift, vectors])
    change = ((whitened[:, 1:] @ whitened[:, 1:].T - np.eye(size)) ** 2).sum() + 2 * (
        whitened[:, 0] ** 2
    ).sum()
    trust = max(1 - size * (size + 3) / (count * change + 1e-300), 0.05) / (1 + (size + 2) / count)
    vectors = np.hstack([vectors * np.sqrt(trust), np.sqrt(1 - trust) * parent.factor.T])
    return Component(parent.mean + trust * shift, scatter_factor(vectors), parent.degrees, parent.histograms)


def _responsibilities(
    mixture: Mixture, columns: FloatArray, weights: FloatArray
) -> tuple[FloatArray, list[FloatArray]]:
    distances = [component.squared_distances(columns) for component in mixture.components]
    pairs = zip(mixture.components, distances, strict=True)
    parts = (
        np.array([component.log_density(columns, found) for component, found in pairs])
        + np.log(mixture.weights)[:, None]
    )
    return np.exp(np.maximum(parts - log_sum(parts), -700)) * weights, distances


def refit(mixture: Mixture, points: FloatArray, weights: FloatArray, iterations: int) -> Mixture:
    columns = np.ascontiguousarray(points.T)
    for _ in range(iterations):
        shares, distances = _responsibilities(mixture, columns, weights)
        totals = shares.sum(axis=1) / weights.sum()
        kept = np.flatnonzero(totals > min(3e-4, totals.max() / 2))
        mixture = mixture_of(
            [fitted(mixture.components[k], columns, shares[k], distances[k]) for k in kept], totals[kept]
        )
    return mixture


def _halves(component: Component, columns: FloatArray, weights: FloatArray) -> list[tuple[Component, float]]:
    """Cut a component across the direction in which its points reach furthest."""
    whitened = component.whitened(columns)
    radii = np.minimum(np.einsum("kp,kp->p", whitened, whitened), 10 * len(whitened) + 20)
    bounded = whitened * np.sqrt(radii / np.maximum((whitened**2).sum(axis=0), 1e-300))
    direction = np.linalg.eigh((bounded * (weights * radii)) @ bounded.T)[1][:, -1]
    side = direction @ whitened > 0
    parts = [part for part in (weights * side, weights * ~side) if part.sum() > 0]
    return [(fitted(component, columns, part), part.sum()) for part in parts]


def split(mixture: Mixture, points: FloatArray, weights: FloatArray, shortfall: FloatArray) -> Mixture:
    """Split the components that answer for most of the `shortfall`, where there are points enough."""
    columns, size = np.ascontiguousarray(points.T), points.shape[1]
    shares, _ = _responsibilities(mixture, columns, weights)
    blame = shares @ shortfall
    room = min(MOST_COMPONENTS - len(blame), 1 + len(blame) * 2 // 3)
    parts = []
    for number in np.argsort(-blame):
        component = mixture.components[number]
        if room > 0 and len(component.mean) and effective_count(shares[number]) > size * (size + 6) + 20:
            parts += _halves(component, columns, shares[number])
            room -= 1
        else:
            parts.append((component, shares[number].sum() + 1e-300))
    components, totals = zip(*parts, strict=True)
    return mixture_of(components, totals)
