"""Errors in x: each row's true x is integrated out of its likelihood."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from mcfit.formula.derivative import derivatives
from mcfit.formula.functions import Function
from mcfit.formula.parser import expand
from mcfit.formula.structure import linear_parameters
from mcfit.formula.tree import ONE, ZERO, Node, add_all, call, number, substitute, walk
from mcfit.model.distributions import PRIORS
from mcfit.model.noise.kinds import UncertainColumn

# In each of two grids.
QUADRATURE_NODES = 24
_REACH = 6  # sds
_STEP = number(0.01)  # of an sd, in finite differences

# The grid is only a means of integrating, so derivatives need not follow it.
_HELD = Function("held(x)", np.positive, "0")
_ZERO_IF_UNDEFINED = Function("zero density if undefined(x)", lambda value: np.fmax(value, -np.inf), "1")


def true_x(uncertain: UncertainColumn) -> tuple[Node, Node]:
    """Return the mean and sd of a row's true x, given its recorded x."""
    if uncertain.population is None:
        return uncertain.column, uncertain.sd
    names = dict(zip(("x", "error", "mean", "sd"), (*uncertain[:2], *uncertain.population), strict=True))
    return (
        expand("x + (mean - x) * (error^2 / (sd^2 + error^2))", **names),
        expand("error * sd / sqrt(sd^2 + error^2)", **names),
    )


def recorded_x(uncertain: UncertainColumn) -> tuple[Node, list[tuple[Node, Node]]]:
    """Return the log density of the recorded x under its population, and the information in it."""
    if uncertain.population is None:
        return ZERO, []
    normal = PRIORS["normal"]
    arguments = (uncertain.population[0], call("hypot", uncertain.population[1], uncertain.sd))

    def tree(formula: str) -> Node:
        return normal.tree(formula, arguments, x=uncertain.column)

    return tree(normal.log_density), [(tree(u), tree(weight)) for u, weight in normal.information]


def constant_slope(model: Node, sd: Node, columns: list[Node], column: Node) -> Node | None:
    """Return the model's slope in a column, if it is a straight line there and the noise ignores it."""
    unknown = {leaf: Node("stand_in", ("true", leaf.label)) for leaf in columns}
    free = substitute(model, unknown)
    if not linear_parameters([free], [unknown[column]]) or column in walk(sd):
        return None
    slope = derivatives(free, [unknown[column]]).get(unknown[column], ZERO)
    return None if set(walk(slope)) & set(unknown.values()) else slope


def local_slope(curve: Callable[[Node], Node], x: Node, sd: Node) -> Node:
    step = sd * _STEP
    return (curve(x + step) - curve(x - step)) / (step + step)


class Row(NamedTuple):
    """What is known of a row: its y, the mean and sd of its true x, and y's mean and sd at any x."""

    y: Node
    mean: Node
    sd: Node
    curve: Callable[[Node], Node]
    spread: Callable[[Node], Node]

    def near(self, x: Node) -> dict[str, Node]:
        step, level = self.sd * _STEP, self.curve(x)
        bend = ((self.curve(x + step) - level) + (self.curve(x - step) - level)) / (step * step)
        local = {"x": x, "miss": self.y - level, "slope": local_slope(self.curve, x, self.sd), "bend": bend}
        return local | {"w": self.spread(x), "mean": self.mean, "sd": self.sd}


class _Peak(NamedTuple):
    x: Node
    width: Node

    def distance(self, x: Node) -> Node:
        """The square of the spacing of this peak's grid at x, per unit step."""
        return expand("(2 * width)^2 + (x - peak)^2", x=x, peak=self.x, width=self.width)


def _peak(row: Row, x: Node, steps: int) -> _Peak:
    """Climb to a likely true x by Newton steps, which stop short where the curve bends away."""
    for _ in range(steps):
        names = row.near(x)
        precision = expand("1 / sd^2 + (slope^2 + max(-miss * bend, 0)) / w^2", **names)
        shift = expand("((mean - x) / sd^2 + slope * miss / w^2) / precision", precision=precision, **names)
        most = expand("min(sqrt(2 * (abs(miss) + w) / abs(bend)), 30 * sd)", **names)
        moved = expand("x + clip(shift, -most, most)", shift=shift, most=most, x=x)
        x = expand("where(moved == moved, moved, mean)", moved=moved, mean=row.mean)
    width = expand("1 / sqrt(precision + abs(bend) / w)", precision=precision, **names)
    return _Peak(x, expand("where(width > 0, width, sd)", width=width, sd=row.sd))


def _peaks(row: Row) -> tuple[_Peak, _Peak]:
    """Near a turning point two values of x give the same y, so look for a mirror image as well."""
    first = _peak(row, row.mean, 6)
    names = row.near(row.mean) | {"peak": first.x, "reach": number(_REACH)}
    mirror = expand("2 * (mean - slope / bend) - peak", **names)
    start = expand("where(abs(mirror - mean) < reach * sd, mirror, peak)", mirror=mirror, **names)
    return first, _peak(row, start, 4)


def _grid(row: Row, peak: _Peak, other: _Peak, offset: float) -> list[tuple[Node, Node]]:
    """Return the nodes and weights of the trapezoid rule in u, where x = peak + 2 width sinh u."""
    names = {"peak": peak.x, "width": peak.width, "mean": row.mean, "sd": row.sd, "reach": number(_REACH)}
    first = expand("arcsinh(min(mean - reach * sd - peak, -reach * width) / (2 * width))", **names)
    last = expand("arcsinh(max(mean + reach * sd - peak, reach * width) / (2 * width))", **names)
    step = (last - first) / number(QUADRATURE_NODES)
    nodes = []
    for node in range(QUADRATURE_NODES):
        growth = call("exp", first + step * number(node + offset))
        x = peak.x + peak.width * (growth - ONE / growth)
        # The two grids' shares add up to one, and each takes over where it is the finer.
        weight = expand(
            "step * sqrt(own) / (1 + (own / other)^2)",
            step=step,
            own=peak.distance(x),
            other=other.distance(x),
        )
        nodes.append((call(_HELD, x), call(_HELD, weight)))
    return nodes


def integrated(log_density: Callable[[Node], Node], row: Row) -> Node:
    """Return log ∫ Normal(x; mean, sd) p(y | x) dx.

    Each grid is dense at one peak of the integrand, however narrow, and still spans the whole error
    bar. Where there is only one peak, the two interleave.
    """
    first, second = _peaks(row)
    places, weights = zip(*_grid(row, first, second, 0.25), *_grid(row, second, first, 0.75), strict=True)
    logs = [
        call(
            _ZERO_IF_UNDEFINED,
            log_density(x) + expand("-0.5 * ((x - mean) / sd)^2", x=x, mean=row.mean, sd=row.sd),
        )
        for x in places
    ]
    top = call(_HELD, reduce(lambda a, b: call("max", a, b), logs))
    total = add_all(weight * call("exp", log - top) for weight, log in zip(weights, logs, strict=True))
    return top + expand("log(total / (sd * sqrt(2 * pi)))", total=total, sd=row.sd)
