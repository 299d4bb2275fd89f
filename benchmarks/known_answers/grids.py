"""Posteriors by quadrature: a grid over some parameters, and the linear ones integrated exactly."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

LEVELS = np.array([0.025, 0.16, 0.5, 0.84, 0.975])
# Quantiles are read off this many draws from the grid, which adds an error of 0.001 to their levels.
DRAWS = 300_000
_REFINEMENTS = 4
_CHUNK = 2000

Values = dict[str, np.ndarray]


class Axis(NamedTuple):
    """A parameter with a uniform or loguniform prior. The first `cells` must see every peak."""

    name: str
    low: float
    high: float
    cells: int = 60
    logarithmic: bool = False
    crowded: bool = False  # whether cells also shrink geometrically towards the lower bound
    breaks: Sequence[float] = ()  # where the density jumps

    @property
    def prior(self) -> str:
        return f"{'log' * self.logarithmic}uniform({self.low!r}, {self.high!r})"

    def value(self, share: np.ndarray) -> np.ndarray:
        if self.logarithmic:
            return self.low * (self.high / self.low) ** share
        return self.low + (self.high - self.low) * share

    def first_edges(self, fineness: float) -> np.ndarray:
        """Edges are shares of the prior, so a cell's width is its prior probability."""
        count = int(self.cells * fineness) + 1
        crowd = np.geomspace(1e-12, 1, count * self.crowded)
        breaks = (np.array(self.breaks) - self.low) / (self.high - self.low)
        return np.unique(np.concatenate([np.linspace(0, 1, count), crowd, breaks]).clip(0, 1))


class Reference(NamedTuple):
    quantiles: Values  # at LEVELS
    log_evidence: float | None


class Exact(NamedTuple):
    """Weighted draws, whose mean weight is the evidence."""

    values: Values
    log_weights: np.ndarray

    def reweighted(self, log_ratio: np.ndarray) -> "Exact":
        return Exact(self.values, self.log_weights + log_ratio)

    def reference(self, proper: bool = True) -> Reference:
        weights = np.exp(self.log_weights - self.log_weights.max())
        quantiles = {
            name: np.quantile(values, LEVELS, weights=weights, method="inverted_cdf")
            for name, values in self.values.items()
        }
        return Reference(
            quantiles, float(self.log_weights.max() + np.log(weights.mean())) if proper else None
        )


def log_normal(values: np.ndarray, mean: np.ndarray | float, sd: np.ndarray | float) -> np.ndarray:
    return -0.5 * ((values - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))


def _split(edges: np.ndarray, masses: np.ndarray, most: float) -> np.ndarray:
    """Divide the cells that hold more than `most`, and their neighbours, which may hide a steep flank."""
    padded = np.pad(masses, 1)
    nearby = np.maximum(masses, np.maximum(padded[:-2], padded[2:]) / 2)
    parts = np.ceil(nearby / most).clip(1, 6).astype(int)
    positions = np.concatenate([[0], np.repeat(1 / parts, parts).cumsum()])
    return np.interp(positions, np.arange(len(edges)), edges)


def _log_masses(axes: Sequence[Axis], edges: list[np.ndarray], likelihood: Callable) -> np.ndarray:
    middles = [axis.value((edge[1:] + edge[:-1]) / 2) for axis, edge in zip(axes, edges, strict=True)]
    with np.errstate(all="ignore"):
        total = likelihood(*np.ix_(*middles)) + sum(np.ix_(*(np.log(np.diff(edge)) for edge in edges)))
    return np.where(np.isnan(total), -np.inf, total)


