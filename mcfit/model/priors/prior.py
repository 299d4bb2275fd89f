"""One prior: its bounds, its normalised log density, and draws from it."""

import math
from collections.abc import Sequence
from copy import copy
from functools import cached_property, reduce

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.config.settings import Entry
from mcfit.errors import InputError
from mcfit.formula.parser import expand, match_arguments, parse
from mcfit.formula.tree import ZERO, Node, add_all, call, number
from mcfit.model.binding.scope import Scope
from mcfit.model.distributions import NEGATIVE_LOGUNIFORM, PRIORS, Distribution
from mcfit.model.frame import Frame, frame_for, indices_of

_REDRAWS = 8  # before a truncated draw is found by the slower inversion
# Further into a tail, the log density and the log mass cancel to rounding noise, and a search finds
# false peaks in it. For a normal prior this is 45,000 sds outside the bounds.
_LEAST_LOG_MASS = -1e9


def require(condition: Node) -> Node:
    return expand("where(condition, 0, -inf)", condition=condition)


class Prior:
    def __init__(self, name: str, leaf: Node, formula: Entry, scope: Scope) -> None:
        self.name, self.leaf = name, leaf
        self.text, self.place = formula
        self.distribution, self.arguments, self.cuts = _read(formula, scope)
        self._tables = scope.tables
        own = (self._tree(self.distribution.lower), self._tree(self.distribution.upper))
        self._lowers = [own[0], *filter(None, [self.cuts.get("lower")])]
        self._uppers = [own[1], *filter(None, [self.cuts.get("upper")])]

    @property
    def key(self) -> str:
        """Its name, with the column if it is of a family: A[sample]."""
        return f"{self.name}[{self.leaf.label.column}]" if self.leaf.kind == "grouped" else self.name

    @property
    def trees(self) -> tuple[Node, ...]:
        return (*self.arguments, *self.cuts.values())

    @property
    def proper(self) -> bool:
        return self.distribution.draw is not None

    @property
    def conditional(self) -> bool:
        """Whether it depends on other parameters."""
        return any(tree.by_point for tree in self.trees)

    @cached_property
    def indices(self) -> IntArray:
        return indices_of(self.leaf)

    @cached_property
    def frame(self) -> Frame:
        column = self.leaf.label.column if self.leaf.kind == "grouped" else None
        return frame_for(self._tables, column, self.trees, self.place)

    def _tree(self, formula: str, x: Node = ZERO) -> Node:
        return self.distribution.tree(formula, self.arguments, x=x)

    @cached_property
    def bounds(self) -> tuple[FloatArray, FloatArray]:
        """Each member's limits, leaving out those that depend on other parameters."""
        lowers, uppers = (
            [tree for tree in trees if not tree.by_point] for trees in (self._lowers, self._uppers)
        )
        if self.distribution.logarithmic:
            lowers.append(ZERO)
        return self.frame.constant(_tightest("max", lowers)), self.frame.constant(_tightest("min", uppers))

    def check(self) -> None:
        for name, argument in zip(self.distribution.arguments, self.arguments, strict=True):
            if not argument.by_point:
                values = self.frame.constant(argument)
                positive = name in self.distribution.positive
                if len(bad := values[~np.isfinite(values) | (positive & (values <= 0))]):
                    raise InputError(
                        f"{self.place}: the {name} of {self.name}'s prior is {bad[0]:g}, but it must be "
                        f"{'above zero' if positive else 'a finite number'}."
                    )
        lower, upper = self.bounds
        if (empty := ~(lower < upper)).any():
            raise InputError(
                f"{self.place}: the prior of {self.name} runs from {lower[empty][0]:g} to "
                f"{upper[empty][0]:g}, which is empty. Put the lower bound first, or write one number to "
                "fix the parameter."
            )
        if not self.conditional and not np.isfinite(self.frame.constant(self._log_mass())).all():
            raise InputError(f"{self.place}: the prior of {self.name} has no probability within its bounds.")

    def _tails(self) -> dict[str, Node]:
        """The log probabilities below and above each end of the truncated range."""
        ends = {"lower": _tightest("max", self._lowers), "upper": _tightest("min", self._uppers)}
        tails = {"below_lower": number(-math.inf), "above_upper": number(-math.inf)}
        tails |= {"above_lower": ZERO, "below_upper": ZERO}
        for end in self.cuts:
            tails[f"below_{end}"] = self._tree(self.distribution.log_below, ends[end])
            tails[f"above_{end}"] = self._tree(self.distribution.log_above, ends[end])
        return tails

    def _log_mass(self) -> Node:
        if not (self.cuts and self.proper):
            return ZERO
        tails = self._tails()
        if len(self.cuts) == 1:
            return tails["above_lower"] + tails["below_upper"]
        # Subtracting within the nearer tail keeps the digits of a range far from the centre.
        return expand(
            "where(above_lower < below_upper, above_lower + log(-expm1(above_upper - above_lower)),"
            " below_upper + log(-expm1(below_lower - below_upper)))",
            **tails,
        )

    def log_density(self) -> Node:
        """The density within `bounds`, which the caller enforces."""
        log_mass = self._log_mass()
        precise = require(call(">", log_mass, number(_LEAST_LOG_MASS))) if log_mass.by_point else ZERO
        return self._tree(self.distribution.log_density, self.leaf) - log_mass + precise + self.support()

    def support(self) -> Node:
        """Zero where the other parameters allow this one's value, and -inf elsewhere."""
        named = dict(zip(self.distribution.arguments, self.arguments, strict=True))
        conditions = [
            call(">", named[name], ZERO) for name in self.distribution.positive if named[name].by_point
        ]
        conditions += [call(">=", self.leaf, bound) for bound in self._lowers if bound.by_point]
        conditions += [call("<=", self.leaf, bound) for bound in self._uppers if bound.by_point]
        return add_all(map(require, conditions))

    def information(self) -> list[tuple[Node, Node]]:
        """The prior's share of the Fisher information, as in `Distribution`."""
        pairs = self.distribution.information
        return [(self._tree(u, self.leaf), self._tree(weight, self.leaf)) for u, weight in pairs]

    def limits_at(self, points: FloatArray) -> list[FloatArray]:
        return self.frame.evaluate([_tightest("max", self._lowers), _tightest("min", self._uppers)], points)

    @cached_property
    def _plain_arguments(self) -> list[float] | None:
        """The arguments, if they are valid numbers and nothing cuts the distribution."""
        if self.cuts or any(tree.kind != "number" for tree in self.arguments):
            return None
        named = dict(zip(self.distribution.arguments, (tree.label for tree in self.arguments), strict=True))
        return list(named.values()) if all(named[name] > 0 for name in self.distribution.positive) else None

    def draw(self, rng: np.random.Generator, points: FloatArray) -> FloatArray:
        """Draw (point, member) values given the other parameters; NaN where those allow none."""
        assert self.distribution.draw
        if self._plain_arguments is not None:
            with np.errstate(all="ignore"):
                drawn = self.distribution.draw(rng, (len(points), self.frame.rows), *self._plain_arguments)
            if np.isfinite(drawn).all():
                return self._off_the_ends(drawn)
        lower, upper = self.limits_at(points)
        arguments = self.frame.evaluate(self.arguments, points)
        possible = lower < upper
        for name, argument in zip(self.distribution.arguments, arguments, strict=True):
            least = 0 if name in self.distribution.positive else -np.inf
            possible &= (least < argument) & (argument < np.inf)
        values, missing = np.full(lower.shape, np.nan), possible
        for _ in range(_REDRAWS):
            with np.errstate(all="ignore"):
                drawn = self.distribution.draw(
                    rng, missing.sum(), *(argument[missing] for argument in arguments)
                )
            values[missing] = self._off_the_ends(drawn)
            missing = missing & ~((lower <= values) & (values <= upper))
            if not missing.any():
                return values
        some = missing.any(axis=1)
        shares = rng.random(lower[some].shape)
        values[missing] = self._invert(shares, points[some], lower[some], upper[some])[missing[some]]
        return values

    def median(self, points: FloatArray) -> FloatArray:
        """Return the (point, member) medians, given the other parameters."""
        lower, upper = self.limits_at(points)
        return self._invert(np.full(lower.shape, 0.5), points, lower, upper)

    def on(self, frame: Frame) -> "Prior":
        """Return the prior of the members that are the rows of `frame`."""
        prior = copy(self)
        prior.frame = frame
        return prior

    def _off_the_ends(self, values: FloatArray) -> FloatArray:
        """Keep draws off 0 and 1, where the density is undefined. Half of gamma(0.001, 1)'s underflow."""
        if self.distribution.lower != "0":
            return values
        most = np.nextafter(1, 0) if self.distribution.upper == "1" else np.inf
        return np.clip(values, np.finfo(np.float64).tiny, most)

    def _invert(self, share: FloatArray, points: FloatArray, low: FloatArray, high: FloatArray) -> FloatArray:
        """Solve for a quantile by halving the range of float64 bit patterns."""
        trees = self._tails()
        tails = dict(zip(trees, self.frame.evaluate(list(trees.values()), points), strict=True))
        from_above = tails["above_lower"] < tails["below_upper"]
        log_share, log_rest = np.log(share), np.log1p(-share)
        below, above = (
            np.logaddexp(tails[f"{side}_upper"] + log_share, tails[f"{side}_lower"] + log_rest)
            for side in ("below", "above")
        )
        formulas = (self.distribution.log_below, self.distribution.log_above)
        program = self.frame.compile([self._tree(text, self.leaf) for text in formulas])
        points = points.copy()
        left, right = _reflected(low.copy().view(np.int64)), _reflected(high.copy().view(np.int64))
        for _ in range(64):
            middle = (left >> 1) + (right >> 1) + (left & right & 1)
            points[:, self.indices] = _reflected(middle).view(np.float64)
            with np.errstate(all="ignore"):
                log_below, log_above = program(points)
            short = np.where(from_above, log_above > above, log_below < below)
            left, right = np.where(short, middle, left), np.where(short, right, middle)
        return _reflected(right).view(np.float64)


