"""The parameters that the model is linear in, and their least-squares problem at any point."""

from collections.abc import Callable, Sequence
from copy import copy

import numpy as np

from mcfit.arrays import FloatArray, IntArray, zero_matrices
from mcfit.formula.derivative import is_opaque
from mcfit.formula.rearrange import summed
from mcfit.formula.structure import linear_parameters
from mcfit.formula.tree import ONE, ZERO, Node, add_all, parameters_in, substitute, walk
from mcfit.model.dataset import Dataset
from mcfit.model.frame import indices_of
from mcfit.model.noise.likelihood import REFERENCE
from mcfit.posterior.parts import Part
from mcfit.posterior.phases import Wave
from mcfit.posterior.slopes import Nudge, Slopes
from mcfit.posterior.squares import Slope, Squares, factors_of
from mcfit.posterior.term import arithmetic, chunks
from mcfit.target import LinearSystem, LogDensity
from mcfit.workers.threads import Threads


def sole_scale(datasets: Sequence[Dataset]) -> Node | None:
    """Return the parameter that multiplies every error bar and does nothing else, if there is one."""
    scales = [dataset.likelihood.scale for dataset in datasets]
    for leaf in parameters_in(*filter(None, scales[:1])):
        if leaf.kind == "parameter" and all(dataset.is_scaled_by(leaf) for dataset in datasets):
            return leaf
    return None


def candidates_of(datasets: Sequence[Dataset]) -> list[Node]:
    """List the parameters that could be linear: those of the models that no normaliser holds."""
    likelihoods = [dataset.likelihood for dataset in datasets]
    elsewhere = parameters_in(
        *(part.normaliser or (ZERO if part.guide else part.log_density) for part in likelihoods)
    )
    leaves = parameters_in(*(part.guide for part in likelihoods if part.guide))
    everything = {*leaves, *elsewhere}
    # A parameter that is reached by two different leaves could be linear in one and not in the other.
    reached = indices_of(*everything)
    twice = np.bincount(reached) > 1
    noise = parameters_in(*(tree for dataset in datasets if dataset.noise for tree in dataset.noise.trees))
    return [leaf for leaf in leaves if leaf not in (*elsewhere, *noise) and not twice[indices_of(leaf)].any()]


def find_linear(
    datasets: Sequence[Dataset], samples: Callable[[], FloatArray], log_prior: LogDensity
) -> list[Node]:
    guides = [guide for dataset in datasets if (guide := dataset.likelihood.guide)]
    candidates = candidates_of(datasets)
    if not is_opaque(*guides):
        return linear_parameters(guides, candidates)
    chosen: list[Node] = []
    points = samples()
    for leaf in candidates:
        indices = indices_of(*chosen, leaf)
        if all(_seems_linear(dataset, indices, points, log_prior) for dataset in datasets if dataset.model):
            chosen.append(leaf)
    return chosen


def _seems_linear(dataset: Dataset, indices: IntArray, points: FloatArray, log_prior: LogDensity) -> bool:
    """Test a model whose tree cannot be seen. A wrong answer costs speed, never correctness."""
    assert dataset.model
    ends = points.copy()
    ends[:, indices] = np.roll(points[:, indices], 1, axis=0)
    lines = np.stack([points, 0.7 * points + 0.3 * ends, ends])
    lines = lines[:, np.all([log_prior(line) > -np.inf for line in lines], axis=0)][:, :8]
    if lines.shape[1] < 2:
        return False
    first, between, last = (dataset.frame.evaluate([dataset.model], line)[0] for line in lines)
    with np.errstate(all="ignore"):
        bend = np.abs(between - (0.7 * first + 0.3 * last)).max(axis=1)
        return not (bend > 1e-9 * (np.abs(first) + np.abs(last)).max(axis=1)).any()


def _weight_and_residual(guide: Node) -> tuple[Node, Node]:
    """Part the error bars from the residual, so that they cost one product per column."""
    return (ONE / guide.arguments[1], guide.arguments[0]) if guide.operation == "/" else (ONE, guide)


