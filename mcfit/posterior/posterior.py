"""A model's posterior, as the density that inference works on."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property

import numpy as np

from mcfit.arrays import FloatArray, IntArray, finite_or_zero, slices
from mcfit.formula.derivative import derivatives, frequencies_in, is_opaque
from mcfit.formula.structure import interchangeable, oscillating_parameters, term_parameters
from mcfit.formula.tree import ZERO, Node, add_all, parameters_in, walk
from mcfit.model.frame import Frame, indices_of, single_row
from mcfit.model.model import Model
from mcfit.model.priors.draws import PriorDraws
from mcfit.model.priors.prior import Prior, require
from mcfit.posterior.hierarchy import PriorLevel, location_and_scale
from mcfit.posterior.linear import Linear, candidates_of, find_linear, sole_scale
from mcfit.posterior.parts import Part, parts_of, subsample_of
from mcfit.posterior.phases import Wave, find_waves
from mcfit.posterior.squares import Squares, factors_of
from mcfit.posterior.term import Term, arithmetic, chunks
from mcfit.target import Cost, Groups, Space, Structure, defined
from mcfit.workers.threads import THREADED_COST, Threads

# The model of cost, in seconds: one addition, the rest of a point, and a call.
_ADDITION, _POINT, _CALL = 1.7e-10, 5e-8, 1e-4
# A Python function's own work is unseen. It is taken to be this many times the formula's, and if it cannot
# take a batch, to cost this much more for each point.
_PYTHON_FACTOR, _UNBATCHED_POINT = 4, 2e-5
_ROWS_TO_CONDENSE = 4000  # below this, setting that up costs about what it saves


class Posterior:
    """Implements `Target`."""

    def __init__(self, model: Model, jobs: int = 1, *, parts: Sequence[Part] | None = None) -> None:
        self.model, self.prior_draws = model, PriorDraws(model)
        self._parts = parts if parts is not None else parts_of(model.datasets)
        self._likelihoods = [
            Term(part.frame, part.log_density, part.information, self._nudge) for part in self._parts
        ]
        # The curvature of a prior that ties no parameters together is left to the search.
        self._use_priors(model.priors, [prior for prior in model.priors if prior.conditional])
        self.space = _space_of(model)
        self._lower, self._upper = np.nan_to_num([self.space.lower, self.space.upper])  # so inf is outside
        self.rows = sum(part.observations for part in self._parts)
        self._cost = sum(term.cost for term in self._likelihoods)
        self._call_cost = sum(term.call_cost for term in self._likelihoods)
        # Dear calls hold the interpreter, and each thread's share would pay for one.
        self._threads = Threads(1 if model.python_calls or self._call_cost else jobs)
        self._row_length = max(term.frame.rows for term in self._likelihoods)
        self._subsample_of: Posterior | None = None

    def likelihood_only(self, keeping: Sequence[Prior] = ()) -> "Posterior":
        """Return the density in which the priors, but for those kept, only bound the likelihood."""
        other = copy(self)
        vars(other).pop("structure", None)
        other._use_priors(keeping, keeping)
        return other

    def _use_priors(self, weighed: Sequence[Prior], informing: Sequence[Prior]) -> None:
        self._weighed, self._informing = weighed, informing
        self._priors = self._prior_terms()
        first, *others = (term.log_density for term in self._priors)
        # The log prior, if it is the same everywhere within the bounds.
        self._level_prior: float | None = first.label if first.kind == "number" and not others else None

    def _prior_terms(self) -> list[Term]:
        def term(frame: Frame, priors: Sequence[Prior]) -> Term:
            tree = add_all(
                prior.log_density() if prior in self._weighed else prior.support() for prior in priors
            )
            pairs = [pair for prior in priors if prior in self._informing for pair in prior.information()]
            return Term(frame, tree, pairs, self._nudge)

        single = [prior for prior in self.model.priors if prior.leaf.kind == "parameter"]
        grouped = [term(prior.frame, [prior]) for prior in self.model.priors if prior.leaf.kind == "grouped"]
        constraints = [
            Term(frame, require(tree), [], self._nudge) for frame, tree in self.model.constraint_frames
        ]
        return [term(single_row(), single), *grouped, *constraints]

    def _within_bounds(self, points: FloatArray) -> FloatArray:
        inside, values = (points >= self._lower) & (points <= self._upper), np.zeros(len(points))
        values[(~inside).ravel().nonzero()[0] // points.shape[1]] = -np.inf  # faster than all(axis=1)
        return values

    def log_prior(self, points: FloatArray) -> FloatArray:
        values = self._within_bounds(points)
        if self._level_prior is not None:
            return values + self._level_prior
        with np.errstate(all="ignore"):
            for term in self._priors:
                term.add_values(points, values)
        return defined(values)

    def __call__(self, points: FloatArray) -> FloatArray:
        values = self.log_prior(points)
        allowed = _rows_where(values > -np.inf)
        inside, totals = points[allowed], values[allowed]

        def add(chunk: slice) -> None:
            with arithmetic(self._row_length):
                for term in self._likelihoods:
                    term.add_values(inside[chunk], totals[chunk])

        is_shared = self._cost >= THREADED_COST and not self._call_cost
        size = max(64, 4_000_000 // self._cost) if is_shared else len(inside) + 1
        self._threads.run(add, slices(len(inside), size), self._cost)
        values[allowed] = defined(totals)
        return values

    def gradient(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        values, gradients = self._within_bounds(points), np.zeros(points.shape)
        with arithmetic(self._row_length):
            if self._level_prior is not None:
                values += self._level_prior
            else:
                for term in self._priors:
                    term.add_gradient(points, values, gradients)
            allowed = _rows_where(values > -np.inf)
            inside, totals, slopes = points[allowed], values[allowed], gradients[allowed]
            for term in self._likelihoods:
                term.add_gradient(inside, totals, slopes)
            values[allowed], gradients[allowed] = totals, slopes
            return defined(values), finite_or_zero(gradients)

    def curvature(self, points: FloatArray) -> FloatArray:
        count, size = points.shape
        gram = np.zeros((count, size, size))
        # The user's own code is never called where the prior is zero.
        if self.model.python_calls and not (allowed := self.log_prior(points) > -np.inf).all():
            gram[allowed] = self.curvature(points[allowed])
            return gram

        def fill(chunk: slice | IntArray, squares: Squares) -> None:
            for term in (*self._likelihoods, *self._priors):
                term.add_information(points[chunk], squares)

        with arithmetic(self._row_length):
            for chunk in chunks(count, self._row_length + size, size):
                fill(chunk, Squares(gram[chunk]))
            return finite_or_zero(factors_of(gram, fill, self._row_length))

    def guess(self, rng: np.random.Generator, count: int) -> FloatArray:
        return self.prior_draws.draw(rng, count)

    def allowed_samples(self, count: int = 64) -> FloatArray:
        return self.prior_draws.samples(count)

    @cached_property
    def _prior_widths(self) -> FloatArray:
        return np.where(
            self.space.proper, np.nan_to_num(self.guess(np.random.default_rng(0), 64).std(axis=0)), np.inf
        )

    def _nudge(self, points: FloatArray, indices: IntArray, sign: int) -> FloatArray:
        widths = self._prior_widths[indices]
        least = np.where(np.isfinite(widths) & ~self.space.log_scale[indices], 1e-6 * widths, 0)
        size = np.minimum(np.maximum(self.prior_draws.scales.yardstick(points[:, indices]), least), widths)
        moved = points.copy()
        moved[:, indices] += sign * np.maximum(
            np.where(size > 0, 1e-5 * size, 1e-8), 8e-16 * np.abs(points[:, indices])
        )
        moved[:, indices] = np.clip(moved[:, indices], self.space.lower[indices], self.space.upper[indices])
        return np.where(self.log_prior(moved)[:, None] > -np.inf, moved, points)

    @cached_property
    def _solvable(self) -> tuple[list[Node], Node | None, list[Wave]]:
        datasets = self.model.datasets
        leaves = find_linear(datasets, self.allowed_samples, self.log_prior)
        single = [leaf for leaf in candidates_of(datasets) if leaf.kind == "parameter"]
        waves = find_waves(
            [guide for dataset in datasets if (guide := dataset.likelihood.guide)],
            [leaf for leaf in single if leaf in leaves and self.space.lower[leaf.label] >= 0],
            [leaf for leaf in single if self.space.periodic[leaf.label]],
        )
        return leaves, sole_scale(datasets), waves

    @cached_property
    def linear(self) -> Linear | None:
        leaves, scale, waves = (self._subsample_of or self)._solvable
        return (
            Linear(self._parts, leaves, scale, self._nudge, self._threads, waves) if leaves or scale else None
        )

    @cached_property
    def structure(self) -> Structure:
        model, draws = self.model, self.prior_draws
        is_unbatched = not all(call.broadcasts for call in model.python_calls)
        point = _POINT + _ADDITION * self._cost * (_PYTHON_FACTOR if model.python_calls else 1)
        call = _CALL + _ADDITION * self._call_cost
        is_constrained = model.constraints or any(prior.conditional for prior in model.priors)
        return Structure(
            rows=self.rows,
            cost=Cost(point + _UNBATCHED_POINT * is_unbatched, call),
            is_unbatched=is_unbatched,
            curvature=self.curvature if self.rows else None,
            exact_curvature=not (self._has_families or is_opaque(*self._trees)),
            jumping=self._jumping,
            frequencies=sorted(indices_of(*frequencies_in(*self._formulas)).tolist()),
            located={at: value for each in model.datasets for at, value in each.located.items()},
            linear=self.linear,
            levels=self.levels,
            groups=self._groups,
            terms=self._terms,
            interchangeable=self._interchangeable,
            ordered=draws.ordered,
            allowed=draws.allowed if is_constrained else None,
            plausible=lambda rng, count: draws.scales.draw(rng, count),
            subsample=self.subsample,
            condensed=self.condensed if self.rows >= _ROWS_TO_CONDENSE else None,
        )

    @cached_property
    def _jumping(self) -> list[int]:
        """The parameters that act only through steps, which no gradient sees."""
        found: set[Node] = set()
        for tree in self._formulas:
            inside = parameters_in(*(node for node in walk(tree) if node.function.jumps))
            if inside and not is_opaque(tree):
                slopes = derivatives(tree)
                found.update(leaf for leaf in inside if slopes.get(leaf, ZERO) is ZERO)
        return sorted(indices_of(*found).tolist())

    @property
    def _groups(self) -> Groups | None:
        if not self._has_families or any(dataset.couples_rows for dataset in self.model.datasets):
            return None
        from mcfit.posterior.groups import find_groups

        return find_groups(self._priors, self._likelihoods, len(self._lower), self._within_bounds)

    @property
    def _trees(self) -> list[Node]:
        return [dataset.likelihood.log_density for dataset in self.model.datasets]

    @property
    def _formulas(self) -> list[Node]:
        return [tree for dataset in self.model.datasets for tree in dataset.trees]

    @cached_property
    def _levels(self) -> list[PriorLevel]:
        return [
            PriorLevel(prior, self._nudge) for prior in self.model.drawing_order if location_and_scale(prior)
        ]

    @property
    def levels(self) -> list[PriorLevel]:
        return self._levels if len(self._weighed) == len(self.model.priors) else []

    @property
    def _has_families(self) -> bool:
        return any(prior.leaf.kind == "grouped" for prior in self.model.priors)

    @cached_property
    def _terms(self) -> list[IntArray]:
        found = {
            tuple(sorted(leaf.label for leaf in leaves if leaf.kind == "parameter"))
            for leaves in term_parameters(self._formulas)
        }
        return [np.array(indices) for indices in sorted(found) if indices]

    @cached_property
    def _interchangeable(self) -> list[IntArray]:
        model = self.model
        if not self.rows:
            return []  # a symmetric density is not a fit with labelled components
        entangled = parameters_in(
            *model.constraints, *(tree for prior in model.priors for tree in prior.trees)
        )
        kinds = {
            prior.leaf: (prior.distribution.name, prior.arguments, tuple(prior.cuts.items()))
            for prior in model.priors
            if prior.leaf.kind == "parameter" and prior.leaf not in entangled
        }
        tables = [
            [[leaf.label for leaf in term] for term in group]
            for group in interchangeable(self._formulas, kinds)
        ]
        return [np.array(sorted(table)) for table in tables]

    def subsample(self, rng: np.random.Generator, rows: int) -> "Posterior | None":
        if (
            self.rows <= 2 * rows
            or self._has_families
            or any(dataset.couples_rows for dataset in self.model.datasets)
        ):
            return None
        return self._on(subsample_of(self.model.datasets, rng, rows))

    def condensed(self) -> Iterator["Posterior"]:
        from mcfit.posterior.condensed import condensed_parts

        return map(self._on, condensed_parts(self.model.datasets))

    def _on(self, parts: Sequence[Part]) -> "Posterior":
        smaller = Posterior(self.model, parts=parts)
        smaller._use_priors(self._weighed, self._informing)
        smaller._subsample_of = self
        return smaller


def _rows_where(mask: np.ndarray) -> slice | np.ndarray:
    return slice(None) if mask.all() else mask


def _space_of(model: Model) -> Space:
    formulas = [tree for dataset in model.datasets for tree in dataset.trees]
    hidden = parameters_in(*(node for node in walk(*formulas) if node.function.runs_code))
    oscillating = {*oscillating_parameters(*formulas), *hidden}
    level_scales = {tree for prior in model.priors for tree in location_and_scale(prior)[1:]}

    def is_scale(prior: Prior) -> bool:
        acts_as_scale = prior.leaf in level_scales or any(
            data.is_scaled_by(prior.leaf) for data in model.datasets
        )
        # No Student-t is heavy enough for a half-Cauchy's tail, unless that is taken by its logarithm.
        is_heavy = prior.distribution.name == "halfcauchy"
        return prior.distribution.logarithmic or (
            (acts_as_scale or is_heavy) and bool((prior.bounds[0] >= 0).all())
        )

    def each(values: Sequence[object]) -> np.ndarray:
        pairs = zip(values, model.priors, strict=True)
        return np.concatenate([np.full(len(prior.indices), value) for value, prior in pairs])

    return Space(
        model.names,
        each([prior.bounds[0] for prior in model.priors]),
        each([prior.bounds[1] for prior in model.priors]),
        each([is_scale(prior) for prior in model.priors]),
        each([prior.distribution.name == "angle" for prior in model.priors]),
        each([prior.proper for prior in model.priors]),
        each([prior.leaf in oscillating for prior in model.priors]),
    )
