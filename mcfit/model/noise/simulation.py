"""Drawing a dataset's noise: row by row for predictive bands, and jointly for synthetic data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.formula.tree import ZERO, Node, call, substitute
from mcfit.model.dataset import Dataset
from mcfit.model.frame import Frame
from mcfit.model.noise.kinds import Noise, NoiseKind
from mcfit.model.noise.uncertain_x import true_x

# NumPy refuses to draw counts whose mean is near 1e19.
_LARGEST_COUNT = 1e12
_DRAWS_PER_STRATUM = 32
# Rows cannot share the noise of counts, so a smooth band takes this many at each, within a total.
_SMOOTH_COUNTS, _MOST_COUNTS = 10_000, 500_000


def fitted_rows(dataset: Dataset) -> Frame:
    """Return the dataset's rows, with all that `marginal_noise` reads."""
    return Frame(dataset.frame.table, dataset.correlation.columns() if dataset.correlation else {})


def marginal_noise(dataset: Dataset) -> Noise:
    """Return the noise of one row taken alone."""
    assert dataset.noise
    if not dataset.correlation or dataset.correlation.added_sd is ZERO:
        return dataset.noise
    sd = call("hypot", dataset.noise.arguments["sd"], dataset.correlation.added_sd)
    return dataset.noise._replace(arguments={"sd": sd})


def draw(kind: NoiseKind, source: Any, shape: tuple[int, ...], arguments: Sequence[FloatArray]) -> FloatArray:
    """Draw from a noise distribution, with NaN where its arguments allow no value."""
    distribution = kind.distribution
    assert distribution.draw
    possible, usable = np.array(True), []
    for name, values in zip(distribution.arguments, arguments, strict=True):
        allowed = values > 0 if name in distribution.positive else np.array(True)
        if kind.counts:
            allowed = allowed & (values >= 0) & (values <= (1 if name == "p" else _LARGEST_COUNT))
        possible = possible & allowed
        usable.append(values if allowed.all() else np.where(allowed, values, 1.0))
    drawn = np.broadcast_to(distribution.draw(source, shape, *usable), shape).astype(np.float64, copy=False)
    return drawn if possible.all() else np.where(possible, drawn, np.nan)


def stratified_normal(rng: np.random.Generator, count: int) -> FloatArray:
    """Return standard normal values, one from each of `count` equally likely ranges, in random order."""
    ordered = np.sort(rng.standard_normal(count * _DRAWS_PER_STRATUM))
    return rng.permutation(ordered[_DRAWS_PER_STRATUM // 2 :: _DRAWS_PER_STRATUM])


class _SharedNoise:
    """Stands in for a Generator, and gives all rows the same noise, so that bands are smooth."""

    def __init__(self, rng: np.random.Generator, points: int) -> None:
        self._normal = stratified_normal(rng, points)[:, None]
        self._seed = rng.integers(2**63)

    def standard_normal(self, shape: tuple[int, int]) -> FloatArray:
        return self._normal

    def standard_t(self, nu: FloatArray, shape: tuple[int, int]) -> FloatArray:
        size = np.broadcast_shapes(np.shape(nu), self._normal.shape)
        return self._normal * np.sqrt(nu / np.random.default_rng(self._seed).chisquare(nu, size))


def replicate_trees(dataset: Dataset, parameters: int) -> tuple[Node, ...]:
    """Return the noise's arguments at a row's recorded x. A point has one more value per uncertain x."""
    assert dataset.model
    noise, true = marginal_noise(dataset), {}
    for index, uncertain in enumerate(noise.uncertain, parameters):
        mean, sd = true_x(uncertain)
        true[uncertain.column] = mean + sd * Node("parameter", index)
    return noise.distribution_arguments(substitute(dataset.model, true))


class Replicator:
    """Draws a new observation for each point and row. Only each row's own distribution is right."""

    def __init__(
        self, dataset: Dataset, points: FloatArray, rng: np.random.Generator, whole: bool = True
    ) -> None:
        """With `whole` off, each count is spread over ±½, so that a drawn band does not flicker."""
        assert dataset.noise
        self.trees = replicate_trees(dataset, points.shape[1])
        misses = [stratified_normal(rng, len(points)) for _ in dataset.noise.uncertain]
        self.points = np.column_stack([points, *misses])
        self._kind = dataset.noise.kind
        self.whole = whole and self._kind.counts
        self._source = rng if self._kind.counts else _SharedNoise(rng, len(points))
        self._offsets = (rng.permutation(len(points))[:, None] + 0.5) / len(points) - 0.5

    def __call__(self, arguments: Sequence[FloatArray], rows: int) -> FloatArray:
        """Map the values of `trees` at `points` to (observation, row), with at least one for each point."""
        shape = (len(self.points), rows)
        if self.whole or not self._kind.counts:
            return draw(self._kind, self._source, shape, arguments)
        repeats = max(1, min(_SMOOTH_COUNTS // len(self.points), _MOST_COUNTS // (len(self.points) * rows)))
        drawn = draw(self._kind, self._source, (repeats, *shape), arguments)
        most = np.rint(arguments[0]) if self._kind.name == "binomial" else np.inf
        return np.clip(drawn + self._offsets, 0, most).reshape(-1, rows)


def simulate_responses(
    dataset: Dataset, points: FloatArray, rng: np.random.Generator
) -> tuple[FloatArray, dict[str, FloatArray]]:
    """Draw the (point, row) response at all rows together, and the columns that `x_error` records wrongly.

    The frame's x is taken as true under `x_error`, and as what was aimed at under `x_jitter`.
    """
    assert dataset.model and dataset.noise
    noise, frame, shape = dataset.noise, dataset.frame, (len(points), dataset.frame.rows)
    if noise.correlation:
        return frame.evaluate([dataset.model], points)[0] + noise.correlation.draw(points, rng), {}
    true, recorded = {}, {}
    for uncertain in noise.uncertain:
        x, sd = frame.evaluate([uncertain.column, uncertain.sd], points)
        missed = x + sd * rng.standard_normal(shape)
        if uncertain.population:
            recorded[uncertain.column.label] = missed
        else:
            true[uncertain.column] = missed
    leaves = {column: Node("column", ("true", column.label)) for column in true}
    trees = noise.distribution_arguments(substitute(dataset.model, leaves))
    if true:  # a frame has one value of x for each row, so each point needs a frame of its own
        frames = (frame.with_extra({leaves[x]: true[x][at] for x in true}) for at in range(len(points)))
        each = [own.evaluate(trees, point[None]) for own, point in zip(frames, points, strict=True)]
        arguments = [np.vstack(parts) for parts in zip(*each, strict=True)]
    else:
        arguments = frame.evaluate(trees, points)
    with np.errstate(all="ignore"):
        return draw(noise.kind, rng, shape, arguments), recorded
