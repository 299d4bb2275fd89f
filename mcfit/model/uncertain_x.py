"""Errors in x: each row's true x is integrated out of its likelihood."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from mcfit.formula.derivative import derivatives
from mcfit.formula.functions import Function
from mcfit.formula.parser import expand
from mcfit.formula.structure import linear_parameters
from mcfit.formula.tree import ONE, ZERO, Node, add_all, call, number, substitute, walk
from mcfit.model.distributions import PRIORS
from mcfit.model.noise import UncertainColumn

# On a sinh-spaced grid, this many nodes give about six digits until y pins x a hundred times
# more tightly than its own error bar does.
QUADRATURE_NODES = 32
_REACH = 6  # sds

# The grid is only a means of integrating, so derivatives need not follow it.
_HELD = Function("held", np.positive, "0")
_ZERO_IF_UNDEFINED = Function("zero density if undefined", lambda value: np.fmax(value, -np.inf), "1")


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
    unknown = {leaf: Node("grouped", ("true", leaf.label)) for leaf in columns}
    free = substitute(model, unknown)
    if not linear_parameters([free], [unknown[column]]) or column in walk(sd):
        return None
    slope = derivatives(free, {unknown[column]: ONE}).get(unknown[column], ZERO)
    return None if set(walk(slope)) & set(unknown.values()) else slope


def local_slope(curve: Callable[[Node], Node], x: Node, sd: Node) -> Node:
    step = sd * number(1e-3)
    return (curve(x + step) - curve(x - step)) / (step + step)


def _peak(
    y: Node, curve: Callable[[Node], Node], spread: Callable[[Node], Node], mean: Node, sd: Node
) -> tuple[Node, Node]:
    """Find the likeliest true x, and its width, by Gauss-Newton steps."""
    x = mean
    for _ in range(3):
        names = {"x": x, "mean": mean, "sd": sd, "g": local_slope(curve, x, sd), "w": spread(x)}
        shift = expand("sd * g * (miss + g * (x - mean)) / (w^2 + (sd * g)^2)", miss=y - curve(x), **names)
        x = expand("where(shift == shift, mean + sd * clip(shift, -30, 30), x)", shift=shift, **names)
    width = expand("sd / sqrt(1 + (sd * g / w)^2)", **names)
    return x, expand("where(width > 0, width, sd)", width=width, sd=sd)


def integrated(
    log_density: Callable[[Node], Node],
    y: Node,
    curve: Callable[[Node], Node],
    spread: Callable[[Node], Node],
    mean: Node,
    sd: Node,
) -> Node:
    """Return log ∫ Normal(x; mean, sd) p(y | x) dx, by the trapezoid rule in u, where x = peak + c sinh u.

    The grid is dense at the integrand's peak, however narrow, and still spans the whole error bar.
    """
    peak, width = _peak(y, curve, spread, mean, sd)
    names = {"peak": peak, "width": width, "mean": mean, "sd": sd, "reach": number(_REACH)}
    first = expand("arcsinh(min(mean - reach * sd - peak, -reach * width) / (2 * width))", **names)
    last = expand("arcsinh(max(mean + reach * sd - peak, reach * width) / (2 * width))", **names)
    step = (last - first) / number(QUADRATURE_NODES - 1)
    logs, weights = [], []
    for node in range(QUADRATURE_NODES):
        growth = call("exp", first + step * number(node))
        x = call(_HELD, peak + width * (growth - ONE / growth))
        weights.append(call(_HELD, growth + ONE / growth))
        logs.append(
            call(_ZERO_IF_UNDEFINED, log_density(x) + expand("-0.5 * ((x - mean) / sd)^2", x=x, **names))
        )
    top = call(_HELD, reduce(lambda a, b: call("max", a, b), logs))
    total = add_all(weight * call("exp", log - top) for weight, log in zip(weights, logs, strict=True))
    return top + expand(
        "log(total * cell / (sd * sqrt(2 * pi)))", total=total, cell=call(_HELD, step * width), sd=sd
    )