def _draw_cells(
    axes: Sequence[Axis], likelihood: Callable, fineness: float, rng: np.random.Generator
) -> tuple[Exact, Values]:
    """Return draws, and the middle of the cell that each one is in."""
    edges = [axis.first_edges(fineness) for axis in axes]
    most = {1: 0.002, 2: 0.01}.get(len(axes), 0.03) / fineness
    for remaining in reversed(range(_REFINEMENTS + 1)):
        log_masses = _log_masses(axes, edges, likelihood)
        masses = np.exp(log_masses - log_masses.max())
        log_evidence, masses = log_masses.max() + np.log(masses.sum()), masses / masses.sum()
        marginals = [
            np.moveaxis(masses, index, 0).reshape(size, -1).sum(1) for index, size in enumerate(masses.shape)
        ]
        if not remaining or max(marginal.max() for marginal in marginals) < 2 * most:
            break
        edges = [_split(edge, marginal, most) for edge, marginal in zip(edges, marginals, strict=True)]
    cells = np.unravel_index(rng.choice(masses.size, DRAWS, p=masses.ravel()), masses.shape)

    def inside(fraction: Callable[[], np.ndarray | float]) -> Values:
        return {
            axis.name: axis.value(edge[cell] + np.diff(edge)[cell] * fraction())
            for axis, edge, cell in zip(axes, edges, cells, strict=True)
        }

    return Exact(inside(lambda: rng.random(DRAWS)), np.full(DRAWS, log_evidence)), inside(lambda: 0.5)


def on_grid(axes: Sequence[Axis], likelihood: Callable, fineness: float) -> Exact:
    """`likelihood` takes one broadcastable array per axis, and returns the log likelihood."""
    return _draw_cells(axes, likelihood, fineness, np.random.default_rng(0))[0]


class Regression(NamedTuple):
    """Normal noise around a sum of columns, whose coefficients have normal priors centred on zero."""

    y: np.ndarray
    columns: Callable  # from one (point, 1) array per axis to a list of (point, row) arrays
    prior_sds: dict[str, float]
    axes: Sequence[Axis]
    noise: Axis | float

    def _decomposed(self, points: np.ndarray) -> list[np.ndarray]:
        """Return the singular values, right vectors, projections and residual squares at each point."""
        parts = []
        for chunk in np.array_split(points, -(-len(points) // _CHUNK)):
            blank = np.zeros((len(chunk), len(self.y)))
            design = np.stack([column + blank for column in self.columns(*chunk.T[:, :, None])], axis=-1)
            left, sizes, right = np.linalg.svd(design * list(self.prior_sds.values()), full_matrices=False)
            projections = self.y @ left
            residuals = self.y - (left @ projections[:, :, None])[:, :, 0]
            parts.append((sizes, right, projections, (residuals**2).sum(axis=1)))
        return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]

    def _log_marginal(self, *middles: np.ndarray) -> np.ndarray:
        shape = [middle.size for middle in middles]
        grids = np.broadcast_arrays(*middles[: len(self.axes)])
        points = np.stack(grids, axis=-1).reshape(-1, len(grids)) if grids else np.empty((1, 0))
        sizes, _, projections, squares = self._decomposed(points)
        noise = middles[-1].ravel() if isinstance(self.noise, Axis) else np.array([self.noise])
        spare = len(self.y) - sizes.shape[1]
        total = -0.5 * squares[:, None] / noise**2 - spare * np.log(noise * np.sqrt(2 * np.pi))
        for size, projection in zip(sizes.T, projections.T, strict=True):
            total += log_normal(projection[:, None], 0, np.hypot(size[:, None], noise))
        return total.reshape(shape)

    @property
    def all_axes(self) -> list[Axis]:
        return [*self.axes, self.noise] if isinstance(self.noise, Axis) else list(self.axes)

    def exact(self, fineness: float) -> Exact:
        rng = np.random.default_rng(0)
        exact, middles = _draw_cells(self.all_axes, self._log_marginal, fineness, rng)
        points, rows = np.empty((1, 0)), np.zeros(DRAWS, dtype=int)
        if self.axes:
            points, rows = np.unique([middles[axis.name] for axis in self.axes], axis=1, return_inverse=True)
            points = points.T
        sizes, right, projections, _ = (array[rows.ravel()] for array in self._decomposed(points))
        noise = middles[self.noise.name][:, None] if isinstance(self.noise, Axis) else self.noise
        spread = np.hypot(sizes, noise)
        rotated = (sizes / spread * projections + noise * rng.standard_normal(sizes.shape)) / spread
        coefficients = np.einsum("pk,pkj->jp", rotated, right)
        for (name, sd), values in zip(self.prior_sds.items(), coefficients, strict=True):
            exact.values[name] = sd * values
        return exact
