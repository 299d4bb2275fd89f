"""convolve(f, g, t, low, high): the integral of f(u) g(t - u).

Rows that share their parameters share a lattice, whose step the response sets. A response far narrower than
the rows' spacing gets a short rule at each row instead. Whatever neither settles is an ordinary integral.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebval, chebvander

from mcfit.arrays import FloatArray, IntArray, slices
from mcfit.errors import InputError
from mcfit.formula.operator import Closure, Operator, SlopeOf
from mcfit.formula.operators.breaks import (
    break_values,
    breaks_of,
    has_hidden_steps,
    hidden_breaks,
    moving_steps,
    slope_by,
)
from mcfit.formula.operators.decay import Decay, decays_through_gaussian, exponentials
from mcfit.formula.operators.integral import (
    constant_factor,
    edge_slopes,
    integral,
    slopes_under,
    switched_off,
    value_within,
)
from mcfit.formula.operators.lattice import Response, Signal, between_nodes, on_lattice
from mcfit.formula.operators.layout import is_on_lattice, sharing_parameters
from mcfit.formula.operators.quadrature import integrate
from mcfit.formula.operators.responses import formula_responses, response_limits, table_response
from mcfit.formula.operators.table import Segments
from mcfit.formula.tree import ZERO, Node, add_all, call, inner_formula, number, output, substitute, walk

_INFINITY, _MINUS_INFINITY = number(np.inf), number(-np.inf)
_BLOCK_VALUES = 60_000
_NODES_PER_ROW = 24  # with more, the short rule is quicker than the lattice
_MOST_PROBED = 32  # breaks; more belong to a table
_SHORT_RULE, _FAR_NODES = 9, 12
_FEW_ROWS = 40  # for which an integral each is quicker than a lattice and a far part


def convolve(refinement: int, f: Node, g: Node, variable: Node, low: Node, high: Node) -> Node:
    (first, f), (second, g) = constant_factor(f, variable), constant_factor(g, variable)
    for table in (tree.label for tree in (f, g) if isinstance(tree.label, Segments)):
        if table.is_undefined_outside and (low is _MINUS_INFINITY or high is _INFINITY):
            raise InputError(f'convolve needs {table.name} beyond its ends. Give that table "outside: 0".')
    return first * second * _convolved(refinement, switched_off(f), switched_off(g), variable, low, high)


def _convolved(refinement: int, f: Node, g: Node, t: Node, low: Node, high: Node) -> Node:
    if low is _MINUS_INFINITY and high is _INFINITY and _merit(f, t) > _merit(g, t):
        f, g = g, f
    if high is t and low.kind == "number":
        for signal, response, start, response_start in ((f, g, low, ZERO), (g, f, ZERO, low)):
            if causal := _with_causal_table(refinement, signal, response, t, start, response_start):
                return causal
    may_hide_a_peak = refinement and hidden_breaks(f + g, t) is not ZERO
    if may_hide_a_peak or t in walk(low, high) or has_hidden_steps(f + g, t):
        u = Node("stand_in", "variable of a convolution")
        return integral(refinement, substitute(f, {t: u}) * substitute(g, {t: t - u}), u, low, high)
    if (found := _shifted_table(g, t)) and g.label.outside == 0:
        return _with_table(refinement, f, *found, t, low, high)
    if high is _INFINITY and low is not _MINUS_INFINITY and (exact := decays_through_gaussian(f, g, t, low)):
        return exact
    signal_breaks, response_breaks = breaks_of(t, f), breaks_of(t, g)
    operator = FormulaConvolution(refinement, signal_breaks.counts, response_breaks.counts)
    arguments = inner_formula([t], f), t, low, high, signal_breaks.formula
    return output(call(operator, *arguments, inner_formula([t], g), response_breaks.formula))


def _merit(tree: Node, t: Node) -> int:
    """Rank a formula as a response: a table first, then a smooth one with the tails of a Gaussian."""
    if _shifted_table(tree, t):
        return 2
    nodes = walk(tree)
    exponents = [node.arguments[0] for node in nodes if node.operation == "exp"]
    is_smooth = not any(node.function.jumps or node.function.kinks for node in nodes if t in walk(node))
    return is_smooth and any(node.operation == "square" and t in walk(node) for node in walk(*exponents))


def _shifted_table(tree: Node, t: Node) -> tuple[Segments, Node] | None:
    """Return a table over t and its shift, if the tree is one that is zero beyond its ends, or may be."""
    table = tree.label
    if not isinstance(table, Segments) or not (table.outside == 0 or table.is_undefined_outside):
        return None
    scale = slope_by(tree.arguments[0], t)
    if scale.kind != "number" or scale.label <= 0:
        return None
    shift = -substitute(tree.arguments[0], {t: ZERO}) / scale
    return Segments(table.name, table.knots / scale.label, table.starts, table.ends, 0.0), shift


def _with_table(
    refinement: int, f: Node, table: Segments, shift: Node, t: Node, low: Node, high: Node
) -> Node:
    if high is _INFINITY and low is not _MINUS_INFINITY and (terms := exponentials(f, t, low)):
        return add_all(height * output(call(Decay(table), t, rate, shift + low)) for height, rate in terms)
    breaks = breaks_of(t, f)
    operator = TableConvolution(refinement, breaks.counts, table)
    return output(call(operator, inner_formula([t], f), t, low, high, breaks.formula, shift))


def _with_causal_table(refinement: int, f: Node, g: Node, t: Node, low: Node, start: Node) -> Node | None:
    """Convolve f from `low` with g from `start`, if g is a table that begins no sooner."""
    if not (found := _shifted_table(g, t)) or found[1].kind != "number" or has_hidden_steps(f, t):
        return None
    (table, shift), is_undefined = found, g.label.is_undefined_outside
    first = table.knots[0] + shift.label
    if first < start.label or (is_undefined and first > start.label):
        return None
    value = _with_table(refinement, f, table, shift, t, low, _INFINITY)
    # The table itself then says at which rows it falls short.
    return (
        call("where", substitute(call("==", g, g), {t: t - low}), value, number(np.nan))
        if is_undefined
        else value
    )


class _Kernel(NamedTuple):
    """The formula g, for quadrature. Its functions take the problem of each element."""

    values: Callable[[FloatArray, IntArray], FloatArray]
    breaks: Callable[[IntArray], FloatArray]
    reach: FloatArray  # (2, problem) limits, beyond which it is zero


class _Convolution(Operator):
    overhead = 4_000_000
    failure = (
        "the integral of f(u) g(t - u) diverges, or has no value somewhere. To start a decay at 0, write "
        "convolve(f, g, t, 0, inf)."
    )

    def __init__(self, refinement: int, counts: tuple[int, ...]) -> None:
        super().__init__(refinement)
        self.counts = counts

    def evaluations(self, rows: int) -> int:
        return 50 * (rows + 500)

    def _by_problem(
        self,
        solve: Callable[..., FloatArray],
        f: Closure,
        t: Any,
        low: Any,
        high: Any,
        breaks: Closure,
        *g: Any,
    ) -> list[FloatArray]:
        """Call `solve(signal, t, *g)` with one entry for each set of parameters, and (problem, row) times."""

        def solved(
            t: FloatArray, f: Closure, low: FloatArray, high: FloatArray, breaks: Closure, *g: Any
        ) -> FloatArray:
            cuts = break_values(breaks, self.counts, len(low))
            signal = Signal(f, np.minimum(low, high), np.maximum(low, high), cuts, self.refinement)
            values = solve(signal, t, *g)
            return values if (high > low).all() else values * np.sign(high - low)[:, None]

        return list(sharing_parameters(solved, np.asarray(t), [f, low, high, breaks, *g]))


class TableConvolution(_Convolution):
    signature = "convolve(f, t, low, high, breaks, shift)"
    linear_arguments = ("f",)

    def __init__(self, refinement: int, counts: tuple[int, ...], table: Segments) -> None:
        super().__init__(refinement, counts)
        self.table = table

    @property
    def settings(self) -> tuple[Any, ...]:
        return self.counts, self.table

    def outputs(self, *arguments: Any) -> Sequence[Any]:
        return self._by_problem(self._solve, *arguments)

    def _solve(self, signal: Signal, t: FloatArray, shift: FloatArray) -> FloatArray:
        knots = self.table.knots[:, None]
        kernel = _Kernel(
            lambda v, problems: self.table.evaluate(v - shift[problems]),
            lambda problems: knots + shift[problems],
            knots[[0, -1]] + shift,
        )
        response = table_response(self.table, shift, t, self.refinement)
        return _evaluated(signal, t, kernel, [(np.arange(len(shift)), response)])

    def slopes(self, node: Node, leaves: Sequence[Node], slope_of: SlopeOf) -> Sequence[Sequence[Node]]:
        f, t, low, high, _, shift = node.arguments
        table, (u,) = self.table, f.label
        of_slope = call(TableConvolution(self.refinement, self.counts, table.derivative), *node.arguments)
        slopes = slopes_under(node, 0, leaves, slope_of)
        for position, body in enumerate(f.arguments):
            by_time = output(of_slope, position) if table.slopes.any() else ZERO
            for knot, before, after in table.steps:
                by_time += number(after - before) * value_within(body, u, t - shift - number(knot), low, high)
            response = call(table, t - shift - u)
            edges = edge_slopes(body, u, low, high, leaves, response)
            for each, leaf, edge in zip(slopes, leaves, edges, strict=True):
                each[position] += edge + by_time * (slope_of(t, leaf) - slope_of(shift, leaf))
        return slopes


class FormulaConvolution(_Convolution):
    signature = "convolve(f, t, low, high, breaks, g, response_breaks)"
    linear_arguments = ("f", "g")

    def __init__(self, refinement: int, counts: tuple[int, ...], response_counts: tuple[int, ...]) -> None:
        super().__init__(refinement, counts)
        self.response_counts = response_counts

    @property
    def settings(self) -> tuple[Any, ...]:
        return self.counts, self.response_counts

    def evaluations(self, rows: int) -> int:
        return 4 * super().evaluations(rows)

    def outputs(self, *arguments: Any) -> Sequence[Any]:
        return self._by_problem(self._solve, *arguments)

    def _solve(self, signal: Signal, t: FloatArray, g: Closure, breaks: Closure) -> FloatArray:
        cuts = break_values(breaks, self.response_counts, len(signal.low))
        reach = (
            response_limits(g, cuts)
            if len(cuts) < _MOST_PROBED
            else np.tile([[-np.inf], [np.inf]], cuts.shape[1])
        )
        kernel = _Kernel(
            lambda v, problems: g.take(problems).stacked(v)[0], lambda problems: cuts[:, problems], reach
        )
        if max(self.response_counts) > 1:  # a table's corners are too rough for a lattice
            return _evaluated(signal, t, kernel, ())
        far: Any = 0
        if t.shape[1] > _FEW_ROWS and np.isinf(reach).any():
            signal, reach, far = _without_far_part(signal, t, kernel)
        return _evaluated(signal, t, kernel, formula_responses(g, cuts, reach, self.refinement)) + far

    def slopes(self, node: Node, leaves: Sequence[Node], slope_of: SlopeOf) -> Sequence[Sequence[Node]]:
        f, t, low, high, breaks, g, response_breaks = node.arguments
        (u,), (v,), (response,) = f.label, g.label, g.arguments
        slopes = slopes_under(node, 0, leaves, slope_of)
        steps = moving_steps(response, v)

        def with_response(tree: Node) -> Node:
            return call(self, f, t, low, high, breaks, Node("inner", g.label, (tree,)), response_breaks)

        by_time = with_response(slope_by(response, v))
        for position, body in enumerate(f.arguments):
            edges = edge_slopes(body, u, low, high, leaves, substitute(response, {v: t - u}))
            for each, leaf, edge in zip(slopes, leaves, edges, strict=True):
                speed = slope_of(t, leaf)
                total = output(with_response(slope_of(response, leaf)), position)
                total += edge + output(by_time, position) * speed
                for at, fall in steps:
                    size = substitute(fall, {v: at})
                    total += size * value_within(body, u, t - at, low, high) * (slope_by(at, leaf) - speed)
                each[position] += total
        return slopes


def _evaluated(
    signal: Signal, t: FloatArray, kernel: _Kernel, responses: Iterable[tuple[IntArray, Response]]
) -> FloatArray:
    """Return (output, problem, row) values."""
    outputs = len(signal.f.take(slice(1)).stacked(np.zeros(1)))
    values = np.full((outputs, len(signal.low), t.shape[1]), np.nan)
    for problems, response in responses:
        for block, count in _blocks(signal.take(problems), response, t if len(t) == 1 else t[problems]):
            which = problems[block]
            arguments = signal.take(which), response.take(block), t if len(t) == 1 else t[which]
            values[:, which] = _by_lattice(*arguments, count) if count else _by_short_rule(*arguments)
    if np.isnan(values.sum()):
        problems, rows = np.nonzero(np.isnan(values).any(axis=0))
        times = np.broadcast_to(t, values.shape[1:])[problems, rows]
        for some in slices(len(problems), 4 * _BLOCK_VALUES // len(kernel.breaks(problems[:1]))):
            found = _by_quadrature(signal, kernel, problems[some], times[some])
            values[:, problems[some], rows[some]] = found
    return values


def _without_far_part(
    signal: Signal, t: FloatArray, kernel: _Kernel
) -> tuple[Signal, FloatArray, FloatArray]:
    """Part off the f far from all rows, which a slowly fading g, such as a Lorentzian, still reaches.

    That part is smooth in t, so a few integrals give it. Return the rest of f, the span of g that it needs,
    and the far part's (output, problem, row) values.
    """
    count, nodes = len(signal.low), _FAR_NODES + 4 * signal.refinement
    t, centres = np.broadcast_to(t, (count, t.shape[1])), kernel.breaks(np.arange(count))
    first, last = t.min(axis=1), t.max(axis=1)
    half = (last - first) / 2
    window = np.array([first - np.fmax.reduce(centres) - half, last - np.fmin.reduce(centres) + half])
    low, high = np.clip(window, signal.low, signal.high)
    points, problems = np.cos(np.linspace(np.pi, 0, nodes)), np.repeat(np.arange(count), nodes)
    times = (first[:, None] + half[:, None] * (1 + points)).ravel()
    sides = (signal._replace(high=low), signal._replace(low=high))
    samples = np.add(*(_by_quadrature(side, kernel, problems, times) for side in sides))
    terms = samples.reshape(-1, count, nodes) @ np.linalg.inv(chebvander(points, nodes - 1)).T
    is_smooth = (np.abs(terms[..., -2:]).sum(axis=2) <= 1e-4 * np.abs(terms).sum(axis=2)).all(axis=0)
    is_parted = is_smooth & np.isinf(kernel.reach).any(axis=0) & (half > 0)
    far = chebval((t - first[:, None]) / half[:, None] - 1, np.moveaxis(terms, 2, 0)[..., None], tensor=False)
    low, high = np.where(is_parted, [low, high], [signal.low, signal.high])
    reach = np.where(is_parted, [first - half / 8, last + half / 8] - window[::-1], kernel.reach)
    return signal._replace(low=low, high=high), reach, np.where(is_parted[:, None], far, 0)


def _blocks(signal: Signal, response: Response, t: FloatArray) -> Iterator[tuple[IntArray, int]]:
    """Yield problems of a like size, and how many nodes span their rows: 0 if too many."""
    counts = np.ptp(t, axis=1) / response.step + 4
    is_usable = ~(np.isnan(signal.low) | np.isnan(signal.high)) & np.isfinite(response.first + counts)
    is_narrow = counts > _NODES_PER_ROW * t.shape[1] + 2 * response.nodes
    narrow, size = np.flatnonzero(is_usable & is_narrow), _BLOCK_VALUES // (_SHORT_RULE * t.shape[1])
    yield from ((narrow[block], 0) for block in slices(len(narrow), size))
    left = np.flatnonzero(is_usable & ~is_narrow)
    left = left[np.argsort(-counts[left], kind="stable")]
    while left.size:
        count = int(counts[left[0]]) + 1
        size = max(1, _BLOCK_VALUES // (count + response.nodes))
        yield left[:size], count
        left = left[size:]


def _by_lattice(signal: Signal, response: Response, t: FloatArray, count: int) -> FloatArray:
    origin = t.min(axis=1) - response.step
    values = on_lattice(signal, response, origin, count)
    step = response.step[0]
    if (response.step == step).all() and is_on_lattice(t, step):
        return values.take(np.rint((t[0] - origin[0]) / step).astype(np.intp), axis=-1)
    if response.is_sharp and count > 4:  # rows where cubics would be poor are left to quadrature
        allowed = 3e-4 / 16**signal.refinement * np.abs(values).max(axis=-1, keepdims=True)
        is_rough = np.abs(np.diff(values, 4)) > allowed
        values[np.pad(is_rough, [(0, 0), (0, 0), (2, 2)], mode="edge")] = np.nan
    return between_nodes(values, (t - origin[:, None]) / response.step[:, None])


@cache
def _short_rule(nodes: int) -> tuple[Any, ...]:
    """Return Chebyshev points on [0, 1], their Lagrange polynomials at even nodes, and error weights."""
    points = np.cos(np.linspace(np.pi, 0, _SHORT_RULE))
    coefficients = np.linalg.inv(chebvander(points, _SHORT_RULE - 1))
    lagrange = chebvander(np.linspace(-1, 1, nodes), _SHORT_RULE - 1) @ coefficients
    return (1 + points) / 2, lagrange, coefficients[-2:]


def _by_short_rule(signal: Signal, response: Response, t: FloatArray) -> FloatArray:
    """Take f for a polynomial across the response. The result is NaN at the rows where it is not."""
    points, lagrange, checks = _short_rule(response.nodes)
    step = response.step[:, None]
    weights = response.coefficients[0] @ lagrange * step
    latest, width = t - response.first[:, None], (response.nodes - 1) * step
    f = signal.f.take(np.arange(len(step))[:, None, None]).stacked(
        latest[:, None] - width[:, None] * points[:, None]
    )
    values = (weights[:, None] @ f)[:, :, 0]
    errors = np.abs(checks @ f).sum(axis=2)
    is_rough = ~(errors <= 1e-6 / 30**signal.refinement * np.abs(f[:, :, _SHORT_RULE // 2]))
    is_outside = (latest <= signal.low[:, None]) | (latest - width >= signal.high[:, None])
    for cut in (signal.low, signal.high, *signal.breaks):
        is_rough |= (latest - width <= cut[:, None]) & (cut[:, None] <= latest)
    return np.where(is_outside, 0, np.where(is_rough, np.nan, values))


def _by_quadrature(signal: Signal, kernel: _Kernel, problems: IntArray, t: FloatArray) -> FloatArray:
    f, low, high, breaks, refinement = signal.take(problems)
    low, high = np.clip(t - kernel.reach[::-1, problems], low, high)

    def integrand(u: FloatArray, which: IntArray) -> FloatArray:
        response = kernel.values(t[which] - u, problems[which])
        return np.where(response == 0, 0, f.take(which).stacked(u) * response)

    return integrate(integrand, low, high, np.vstack([breaks, t - kernel.breaks(problems)]), refinement)