def _reflected(bits: np.ndarray) -> np.ndarray:
    """Map float64 bit patterns to integers in the same order as the floats, and back."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)


def _tightest(function: str, bounds: Sequence[Node]) -> Node:
    loosest = number(-math.inf if function == "max" else math.inf)
    finite = [bound for bound in bounds if bound is not loosest]
    return reduce(lambda a, b: call(function, a, b), finite) if finite else loosest


def _read(formula: Entry, scope: Scope) -> tuple[Distribution, tuple[Node, ...], dict[str, Node]]:
    tree = parse(*formula)
    distribution = PRIORS[tree.label.lower()]
    given = match_arguments(tree, distribution.arguments, formula.place, ("lower", "upper"))
    bound = {name: scope.bind(part, formula.place) for name, part in given.items()}
    infinite = {"lower": number(-math.inf), "upper": number(math.inf)}
    cuts = {end: bound[end] for end in infinite if bound.get(end, infinite[end]) is not infinite[end]}
    if distribution.name == "loguniform" and bound["high"].kind == "number" and bound["high"].label < 0:
        distribution = NEGATIVE_LOGUNIFORM
    if distribution.name == "angle" and given:
        cuts = {"lower": number(-math.pi), "upper": number(math.pi)} | cuts
    if distribution.name in ("positive", "jeffreys") and "lower" in cuts:
        cuts["lower"] = call("max", ZERO, cuts["lower"])
        if cuts["lower"] is ZERO:
            del cuts["lower"]
    # Between two bounds, an improper prior is a proper one.
    if distribution.name == "positive" and "upper" in cuts:
        cuts.setdefault("lower", ZERO)
    if not distribution.arguments and len(cuts) == 2:
        name = "loguniform" if distribution.logarithmic else "uniform"
        return PRIORS[name], (cuts["lower"], cuts["upper"]), {}
    return distribution, tuple(bound[name] for name in distribution.arguments), cuts
