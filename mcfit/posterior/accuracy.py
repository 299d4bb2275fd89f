"""Checks a model's numerical operators at some draws: that finer steps agree, and that no solve blows up."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, slices
from mcfit.errors import listing
from mcfit.formula.operator import Operator
from mcfit.formula.tree import Node, walk
from mcfit.limits import MAX_ODE_STEPS
from mcfit.model.model import Model
from mcfit.posterior.parts import parts_of
from mcfit.posterior.posterior import Posterior

MOST_REFINEMENT = 3
# An error that changes by less than this from draw to draw leaves the posterior as it is.
_TOLERANCE = 0.05
# One that is the same at every draw moves only the evidence.
_OFFSET_TOLERANCE = 0.25
# Of a derived value, in its posterior's sds.
_DERIVED_TOLERANCE = 0.02
# Each step of refinement cuts an error tenfold or more, so a model two steps on counts as exact.
_STEPS_TO_EXACT = 2
CHECKED_DRAWS = 32
_DRAWS_AT_ONCE, _VALUES_AT_ONCE = 8, 4000  # whichever is more

# For finding whether trajectories that blow up, and so have zero density, cut the posterior off.
_PROBES = 500
_REACH = 0.4  # of a probe, as a share of the gap between two draws
_HALVINGS = 7
_MOST_DROP = 2.0  # in log density from a draw to the edge, for the edge to have mass
_FEWEST_EDGES = 3  # an edge 2.5 sds from the centre of a normal is met about this often


class Accuracy(NamedTuple):
    refinement: int  # the least that is accurate, or else the most that there is
    alarm: str = ""  # for draws that were made at the model's own refinement, if that is too coarse


def check_accuracy(model: Model, draws: FloatArray) -> Accuracy:
    """Judge the log likelihood at some of the (chain, draw, parameter) `draws`."""
    own = model.symbols.runtime.refinement
    names = _numerical([dataset.likelihood.log_density for dataset in model.datasets])
    if not (names and draws.size):
        return Accuracy(own)
    points = _spread_over(draws)

    @cache
    def log_likelihood(refinement: int) -> FloatArray:
        return _log_likelihood(model.with_runtime(refinement=refinement), points)

    def errors(refinement: int) -> tuple[float, float]:
        return _change_and_offset(log_likelihood(refinement), log_likelihood(refinement + _STEPS_TO_EXACT))

    def is_accurate(refinement: int) -> bool:
        change, offset = errors(refinement)
        return change <= _TOLERANCE and offset <= _OFFSET_TOLERANCE

    needed, change = _least(own, is_accurate), errors(own)[0]
    if change <= _TOLERANCE:
        return Accuracy(needed)
    effect = (
        f"moves by {change:.2g} from draw to draw" if np.isfinite(change) else "is undefined at some draws"
    )
    return Accuracy(
        needed,
        f"The numerical steps ({listing(names)}) are not accurate enough: when they are done more finely, "
        f"the log likelihood {effect}. Look for a jump, a pole or a very narrow peak in the formula, and put "
        "limits close around it.",
    )


def accurate_for_derived(model: Model, draws: FloatArray) -> tuple[Model, str]:
    """Return the model refined enough for its derived values, and an alarm if none is."""
    names = _numerical([quantity.tree for quantity in model.derived])
    if not (names and draws.size):
        return model, ""
    points = _spread_over(draws)

    @cache
    def derive(refinement: int) -> tuple[list[str], FloatArray]:
        return model.with_runtime(refinement=refinement).derive(points)

    def inaccurate(refinement: int) -> list[str]:
        (labels, coarse), (_, fine) = derive(refinement), derive(refinement + _STEPS_TO_EXACT)
        allowed = _DERIVED_TOLERANCE * np.nan_to_num(fine, posinf=0, neginf=0).std(axis=0)
        agree = np.isclose(coarse, fine, rtol=1e-6, atol=allowed, equal_nan=True)
        return [label for label, agrees in zip(labels, agree.T, strict=True) if not agrees.all()]

    needed = _least(model.symbols.runtime.refinement, lambda refinement: not inaccurate(refinement))
    alarm = (
        f"The numerical steps ({listing(names)}) give other values of {listing(inaccurate(needed))} when "
        "they are done more finely. Look for a jump, a pole or a very narrow peak in the formula."
    )
    return model.with_runtime(refinement=needed), alarm if inaccurate(needed) else ""


def _numerical(trees: Sequence[Node]) -> list[str]:
    operators = (node.label for node in walk(*trees) if isinstance(node.label, Operator))
    return list(dict.fromkeys(operator.name for operator in operators if not operator.is_exact))


def _least(first: int, is_accurate: Callable[[int], bool]) -> int:
    return next(filter(is_accurate, range(first, MOST_REFINEMENT)), max(first, MOST_REFINEMENT))


def _spread_over(draws: FloatArray) -> FloatArray:
    draws = draws.reshape(-1, draws.shape[-1])
    count = min(len(draws), CHECKED_DRAWS)
    return draws[np.arange(count) * len(draws) // count]


def _log_likelihood(model: Model, points: FloatArray) -> FloatArray:
    total = np.zeros(len(points))
    for part in parts_of(model.datasets):
        for some in slices(len(points), max(_DRAWS_AT_ONCE, _VALUES_AT_ONCE // part.frame.rows)):
            for _, (values,) in part.frame.in_blocks([part.log_density], points[some]):
                total[some] += values.sum(axis=1)
    return total


def _change_and_offset(coarse: FloatArray, fine: FloatArray) -> tuple[float, float]:
    with np.errstate(all="ignore"):
        errors = coarse - fine
    if not np.isfinite(errors).all():
        return np.inf, np.inf
    offset = np.median(errors)
    return float(np.abs(errors - offset).max()), float(abs(offset))


def blow_up_alarm(posterior: Posterior, draws: FloatArray) -> str:
    """Probe around (chain, draw, parameter) `draws`. Where a solve fails, find the density at the edge."""
    if not (posterior.model.config.odes and draws.size):
        return ""
    draws = draws.reshape(-1, draws.shape[-1])
    inside, first, second = draws[np.random.default_rng(0).integers(len(draws), size=(3, _PROBES))]
    outside = inside + _REACH * (first - second)
    fails = _fails(posterior, outside)
    if fails.sum() < _FEWEST_EDGES:
        return ""
    inside, outside = inside[fails], outside[fails]
    at_draws = posterior(inside)
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        fails = _fails(posterior, middle)[:, None]
        inside, outside = np.where(fails, inside, middle), np.where(fails, middle, outside)
    has_mass = posterior(inside) > at_draws - _MOST_DROP
    if has_mass.sum() < _FEWEST_EDGES:
        return ""
    example = ", ".join(
        f"{name} = {value:.4g}"
        for name, value in zip(posterior.model.names[:6], outside[has_mass][0], strict=False)
    )
    return (
        f"The differential equations cannot be solved where the posterior has mass, as at {example}: a state "
        f"blows up, a rate is undefined, or they take more than {MAX_ODE_STEPS:,} steps. Such values had "
        "zero density, which cuts the posterior off. Mend the rates, or rule the values out in the priors."
    )


def _fails(posterior: Posterior, points: FloatArray) -> BoolArray:
    """Mark the points that the priors allow, but at which some fitted value is undefined."""
    fails = (posterior.log_prior(points) > -np.inf) & (posterior(points) == -np.inf)
    is_undefined = np.zeros(fails.sum(), dtype=bool)
    for dataset in posterior.model.datasets if fails.any() else ():
        for _, (values,) in dataset.frame.in_blocks([dataset.formula], points[fails]):
            is_undefined |= np.isnan(values).any(axis=1)
    fails[fails] = is_undefined
    return fails