class Linear:
    def __init__(
        self,
        parts: Sequence[Part],
        leaves: list[Node],
        scale: Node | None,
        nudge: Nudge,
        threads: Threads,
        waves: Sequence[Wave] = (),
    ) -> None:
        self._waves, leaves = waves, [*leaves, *(wave.phase for wave in waves)]
        self._parts = parts
        self._leaves = leaves
        self._scale = scale
        self._nudge = nudge
        self._threads = threads
        self.indices = indices_of(*leaves)
        self.scale = scale.label if scale else None
        self.rows = sum(part.observations for part in parts)
        self._column = np.zeros(self.indices.max(initial=0) + 1, dtype=np.intp)
        self._column[self.indices] = np.arange(len(self.indices))
        self.waves = self._column[[leaf.label for wave in waves for leaf in wave[:2]]].reshape(-1, 2)
        likelihoods = [dataset.likelihood for part in parts for dataset in part.datasets]
        self._opaque = is_opaque(*(part.guide for part in likelihoods if part.guide))
        self.exact = not self._opaque and all(part.normaliser for part in likelihoods)
        trees = [tree for part in likelihoods for tree in (part.guide, part.normaliser) if tree]
        self.constant = not self._opaque and set(parameters_in(*trees)) <= {*leaves, scale}
        self._slopes = self._compile(None)
        self._only: LinearSystem | None = None

    def _compile(self, near: FloatArray | None) -> list[tuple[Slopes, int]]:
        guided = (part for part in self._parts if part.datasets[0].likelihood.guide)
        return [(self._compile_part(part, near), part.frame.rows) for part in guided]

    def _compile_part(self, part: Part, near: FloatArray | None) -> Slopes:
        """Its other trees are the log normaliser, and then each response's weight and target."""
        frame, unit = part.frame, {self._scale: ONE} if self._scale else {}
        zeros = {} if self._opaque else dict.fromkeys(self._leaves, ZERO)
        curves, normalisers, others = [], [], []
        for dataset in part.datasets:
            guide, reference = dataset.likelihood.guide, Node("column", ("reference fit", dataset.name))
            assert guide
            for wave in self._waves:
                guide = wave.in_cartesian_form(guide)
            if REFERENCE in walk(guide):
                frame = frame.with_extra({reference: dataset.reference(near, frame)})
            weight, residual = _weight_and_residual(substitute(guide, unit | {REFERENCE: reference}))
            weight, residual = part.only_for(dataset, weight), part.only_for(dataset, residual)
            normaliser = dataset.likelihood.normaliser if self.exact else None
            normalisers.append(part.only_for(dataset, substitute(normaliser or ZERO, unit)))
            curves.append(-residual)
            others += [weight, substitute(residual, zeros)]
        return Slopes(frame, curves, [summed(add_all(normalisers)), *others], self._nudge, self._leaves)

    def around(self, point: FloatArray) -> "Linear":
        if self.exact:
            return self
        nearer = copy(self)
        nearer._only, nearer._slopes = None, self._compile(point)
        return nearer

    def system(self, points: FloatArray) -> LinearSystem:
        if not self.constant:
            return self._system(points)
        if self._only is None:
            self._only = self._system(np.zeros((1, points.shape[1])))
        return LinearSystem(*(np.broadcast_to(part, (len(points), *part.shape[1:])) for part in self._only))

    def _system(self, points: FloatArray) -> LinearSystem:
        size, rows = len(self.indices) + 1, max(rows for _, rows in self._slopes)
        gram, log_normaliser = zero_matrices(len(points), size, size), np.zeros((len(points), 1))

        def fill(chunk: slice | IntArray, squares: Squares | None = None) -> None:
            with arithmetic(rows):
                log_normaliser[chunk] = self._add(points[chunk], squares or Squares(gram[chunk]))

        width = max(1, *(slopes.width for slopes, _ in self._slopes))
        call_cost = max(slopes.call_cost for slopes, _ in self._slopes)
        parts = chunks(len(points), rows + size * size // width, width, call_cost)
        self._threads.run(fill, parts, self.rows * size)
        is_defined = np.isfinite(gram.diagonal(0, 1, 2)).all(axis=1)
        factors = factors_of(gram, fill, rows)
        return LinearSystem(factors, np.where(is_defined, log_normaliser[:, 0], -np.inf))

    def _add(self, points: FloatArray, squares: Squares) -> FloatArray | float:
        """Add every row's basis and target, and return the log normaliser."""
        log_normaliser: FloatArray | float = 0.0
        for compiled, rows in self._slopes:
            bases, (normaliser, *others) = compiled(points)
            log_normaliser = log_normaliser + normaliser
            for slopes, weight, target in zip(bases, others[::2], others[1::2], strict=True):
                if self._opaque:  # it was evaluated at the point's own linear parameters, not at zero
                    target = target + sum(values * points[:, np.atleast_1d(at)] for at, values in slopes)
                columns = [
                    Slope(int(self._column[at]) if isinstance(at, int) else self._column[at], values)
                    for at, values in slopes
                ]
                squares.add([*columns, Slope(len(self.indices), target)], weight, rows)
        return log_normaliser
