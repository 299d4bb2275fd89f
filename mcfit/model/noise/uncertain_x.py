"""Errors in x: each row's true x is integrated out of its likelihood."""

from typing import NamedTuple

from mcfit.arrays import FloatArray
from mcfit.formula.derivative import derivatives
from mcfit.formula.parser import expand
from mcfit.formula.structure import linear_parameters
from mcfit.formula.tree import ZERO, Node, call, inner_formula, number, output, substitute, walk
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


def as_recorded(uncertain: UncertainColumn, frame: Frame) -> tuple[FloatArray, FloatArray]:
    """Return x and its errors. Fitted errors are taken for zero."""
    return frame.constant(uncertain.column), frame.constant(ZERO if uncertain.sd.by_point else uncertain.sd)


def constant_slope(model: Node, sd: Node, columns: list[Node], column: Node) -> Node | None:
    """Return the model's slope in a column, if it is a straight line there and the noise ignores it."""
    unknown = {leaf: Node("stand_in", ("true", leaf.label)) for leaf in columns}
    free = substitute(model, unknown)
    if not linear_parameters([free], [unknown[column]]) or column in walk(sd):
        return None
    slope = derivatives(free, [unknown[column]]).get(unknown[column], ZERO)
    return None if set(walk(slope)) & set(unknown.values()) else slope


class NormalScatter(NamedTuple):
    y: Node
    curve: Node  # of TRUE_X
    sd: Node

    @property
    def is_shared(self) -> bool:
        """Whether all rows have one curve, and an sd that does not follow it."""
        differs_by_row = substitute(self.curve, {TRUE_X: Node("parameter", 0)}).by_row
        return not differs_by_row and TRUE_X not in walk(self.sd)


class Integrated(NamedTuple):
    log_density: Node
    chi2: Node
    sign: Node  # of the residual


def integrated(
    log_density: Node,
    residual: Node,
    ceiling: Node,
    uncertain: UncertainColumn,
    frame: Frame,
    normal: NormalScatter | None,
) -> Integrated:
    """Integrate TRUE_X out of a row's log density, which is at most about `ceiling`."""
    from mcfit.model.noise.marginal import LogIntegral
    from mcfit.model.noise.population import components, log_mixture
    from mcfit.model.noise.shared_grid import SharedGrid

    (mean, sd), shape = true_x(uncertain), ZERO
    if uncertain.population and len(uncertain.shape) > 1:
        mixture = components(uncertain.shape, *as_recorded(uncertain, frame))
        u = (TRUE_X - uncertain.population[0]) / uncertain.population[1]
        shape = log_mixture(mixture, u) + expand("0.5 * u^2", u=u)  # its ratio to a normal population
    ceiling = ceiling + call("max", substitute(shape, {TRUE_X: mean}), ZERO)
    miss = (TRUE_X - mean) / sd
    joint = expand("y - 0.5 * miss^2 - log(sd * sqrt(2 * pi))", y=log_density + shape, miss=miss, sd=sd)
    operator = LogIntegral(uncertain.refinement)
    arguments = inner_formula([TRUE_X], joint, residual), mean, sd, ceiling
    integral = call(operator, *arguments)
    if normal and normal.is_shared and not uncertain.refinement:
        x0, y0 = (number(frame.constant(tree).mean()) for tree in (uncertain.column, normal.y))
        path = inner_formula([TRUE_X], TRUE_X - x0, normal.curve - y0, shape)
        integral = call(SharedGrid(), *arguments, path, mean - x0, normal.y - y0, normal.sd)
    # On a straight line, the mean of this is the least χ² over x, and x's own variance adds one.
    squares = expand("miss^2 + residual^2 - 1", miss=miss, residual=residual)
    means = call(operator, *arguments, inner_formula([TRUE_X], squares, residual))
    chi2 = call("max", output(means, 1), ZERO)
    return Integrated(output(integral), chi2, call("sign", output(means, 2)))
