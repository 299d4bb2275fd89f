"""One dataset's likelihood, as trees over its rows."""

from functools import partial
from typing import NamedTuple

from mcfit.errors import InputError
from mcfit.formula.parser import expand
from mcfit.formula.tree import ONE, ZERO, Node, add_all, call, substitute, walk
from mcfit.model.frame import Frame
from mcfit.model.noise import uncertain_x
from mcfit.model.noise.kinds import MODEL, Noise, UncertainColumn
from mcfit.model.noise.uncertain_x import TRUE_X

# Stands for a fit near the present one, which sets the weights of a least-squares guide.
REFERENCE = Node("column", ("reference fit",))


class Likelihood(NamedTuple):
    log_density: Node  # of each row
    information: list[tuple[Node, Node]]  # as in Distribution
    residual: Node | None = None  # standardised
    deviance: Node | None = None
    # Least squares on `guide` approximates the likelihood. If there is a `normaliser`, then
    # log_density = normaliser - guide² / 2 exactly.
    guide: Node | None = None
    normaliser: Node | None = None
    scale: Node | None = None  # what all the scatter is proportional to
    gaussian: bool = False  # whether the best fit is a least-squares fit
    integrated: UncertainColumn | None = None  # the column whose true value is integrated out numerically


def of_formula(log_density: Node) -> Likelihood:
    """The outer products of the rows' gradients estimate the information (Berndt et al. 1974)."""
    return Likelihood(log_density, [(log_density, ONE)] if log_density.by_row else [])


def of_noise(y: Node, model: Node, noise: Noise, frame: Frame) -> Likelihood:
    if noise.uncertain:
        return _with_uncertain_x(y, model, noise, frame)
    if noise.correlation:
        scale = noise.tree("sd", model) if noise.correlation.is_scaled_by_sd else None
        return _gaussian(*noise.correlation.whitened())._replace(scale=scale)
    return _independent(y, model, noise)


def _gaussian(z: Node, sd: Node) -> Likelihood:
    normaliser = expand("-(log(sd) + 0.5 * log(2 * pi))", sd=sd)
    log_density = expand("-0.5 * z^2 + normaliser", z=z, normaliser=normaliser)
    information = [(z * sd, ONE / sd), (sd, expand("sqrt(2) / sd", sd=sd))]
    return Likelihood(log_density, information, z, z * z, z, normaliser, gaussian=True)


def _independent(y: Node, model: Node, noise: Noise) -> Likelihood:
    kind, distribution = noise.kind, noise.kind.distribution
    tree = partial(distribution.tree, arguments=noise.distribution_arguments(model), x=y)
    miss = y - noise.tree(kind.expected, model)
    residual = noise.tree(kind.residual, model, y) if kind.residual else miss / noise.tree(kind.spread, model)
    plain = Likelihood(
        tree(distribution.log_density),
        [(tree(u), tree(weight)) for u, weight in distribution.information],
        residual,
        noise.tree(kind.deviance, model, y) if kind.deviance else None,
        miss / noise.tree(kind.spread, REFERENCE),
        scale=noise.tree(kind.scale, model) if kind.scale else None,
    )
    if noise.upper_limit or noise.lower_limit:
        log_density, censored = plain.log_density, ZERO
        for marks, tail in (
            (noise.upper_limit, distribution.log_below),
            (noise.lower_limit, distribution.log_above),
        ):
            if marks:
                log_density = call("where", marks, tree(tail), log_density)
                censored = call("or", censored, marks)
        return plain._replace(
            log_density=log_density,
            deviance=None,
            residual=expand("where(c, inf - inf, r)", c=censored, r=residual),
        )
    if kind.name != "normal":
        return plain
    if MODEL in walk(*noise.arguments.values()):
        return plain._replace(gaussian=True)
    return plain._replace(normaliser=_gaussian(residual, noise.arguments["sd"]).normaliser, gaussian=True)


