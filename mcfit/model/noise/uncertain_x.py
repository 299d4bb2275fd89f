"""Errors in x: each row's true x is integrated out of its likelihood."""

import numpy as np

from mcfit.formula.derivative import derivatives
from mcfit.formula.parser import expand
from mcfit.formula.structure import linear_parameters
from mcfit.formula.tree import ZERO, Node, call, inner_formula, output, substitute, walk
from mcfit.model.distributions import PRIORS
from mcfit.model.frame import Frame
from mcfit.model.noise.kinds import UncertainColumn

TRUE_X = Node("stand_in", ("true x",))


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


def integrated(
    log_density: Node, residual: Node, ceiling: Node, uncertain: UncertainColumn, frame: Frame
) -> tuple[Node, Node]:
    """Integrate TRUE_X out of a row's log density, which is at most about `ceiling`. Also return its χ²."""
    from mcfit.model.noise.marginal import LogIntegral
    from mcfit.model.noise.population import log_ratio_to_normal

    mean, sd = true_x(uncertain)
    if uncertain.population:
        errors = np.zeros(frame.rows) if uncertain.sd.by_point else frame.constant(uncertain.sd)
        standardised = (TRUE_X - uncertain.population[0]) / uncertain.population[1]
        shape = log_ratio_to_normal(standardised, frame.constant(uncertain.column), errors)
        log_density = log_density + shape
        ceiling = ceiling + call("max", substitute(shape, {TRUE_X: mean}), ZERO)
    miss = (TRUE_X - mean) / sd
    joint = expand("y - 0.5 * miss^2 - log(sd * sqrt(2 * pi))", y=log_density, miss=miss, sd=sd)
    operator = LogIntegral(uncertain.refinement)
    arguments = inner_formula([TRUE_X], joint, residual), mean, sd, ceiling
    # On a straight line, the mean of this is the least χ² over x, and x's own variance adds one.
    squares = inner_formula([TRUE_X], expand("miss^2 + residual^2 - 1", miss=miss, residual=residual))
    return output(call(operator, *arguments)), call(
        "max", output(call(operator, *arguments, squares), 1), ZERO
    )
