"""Draws from all the priors together, with or without the constraints."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray
from mcfit.formula.program import Program
from mcfit.formula.tree import ZERO, Node, call, parameters_in
from mcfit.model.frame import indices_of
from mcfit.model.model import Model
from mcfit.model.priors.prior import Prior
from mcfit.target import Allowed

# Rejection draws this many values at a time, and gives way to splitting if it would need more in all.
_CHUNK_VALUES, _MOST_VALUES = 1_000_000, 30_000_000
# Splitting: the points in one population, the share of them kept at each level, and the most levels.
_POPULATION, _KEPT, _MOST_LEVELS = 2000, 0.25, 150


def _kinds_of_value(rows: int) -> FloatArray:
    """Return each kind's share, its range in decades, and the powers of y's size and x's span in its unit."""
    units = [(size, span) for size in (-1, 0, 1) for span in range(-3, 3)]
    kinds = [
        (0.25, -0.1, 1.1, 0, 1),  # a place along x, whose range is in spans
        (0.2, -max(2, math.log10(rows)), 1, 0, 1),  # a width or a lifetime
        (0.17, -1, math.log10(4 * rows + 100), 0, -1),  # a rate or a frequency
        (0.15, -2, 1.5, 0, 0),  # a pure number
        (0.07, -2, 0.5, 1, 0),  # a height
        *((0.13 / len(units), -1, 1, *unit) for unit in units),  # a coefficient
        (0.03, -30, 30, 0, 0),  # anything
    ]
    return np.array(kinds).T


class DataScales:
    """Values on the scales that the data suggest, to start a search where a prior gives no hint."""

    def __init__(self, inputs: Sequence[FloatArray], responses: Sequence[FloatArray]) -> None:
        self._inputs = list(inputs or responses) or [np.array([0.0, 1.0])]
        self._sizes = np.array([np.abs(column).max() or 1.0 for column in responses] or [1.0])
        self._lows = np.array([column.min() for column in self._inputs])
        self._spans = np.array([np.ptp(column) or abs(column[0]) or 1.0 for column in self._inputs])
        self._kinds = _kinds_of_value(max(len(column) for column in self._inputs))

    @np.errstate(all="ignore")
    def draw(self, rng: np.random.Generator, count: int) -> FloatArray:
        for_kind, for_input, for_response, for_sign, along = rng.random((5, count))
        kind = self._kinds[0, :-1].cumsum().searchsorted(for_kind)
        _, low, high, size_power, span_power = self._kinds[:, kind]
        column = (for_input * len(self._spans)).astype(int)
        span, size = self._spans[column], self._sizes[(for_response * len(self._sizes)).astype(int)]
        unit, along = size**size_power * span**span_power, low + (high - low) * along
        signed = np.where(for_sign < 0.25, -unit, unit) * 10**along
        return np.nan_to_num(np.where(kind == 0, self._lows[column] + unit * along, signed))

    def yardstick(self, values: FloatArray) -> FloatArray:
        """Return the size of each value, or the span of a column if it is a place along that one."""
        near = np.abs(values[..., None] - self._lows) < 10 * self._spans
        return np.minimum(np.abs(values), np.where(near, self._spans, np.inf).min(axis=-1))