def _with_uncertain_x(y: Node, model: Node, noise: Noise, frame: Frame) -> Likelihood:
    columns = [uncertain.column for uncertain in noise.uncertain]
    curved = []
    for uncertain in noise.uncertain:
        if uncertain.column not in walk(model):
            raise InputError(
                f'{noise.place}: the model does not use "{uncertain.column.label}", so it needs no error.'
            )
        mean, sd = uncertain_x.true_x(uncertain)
        slope = None
        if noise.kind.name == "normal":
            slope = uncertain_x.constant_slope(model, noise.tree("sd", model), columns, uncertain.column)
        if slope is None:
            curved.append(uncertain)
            continue
        # A straight line turns a Gaussian error in x into one in y, exactly.
        model = substitute(model, {uncertain.column: mean})
        columns.remove(uncertain.column)
        widened = expand("sqrt(w^2 + (slope * sd)^2)", w=noise.arguments["sd"], slope=slope, sd=sd)
        noise = noise._replace(arguments={"sd": widened})
    if len(curved) > 1:
        raise InputError(
            f"{noise.place}: errors in more than one x column need normal noise and a model that is a "
            "straight line in all but one of them. Keep the column whose errors matter most."
        )
    given_x = _by_quadrature(y, model, noise, curved[0], frame) if curved else _independent(y, model, noise)
    densities, informations = zip(*map(uncertain_x.recorded_x, noise.uncertain), strict=True)
    log_density = given_x.log_density + add_all(densities)
    information = given_x.information + [pair for pairs in informations for pair in pairs]
    return given_x._replace(
        log_density=log_density,
        information=of_formula(log_density).information if curved and curved[0].shape else information,
        normaliser=given_x.normaliser and given_x.normaliser + add_all(densities),
        scale=None,
        gaussian=False,
    )


def _by_quadrature(
    y: Node, model: Node, noise: Noise, uncertain: UncertainColumn, frame: Frame
) -> Likelihood:
    if any(node.function.couples_rows and uncertain.column in walk(node) for node in walk(model)):
        raise InputError(
            f"{noise.place}: the model's value at one row depends on the others, so it cannot have errors in "
            f'"{uncertain.column.label}". Leave them out.'
        )
    mean, sd = uncertain_x.true_x(uncertain)

    def at(x: Node, formula: str = "model") -> Node:
        # Error bars stay as recorded; only the model moves with the true x.
        return noise.tree(formula, substitute(model, {uncertain.column: x}))

    given_x, curve = _independent(y, at(TRUE_X), noise), partial(at, formula=noise.kind.expected)
    scatter = uncertain_x.NormalScatter(y, curve(TRUE_X), at(TRUE_X, noise.kind.spread))
    residual, is_normal = (y - scatter.curve) / scatter.sd, noise.kind.name == "normal" and not noise.limits
    spread, is_limit = at(mean, noise.kind.spread), add_all(noise.limits)
    ceiling = expand(
        "where(is_chance, 0, -log(w * sqrt(2 * pi)))",
        is_chance=ONE if noise.kind.counts else is_limit,
        w=spread,
    )
    log_density, chi2, sign = uncertain_x.integrated(
        given_x.log_density, residual, ceiling, uncertain, frame, scatter if is_normal else None
    )
    # The curve's slope over the error bar turns the error in x into one in y, roughly.
    rise = expand("(above - below) / 2", above=curve(mean + sd), below=curve(mean - sd))
    widened = expand("hypot(w, where(rise == rise, rise, 0))", w=spread, rise=rise)
    return Likelihood(
        log_density,
        [
            (curve(mean), ONE / widened),
            (widened, expand("sqrt(2) / w", w=widened)),
        ],
        expand("where(is_limit, inf - inf, s * sqrt(chi2))", is_limit=is_limit, s=sign, chi2=chi2),
        chi2 if is_normal else None,
        _independent(y, at(mean), noise).guide,
        integrated=uncertain,
    )