class PriorDraws:
    def __init__(self, model: Model, priors: Sequence[Prior] | None = None) -> None:
        """`priors` replaces the model's own, as a user's proposal does."""
        self._model, self._is_own = model, priors is None
        self._priors = model.drawing_order if priors is None else model.in_drawing_order(priors)

    @cached_property
    def scales(self) -> DataScales:
        datasets = self._model.datasets
        inputs = [dataset.frame.table.numbers(name) for dataset in datasets for name in dataset.inputs]
        responses = [dataset.frame.constant(dataset.response) for dataset in datasets if dataset.response]
        return DataScales(inputs, responses)

    @cached_property
    def ordered(self) -> list[IntArray]:
        """Sets of parameters with one prior that constraints put in rising order. Sorting meets those."""
        return _ordered(self._model) if self._is_own else []

    def draw(self, rng: np.random.Generator, count: int, given: FloatArray | None = None) -> FloatArray:
        """Draw with no constraint but `ordered`. An improper prior gives values on the data's scales.

        Parameters that are not NaN in `given` keep those values, and nothing is then sorted.
        """
        points = np.full((count, len(self._model.names)), 0.0 if given is None else given)
        for prior in self._priors:
            drawn = prior.draw(rng, points) if prior.proper else self._plausible(prior, rng, points)
            if given is not None:
                drawn = np.where(np.isnan(given[prior.indices]), drawn, given[prior.indices])
            points[:, prior.indices] = drawn
        for indices in self.ordered if given is None else ():
            points[:, indices] = np.sort(points[:, indices], axis=1)
        return points

    def _plausible(self, prior: Prior, rng: np.random.Generator, points: FloatArray) -> FloatArray:
        lower, upper = prior.limits_at(points)
        values = self.scales.draw(rng, lower.size).reshape(lower.shape)
        with np.errstate(all="ignore"):
            inside = np.where(values < lower, lower + np.abs(values), values)
            return np.where(values > upper, upper - np.abs(values), inside)

    @np.errstate(all="ignore")
    def log_density(self, points: FloatArray) -> FloatArray:
        """The priors' density, without the constraints."""
        total = np.zeros(len(points))
        for prior, program in zip(self._priors, self._densities, strict=True):
            values, (lower, upper) = points[:, prior.indices], prior.bounds
            total += np.where((values >= lower) & (values <= upper), program(points)[0], -np.inf).sum(axis=1)
        return np.where(total < np.inf, total, -np.inf)

    @cached_property
    def _densities(self) -> list[Program]:
        return [prior.frame.compile([prior.log_density()]) for prior in self._priors]

    @cached_property
    def _constraints(self) -> list[Program]:
        """Each gives its condition, and how far that is from holding."""
        return [frame.compile([tree, _violation(tree)]) for frame, tree in self._model.constraint_frames]

    @np.errstate(all="ignore")
    def _judged(self, points: FloatArray) -> tuple[BoolArray, FloatArray]:
        """Return which points meet the constraints, and each one's total violation of them."""
        holds, violation = np.asarray(np.isfinite(points).all(axis=1)), np.zeros(len(points))
        for condition, excess in (program(points) for program in self._constraints):
            holds &= (condition != 0).all(axis=1)
            violation += np.maximum(excess, 0).sum(axis=1)
        return holds, np.where(np.isnan(violation), np.inf, violation)

    def samples(self, count: int = 64) -> FloatArray:
        """Return some points that the priors and constraints allow, the same ones every time."""
        points = self.allowed(np.random.default_rng(0), count).points[:count]
        return points[self.log_density(points) > -np.inf]

    def allowed(self, rng: np.random.Generator, count: int) -> Allowed:
        """Draw about `count` points that meet the constraints: by rejection, or else by splitting."""
        size, parts, tried, found = len(self._model.names), [], 0, 0
        while found < count:
            if tried * size * count > _MOST_VALUES * (found + 1):
                return self._by_splitting(rng, count)
            points = self.draw(rng, min(max(count, 3 * tried), _CHUNK_VALUES // size))
            parts.append(points[self._judged(points)[0]])
            tried, found = tried + len(points), found + len(parts[-1])
        error = math.sqrt(1 / found - 1 / tried)
        return Allowed(np.concatenate(parts), math.log(found / tried) + self._log_share_in_order, error)

    @property
    def _log_share_in_order(self) -> float:
        return -sum(math.lgamma(len(indices) + 1) for indices in self.ordered)

    @np.errstate(all="ignore")
    def _by_splitting(self, rng: np.random.Generator, count: int) -> Allowed:
        """Split several independent populations, whose scatter gives the error of the allowed share."""
        parts, logs = zip(*(self._split(rng) for _ in range(-(-count // _POPULATION))), strict=True)
        shares = np.exp(np.array(logs) - max(logs))
        log_share = max(logs) + np.log(shares.mean()) + self._log_share_in_order
        return Allowed(
            np.concatenate(parts), log_share, shares.std() / shares.mean() / np.sqrt(len(logs) - 1)
        )

    def _split(self, rng: np.random.Generator) -> tuple[FloatArray, float]:
        """Subset simulation (Au and Beck 2001): keep the least violating points, spread them, and repeat."""
        points, log_share, level = self.draw(rng, _POPULATION), 0.0, np.inf
        for _ in range(_MOST_LEVELS):
            violation = self._judged(points)[1]
            earlier, level = level, np.sort(violation)[int(_KEPT * _POPULATION)]
            if not level < earlier:
                break
            kept = points[violation <= level]
            log_share += math.log(len(kept) / _POPULATION)
            points = self._spread(np.resize(rng.permutation(kept), points.shape), level, rng)
        holds = self._judged(points)[0]
        return points[holds], log_share + np.log(holds.mean())

    def _spread(self, points: FloatArray, level: float, rng: np.random.Generator) -> FloatArray:
        """Metropolis steps within a level, along differences between points, in one parameter or in all."""
        (count, size), values, archive = points.shape, self.log_density(points), points.copy()
        for _ in range(10 + 2 * size):
            first, second = archive[rng.integers(count, size=(2, count))]
            alone = np.arange(size) == rng.integers(size, size=(count, 1))
            moving = np.where(rng.random((count, 1)) < 0.5, alone, 1 / np.sqrt(size))
            proposed = points + rng.random((count, 1)) * moving * (first - second)
            heights = self.log_density(proposed)
            moved = heights - values > -rng.standard_exponential(count)
            moved &= self._judged(proposed)[1] <= level
            for indices in self.ordered:
                moved &= (np.diff(proposed[:, indices], axis=1) >= 0).all(axis=1)
            points[moved], values[moved] = proposed[moved], heights[moved]
        return points


def _violation(condition: Node) -> Node:
    """Return a tree that is below zero where a condition holds, and rises with the distance from there."""
    arguments = condition.arguments
    match condition.operation:
        case "<" | "<=":
            return arguments[0] - arguments[1]
        case ">" | ">=":
            return arguments[1] - arguments[0]
        case "and" | "or":
            return call("max" if condition.operation == "and" else "min", *map(_violation, arguments))
        case "not":
            return -_violation(arguments[0])
    return call("==", condition, ZERO) - call("!=", condition, ZERO)


def _comparisons(condition: Node) -> Iterator[tuple[Node, ...]]:
    """List the (smaller, larger) pairs that a condition demands."""
    if condition.operation == "and":
        for argument in condition.arguments:
            yield from _comparisons(argument)
    elif condition.operation in ("<", "<=", ">", ">="):
        yield condition.arguments[:: 1 if "<" in condition.operation else -1]


def _ordered(model: Model) -> list[IntArray]:
    parents = set(indices_of(*parameters_in(*(tree for prior in model.priors for tree in prior.trees))))
    # Parameters of one kind are exchangeable under the priors.
    kinds = {
        index: (prior.distribution.name, prior.arguments, tuple(prior.cuts.items()))
        for prior in model.priors
        for index in prior.indices.tolist()
        if index not in parents and not any(tree.by_row for tree in prior.trees)
    }
    larger: dict[int, int] = {}
    for low, high in (pair for constraint in model.constraints for pair in _comparisons(constraint)):
        columns = {getattr(leaf.label, "column", None) for leaf in (low, high)}
        if {low.kind, high.kind} <= {"parameter", "grouped"} and len(columns) == 1:
            for first, second in zip(indices_of(low).tolist(), indices_of(high).tolist(), strict=True):
                if first in kinds and kinds[first] == kinds.get(second) and second not in larger.values():
                    larger.setdefault(first, second)
    chains = [[first] for first in sorted(larger.keys() - set(larger.values()))]
    for chain in chains:
        while chain[-1] in larger:
            chain.append(larger[chain[-1]])
    return [np.array(chain) for chain in chains]
